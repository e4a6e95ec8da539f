"""One table, saved in the ways that people save tables, always reads the same."""

import bz2
import csv
import gzip
import io
import unicodedata
import zipfile

import numpy as np
import openpyxl
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.feather
import pyarrow.parquet
import pytest

from cwcf_ray.core.errors import CwcfError
from cwcf_ray.data.cells.values import convert
from cwcf_ray.data.io import delimited, encoding
from cwcf_ray.data.io.reading import read_table
from cwcf_ray.data.prepare.new_rows import read_values
from cwcf_ray.data.schema import Column, Schema
from cwcf_ray.problem.loading import fingerprint
from tests.data.tables import (
    HEADER,
    ROWS,
    as_csv,
    assert_values,
    load,
    refusal,
    save,
    warned,
    workbook,
)

COLUMNS = dict(zip(HEADER, map(list, zip(*ROWS, strict=True)), strict=True))
CLEAN = as_csv()
LINES = CLEAN.splitlines(keepends=True)


def german(value):
    return f"{value:,.2f}".translate(str.maketrans(",.", ".,"))


SAVED_AGAIN = {
    "clean": CLEAN,
    "tabs": as_csv(delimiter="\t"),
    "pipes": as_csv(delimiter="|"),
    "spaces": as_csv(delimiter=" ", blank="NA"),
    "decimal commas": as_csv(delimiter=";", number=lambda v: str(v).replace(".", ",")),
    "thousands points": as_csv(delimiter=";", number=german),
    "thousands commas": as_csv(number="{:,}".format),
    "thousands spaces": as_csv(number=lambda v: f"{v:,}".replace(",", "\u202f")),
    "exponents": as_csv(number="{:.6E}".format),
    "currency": as_csv(number="${:,}".format),
    "units": as_csv(number="{} mg/dL".format),
    "all quoted": as_csv(quoting=csv.QUOTE_ALL),
    "spaces after separators": CLEAN.replace(",", ", ").replace(",  Est", ", Est"),
    "byte-order mark": CLEAN.encode("utf-8-sig"),
    "utf-16": as_csv(delimiter="\t").encode("utf-16"),
    "utf-16 without a mark": CLEAN.encode("utf-16-be"),
    "utf-32": CLEAN.encode("utf-32"),
    "windows": CLEAN.replace("\n", "\r\n").encode("cp1252"),
    "old mac line ends": CLEAN.replace("\n", "\r"),
    "decomposed accents": unicodedata.normalize("NFD", CLEAN),
    "gzip": gzip.compress(CLEAN.encode()),
    "bzip2": bz2.compress(CLEAN.encode(), 1),
    "zstandard": pa.compress(CLEAN.encode(), "zstd", asbytes=True),
    "gzip of utf-16": gzip.compress(CLEAN.encode("utf-16")),
    "title": "Clinic export\n\n" + CLEAN,
    "padded title": "Clinic export,,,,\nDate:,2024-03-01,,,\n,,,,\n" + CLEAN,
    "title in utf-16": ("Clinic\r\n" + CLEAN.replace("\n", "\r\n")).encode("utf-16"),
    "comments": "# exported, by a script\n# 30 rows\n" + CLEAN,
    "separator line": "sep=;\n" + as_csv(delimiter=";"),
    "group names": "person,drug,person,person,outcome\n" + CLEAN,
    "units row": "".join([LINES[0], "years,mg,,,\n", *LINES[1:]]),
    "dashes for units": "".join([LINES[0], ",-,-,,\n", *LINES[1:]]),
    "a rule under the header": "".join([LINES[0], "---,---,---,---,---\n", *LINES[1:]]),
    "R's row names": as_csv(
        [HEADER, *([str(99 - n), *r] for n, r in enumerate(ROWS))], quoting=csv.QUOTE_ALL
    ),
    "R's write.table": as_csv([HEADER, *([n, *r] for n, r in enumerate(ROWS))], " ", blank="NA"),
    "empty rows": "".join([*LINES[:5], "\n", ",,,,\n", "  \n", *LINES[5:], "\n\n,,\n"]),
    "totals": CLEAN + "Total,1000.5,,,\n",
    "trailing separators": CLEAN.replace("\n", ",\n"),
    "trailing separators in rows": LINES[0] + "".join(LINES[1:]).replace("\n", ",\n"),
    "pandas index": pd.DataFrame(COLUMNS).to_csv(),
    "yes and no": CLEAN.replace("True", "Yes").replace("False", "no"),
    **{blank: as_csv(blank=blank) for blank in ("NA", "n/a", "NaN", "null", "?", "-", ".", "\\N")},
}


@pytest.fixture(scope="module")
def reference():
    return fingerprint(load(COLUMNS))


def test_the_values_are_those_written(tmp_path):
    rows = [[*HEADER, "split"], *([*row, "train"] for row in ROWS[:4])]
    rows += [[*ROWS[4], "validation"], [*ROWS[5], "test"]]
    data = load(save(tmp_path, as_csv(rows)), split_column="split").data
    assert data.schema.classes == ("ill", "well")
    assert data.schema.columns[2].categories == ("Köln", "Lyon, Est", "Zürich")
    expected = [[20, 0, 0, 1], [27, 862.75, 2, 0], [34, 1725.5, 1, 0], [41, np.nan, 0, 0]]
    assert_values(data.train.values, expected)
    assert data.train.labels.tolist() == [0, 0, 1, 1]


@pytest.mark.parametrize("way", SAVED_AGAIN)
def test_text_files(tmp_path, reference, way):
    assert fingerprint(load(save(tmp_path, SAVED_AGAIN[way]))) == reference


@pytest.mark.parametrize("way", ["title", "units row", "totals", "windows", "pandas index"])
def test_what_is_skipped_or_guessed_is_said(tmp_path, way):
    assert not load(save(tmp_path, CLEAN)).data.warnings
    assert len(load(save(tmp_path, SAVED_AGAIN[way])).data.warnings) == 1


@pytest.mark.parametrize(
    "make",
    [
        pd.DataFrame,
        lambda columns: pd.DataFrame(columns).convert_dtypes(),
        lambda columns: pd.DataFrame(columns).astype(object),
        lambda columns: pd.DataFrame(columns).astype({"city": "category", "label": "category"}),
        pl.DataFrame,
        lambda columns: pl.DataFrame(columns).cast({"city": pl.Categorical}).lazy(),
        pa.table,
        lambda columns: pd.DataFrame(columns).to_records(index=False),
        lambda columns: pd.DataFrame(columns).to_dict("records"),
    ],
)
def test_tables_in_memory(reference, make):
    assert fingerprint(load(make(COLUMNS))) == reference


def test_columnar_files(tmp_path, reference):
    table = pa.table(COLUMNS)
    pd.DataFrame(COLUMNS, index=np.arange(30)[::-1] ** 2).to_parquet(tmp_path / "a.PARQUET")
    pl.DataFrame(COLUMNS).write_ipc(tmp_path / "b.arrow")
    pl.DataFrame(COLUMNS).write_ipc_stream(tmp_path / "c")
    (tmp_path / "d").mkdir()
    pyarrow.parquet.write_table(table[:3], tmp_path / "d/part-0.parquet")
    pyarrow.parquet.write_table(
        pa.table({n: c[3:4] for n, c in COLUMNS.items()}), tmp_path / "d/part-1.parquet"
    )
    pyarrow.parquet.write_table(table[4:], tmp_path / "d/part-2.parquet")
    (tmp_path / "d/_SUCCESS").touch()
    for path in tmp_path.iterdir():
        assert fingerprint(load(path)) == reference, path.name
    assert fingerprint(load((tmp_path / "d").as_uri())) == reference


def test_partitioned_folder_gives_back_its_key(tmp_path):
    pyarrow.parquet.write_to_dataset(pa.table(COLUMNS), tmp_path, partition_cols=["label"])
    assert load(tmp_path).data.schema.classes == ("ill", "well")


def test_folder_with_differing_columns_is_refused(tmp_path):
    pyarrow.parquet.write_table(pa.table(COLUMNS).drop(["dose"]), tmp_path / "a.parquet")
    pyarrow.parquet.write_table(pa.table(COLUMNS), tmp_path / "b.parquet")
    assert "'dose'" in refusal(tmp_path)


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


@pytest.mark.parametrize("label", [5, -1, "column_5"])
@pytest.mark.parametrize("title", ["", "Clinic export\n\n"])
def test_no_header(tmp_path, label, title):
    problem = load(save(tmp_path, title + as_csv(ROWS)), label=label)
    assert_values(problem.data.train.values, load(COLUMNS).data.train.values)
    assert warned(problem, "no header", "--header")


def test_headers_of_numbers_and_tables_of_words(tmp_path):
    numbers = np.random.default_rng(0).integers(0, 3, (30, 4))
    for text in (
        pd.DataFrame(numbers).to_csv(index=False),
        as_csv([[400, 410, 420, "y"], *numbers.tolist()]),
    ):
        assert len(read_table(save(tmp_path, text))) == 30
    words = np.array(list("abc"))[numbers].tolist()
    assert len(read_table(save(tmp_path, as_csv(words)))) == 30
    assert len(read_table(save(tmp_path, as_csv([list("wxyz"), *words])))) == 30


@pytest.mark.parametrize(
    ("page", "words"),
    [
        ("cp1251", ["Москва", "Новосибирск", "Екатеринбург"]),
        ("cp932", ["とうきょう都", "おおさか府", "さっぽろ市"]),
        ("cp1252", ["São Paulo", "Málaga €", "Œuvre"]),
        ("cp1252", ["café", "naïve", "plain"]),
        ("cp1250", ["Plzeň", "Třebíč", "Děčín"]),
        ("cp1254", ["İstanbul", "Muğla", "Şırnak"]),
        ("cp1253", ["Αθήνα", "Θεσσαλονίκη", "Πάτρα"]),
        ("mac-roman", ["Genève", "Orléans", "Besançon"]),
        ("gb18030", ["北京", "上海", "广州市"]),
    ],
)
def test_code_pages(tmp_path, page, words):
    rows = [["city", "label"], *([words[row % 3], row % 2] for row in range(30))]
    problem = load(save(tmp_path, as_csv(rows).encode(page)))
    assert problem.data.schema.columns[0].categories == tuple(sorted(words))
    assert warned(problem, page, "--encoding")


@pytest.mark.parametrize("words", [["£ 5 note", "µg/L", "don’t"], ["m²", "m³", "m"]])
def test_a_guess_from_a_few_symbols_shows_a_cell_as_it_was_read(tmp_path, words):
    rows = [["unit", "label"], *([words[row % 3], row % 2] for row in range(30))]
    path = save(tmp_path, as_csv(rows).encode("cp1252"))
    assert warned(load(path), repr(read_table(path).cells["unit"][0].as_py()), "--encoding")
    assert load(path, encoding="cp1252").data.schema.columns[0].categories == tuple(sorted(words))


def test_a_refusal_that_may_come_from_a_wrong_guess_says_so(tmp_path):
    def windows(text, name):
        return save(tmp_path, text.encode("cp1252"), name)

    assert "encoding guessed" in refusal(windows(CLEAN, "t.csv"), label="größe")
    stray = windows("feature,cost\nage,½ off\n*,1\n", "costs.csv")
    assert "encoding guessed" in refusal(COLUMNS, costs=stray)
    unknown = windows("feature,cost\nµg,2\n*,1\n", "costs.csv")
    assert "encoding was guessed" in refusal(COLUMNS, costs=unknown)


@pytest.mark.parametrize("cell", ["+AOk-t+AOk-", "~{ab~}", "a\x0bb", "a\x1b[2J"])
@pytest.mark.parametrize("rows", [2, 200])
def test_ascii_is_taken_for_no_other_encoding(tmp_path, monkeypatch, cell, rows):
    start = "x,y\n" + f"{cell},1\n" * rows
    monkeypatch.setattr(encoding, "_SAMPLE", len(start))
    table = read_table(save(tmp_path, start + "Köln,2\n"))
    assert (table.cells["x"].to_pylist(), table.origin.notes) == ([cell] * rows + ["Köln"], [])


@pytest.mark.parametrize("words", [["é", "è"], ["ÃÂÊÎÔ", "aБc"], ["😀", "±§¶"], ["東", "京"]])
@pytest.mark.parametrize("sample", [8, 64, 65, 68, 1 << 20])
def test_utf_8_is_read_as_utf_8_however_odd_and_wherever_it_is_sampled(
    tmp_path, monkeypatch, words, sample
):
    monkeypatch.setattr(encoding, "_SAMPLE", sample)
    rows = [["city", "label"], *([words[row % 2], row // 2 % 2] for row in range(30))]
    problem = load(save(tmp_path, as_csv(rows)))
    assert problem.data.schema.columns[0].categories == tuple(sorted(words))
    assert not warned(problem, "--encoding")


@pytest.mark.parametrize("page", ["cp1252", "utf-8", "utf-16-le"])
def test_the_first_accent_may_come_after_more_ascii_than_is_sampled(tmp_path, monkeypatch, page):
    monkeypatch.setattr(encoding, "_SAMPLE", 1024)
    text = "x,city\n" + "1,Bern\n" * 500 + "2,Köln\n"
    assert read_table(save(tmp_path, text.encode(page))).cells["city"][-1].as_py() == "Köln"


def test_a_file_in_two_encodings_is_never_read_silently(tmp_path, monkeypatch):
    path = save(tmp_path, CLEAN.encode() + "1,2,Köln,True,ill\n".encode("cp1252"))
    assert warned(load(path), "'K", "ln' looks wrong")
    monkeypatch.setattr(encoding, "_SAMPLE", len(CLEAN))
    assert "--encoding" in refusal(path)


def test_bytes_that_are_not_utf_8_are_refused():
    assert "binary" in refusal({**COLUMNS, "city": [b"K\xf6ln"] * 30})
    assert "not UTF-8" in refusal({**COLUMNS, "city": [1.5, b"K\xf6ln", "Bern"] * 10})
    with pytest.raises(CwcfError, match="not UTF-8"):
        convert(Column(name="city", kind="categorical", categories=("Köln",)), b"K\xf6ln")


@pytest.mark.parametrize("page", ["utf-8", "utf-16", "cp1250"])
def test_a_price_file_is_unicode_or_in_the_encoding_of_the_data(tmp_path, page):
    data = save(tmp_path, "wiek_łódź,x,label\n".encode("cp1250") + b"1,2,a\n2,1,b\n" * 20)
    costs = save(tmp_path, "feature,cost\nwiek_łódź,7\nx,1\n".encode(page), "costs.csv")
    assert load(data, costs=costs, encoding="cp1250").spec.prices.costs.tolist() == [7, 1]


@pytest.mark.parametrize("ending", ["\n", "\r\n", "\r"])
def test_a_block_may_end_anywhere(tmp_path, monkeypatch, ending):
    rows = [[str(row), f'said "{row}"{ending}{ending}then, left'[:row]] for row in range(24)]
    text = io.StringIO()
    csv.writer(text, lineterminator=ending, quoting=csv.QUOTE_ALL).writerows([["n", "note"], *rows])
    monkeypatch.setattr(delimited, "_BLOCK_PER_COLUMN", 0)
    for size in range(1, 60, 3):
        monkeypatch.setattr(delimited, "_BLOCK", size)
        table = read_table(save(tmp_path, text.getvalue()))
        assert [list(row.values()) for row in table.cells.to_pylist()] == rows
        assert table.rows.tolist() == list(range(2, 26))


def test_late_surprises_in_a_long_file(tmp_path):
    body = "x,city,label\n" + "1,Bern,a\n2,Bern,b\n\n" * 70_000
    table = read_table(save(tmp_path, (body + "3,Köln,a\n").encode("cp1252")))
    assert (table.cells["city"][-1].as_py(), table.rows[-1]) == ("Köln", 210_002)
    assert "'<3' in row 210003" in refusal(save(tmp_path, body + " \n<3,Bern,a\n"))
    assert "Row 210002 " in refusal(save(tmp_path, body + "3,Bern\n"))


@pytest.mark.parametrize(
    ("first", "options", "rows"),
    [
        ("ND,ND,a", {"missing": "ND"}, 31),
        ("ND,BDL,a", {"stray_text": "missing"}, 31),
        ("ND,BDL,c", {"missing": ["lead=ND", "BDL"]}, 31),
        ("ND,BDL,c", {"stray_text": "missing", "units_row": False}, 31),
        ("ND,BDL,c", {"stray_text": "missing", "header": True, "skip_rows": 0}, 31),
        ("mg,mg,", {"header": True, "skip_rows": 0}, 30),
        ("-,-,a", {}, 31),
        ("mg,mg,text", {}, 30),
        ("1,2,a", {"units_row": True}, 30),
    ],
)
def test_a_first_case_is_not_taken_for_units(tmp_path, first, options, rows):
    path = save(tmp_path, f"lead,zinc,label\n{first}\n" + "1.5,2,a\n2.5,3,b\n" * 15)
    data = load(path, **options).data
    assert len(data.train) + len(data.validation) + len(data.test) == rows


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
