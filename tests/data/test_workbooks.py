"""Reading xlsx files: their sheets, formulas, errors and formats."""

import zipfile

import openpyxl
import pytest

from cwcf_ray.data.io.reading import read_table
from cwcf_ray.data.prepare.new_rows import read_values
from cwcf_ray.data.schema import Column, Schema
from cwcf_ray.problem.loading import fingerprint
from tests.data.tables import (
    HEADER,
    ROWS,
    assert_values,
    load,
    refusal,
    warned,
    workbook,
)


def test_workbook_with_a_title_a_margin_and_notes(tmp_path, reference):
    rows = [["Clinic"], [], *([None, *row] for row in (HEADER, *ROWS))]
    path = workbook(tmp_path, notes=[["Exported on Monday"]], visits=rows)
    assert fingerprint(load(path)) == reference
    assert warned(load(path), "'visits'", "--sheet")


def test_two_likely_sheets_need_a_choice(tmp_path, reference):
    path = workbook(tmp_path, old=[HEADER, *ROWS[:20]], new=[HEADER, *ROWS])
    assert "--sheet" in refusal(path)
    assert "'old', 'new'" in refusal(path, sheet="newer")
    assert fingerprint(load(path, sheet="new")) == fingerprint(load(path, sheet=3)) == reference


def test_workbook_cells_without_a_value_are_named(tmp_path):
    broken = workbook(tmp_path, a=[HEADER, *ROWS, [1, "#DIV/0!", "Köln", True, "ill"]])
    assert warned(load(broken), "B32 is #DIV/0!")
    assert "B32" in refusal(workbook(tmp_path, a=[HEADER, *ROWS, [1, "=A2*2", "", True, "ill"]]))


def edited(path, part, old, new):
    """A workbook with a change that openpyxl would not write."""
    with zipfile.ZipFile(path) as book:
        parts = {name: book.read(name) for name in book.namelist()}
    assert old in parts[part]
    with zipfile.ZipFile(path, "w") as book:
        for name, content in (parts | {part: parts[part].replace(old, new)}).items():
            book.writestr(name, content)
    return path


@pytest.mark.parametrize(
    ("cell", "text"),
    [(b'<c r="B2"><f>A2*2</f><v>6</v>', "6"), (b'<c r="B2" t="str"><f>A2*2</f><v></v>', "")],
)
def test_a_calculated_formula_is_read_as_its_result(tmp_path, cell, text):
    path = workbook(tmp_path, a=[["x", "y"], [3, "=A2*2"], [4, 8]])
    edited(path, "xl/worksheets/sheet2.xml", b'<c r="B2"><f>A2*2</f><v />', cell)
    table = read_table(path)
    assert (table.cells["y"].to_pylist(), table.origin.notes) == ([text, "8"], [])


def test_odd_styles_hide_no_error_and_no_stray_cell(tmp_path):
    def with_odd_styles(last_row):
        path = workbook(tmp_path, a=[HEADER, *ROWS, last_row])
        return edited(path, "xl/styles.xml", b"gray125", b"odd")

    assert warned(load(with_odd_styles([1, "#REF!", "Köln", True, "ill"])), "B32 is #REF!")
    far = edited(with_odd_styles([1]), "xl/worksheets/sheet2.xml", b'"A32"', b'"ABC20000"')
    assert "row 20,000 and column ABC" in refusal(far)


def test_cells_that_name_no_place_follow_one_another(tmp_path):
    path = workbook(tmp_path, a=[["x", "y"], [1, 2], [3, "#REF!"]])
    for place in (b' r="3"', b' r="A3"', b' r="B3"'):
        edited(path, "xl/worksheets/sheet2.xml", place, b"")
    assert "B3 is #REF!" in read_table(path).origin.notes[0]


def test_a_sheet_that_is_not_quite_xml_is_read_with_a_warning(tmp_path, reference):
    path = workbook(tmp_path, a=[HEADER, *ROWS])
    edited(path, "xl/worksheets/sheet2.xml", b"<sheetData>", b"<sheetData><undeclared:tag/>")
    assert fingerprint(load(path)) == reference
    assert warned(load(path), "Only the values")


def test_a_stray_cell_far_from_a_workbooks_table(tmp_path, reference):
    def with_stray(place):
        book = openpyxl.load_workbook(path := workbook(tmp_path, a=[HEADER, *ROWS]))
        book["a"][place] = " "
        book.save(path)
        return path

    assert fingerprint(load(with_stray("A50000"))) == reference
    assert "row 1,048,576 and column XFD" in refusal(with_stray("XFD1048576"))


@pytest.mark.parametrize(
    ("form", "percent"), [("0%", 70), ("0.0%;[Red]-0.0%", 70), ('0.0"%"', 0.7), ("0.0\\%", 0.7)]
)
def test_a_workbooks_percent_cells(tmp_path, form, percent):
    book = openpyxl.load_workbook(path := workbook(tmp_path, a=[[None, "x"], [None, 0.7]]))
    book["a"]["B2"].number_format = form
    book.save(path)
    for column, expected in ((Column(name="x", unit="%"), percent), (Column(name="x"), 0.7)):
        assert_values(read_values(path, Schema(columns=(column,), classes=(0, 1))), [[expected]])
