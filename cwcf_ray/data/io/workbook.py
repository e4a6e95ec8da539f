"""Excel and OpenDocument workbooks."""

import io
import re
import zipfile
from collections.abc import Collection, Iterator
from typing import Any
from xml.etree import ElementTree

from python_calamine import CalamineError, CalamineWorkbook

from cwcf_ray.core.errors import CwcfError
from cwcf_ray.core.text import listed
from cwcf_ray.data.cells.spellings import fold, match_name
from cwcf_ray.data.cells.table import Origin, Table
from cwcf_ray.data.io.header import HEAD_ROWS, find_header, text_table, tidy
from cwcf_ray.data.io.location import Location
from cwcf_ray.settings.problem import FileSettings

_ERROR_CELL = re.compile(rb'<c r="([A-Z]+\d+)"[^>]* t="e"[^>]*>(?:<f.*?)?<v>(#[^<]*)</v>')
_UNCALCULATED = re.compile(
    rb'<c r="([A-Z]+\d+)"(?![^>]* t="str")[^>]*><f[^<]*</f>(?:<v ?/>|<v></v>)?</c>'
)


def read_workbook(
    location: Location, settings: FileSettings, expected: Collection[str], origin: Origin
) -> Iterator[Table]:
    with location.stream() as stream:
        content = stream.read()
    try:
        book = CalamineWorkbook.from_filelike(io.BytesIO(content))
        sheet = _choose_sheet(book, settings.sheet, expected, origin)
        cells = book.get_sheet_by_name(sheet).to_python(skip_empty_area=False)
    except CalamineError as error:
        raise CwcfError(
            f"Can't read {origin.name} as a workbook ({error}). "
            "If it is a zip archive, unpack it; if it has a password, save it without."
        ) from None
    _note_lost_cells(content, sheet, origin)
    skipped = settings.skip_rows or 0
    margin = next((at for at, column in enumerate(zip(*cells, strict=True)) if _any(column)), 0)
    mark = settings.decimal or "."
    rows = [[cell_text(cell, mark) for cell in row[margin:]] for row in cells[skipped:]]
    header = find_header(rows[:HEAD_ROWS], settings, expected, origin)
    numbers = range(skipped + header.start + 1, len(cells) + 1)
    return tidy([text_table(origin, header.names, rows[header.start :], numbers)], expected)


def cell_text(cell: Any, mark: str = ".") -> str:
    if not isinstance(cell, float):
        return str(cell)
    if cell.is_integer():
        return str(int(cell))
    text = repr(float(cell))
    # A fourth decimal keeps a true number from being taken for one with a thousands separator.
    return (text + "0" if re.fullmatch(r"-?[1-9]\d{0,2}\.\d{3}", text) else text).replace(".", mark)


def _any(cells: Collection[Any]) -> bool:
    return any(cell != "" for cell in cells)


def _choose_sheet(
    book: CalamineWorkbook, wanted: str | None, expected: Collection[str], origin: Origin
) -> str:
    names = book.sheet_names
    if wanted is not None:
        numbered = {str(position): name for position, name in enumerate(names, 1)}
        if sheet := match_name(wanted, names) or numbered.get(wanted):
            return sheet
        raise CwcfError(f"{origin.name} has no sheet {wanted!r}, only {listed(names, 10)}.")
    if len(names) == 1:
        return names[0]
    heads = {name: book.get_sheet_by_name(name).to_python(nrows=30) for name in names}
    filled = [name for name, head in heads.items() if any(map(_any, head))] or names[:1]
    if len(filled) == 1:
        return filled[0]
    keys = {fold(name) for name in expected}
    matches = {
        name: max(len(keys.intersection(fold(cell_text(c)) for c in row)) for row in heads[name])
        for name in filled
    }
    # A sheet that explains the columns names them too, but one to a row.
    best = [name for name in filled if matches[name] == max(matches.values())]
    if len(best) > 1:
        raise CwcfError(
            f"{origin.name} has several sheets: {listed(filled, 10)}. Choose one with --sheet."
        )
    origin.note(f"Read sheet {best[0]!r} of {origin.name}. --sheet chooses another.")
    return best[0]


def _note_lost_cells(content: bytes, sheet: str, origin: Origin) -> None:
    """calamine gives an error such as #DIV/0!, and a formula never calculated, as a blank."""
    try:
        with zipfile.ZipFile(io.BytesIO(content)) as archive:
            sheets = ElementTree.fromstring(archive.read("xl/workbook.xml")).iterfind(".//{*}sheet")
            entry = next(entry for entry in sheets if entry.get("name") == sheet)
            link = next(value for key, value in entry.items() if key.endswith("}id"))
            links = ElementTree.fromstring(archive.read("xl/_rels/workbook.xml.rels"))
            target = next(entry.attrib["Target"] for entry in links if entry.get("Id") == link)
            markup = archive.read(target[1:] if target.startswith("/") else f"xl/{target}")
    except (zipfile.BadZipFile, KeyError, StopIteration):
        return
    if formulas := [cell.decode() for cell in _UNCALCULATED.findall(markup)]:
        raise CwcfError(
            f"The formulas in {listed(formulas, 3)} of {origin.name} were never calculated. "
            "Open the workbook in a spreadsheet program and save it."
        )
    errors = [
        b" is ".join(cell).decode() for cell in _ERROR_CELL.findall(markup) if cell[1] != b"#N/A"
    ]
    if errors:
        origin.note(f"Errors in {origin.name} were read as missing values: {listed(errors, 3)}.")
