"""Excel and OpenDocument workbooks."""

import io
import re
import zipfile
import zlib
from collections.abc import Callable, Collection, Iterator
from contextlib import suppress
from datetime import timedelta
from decimal import Decimal
from functools import cache, partial
from typing import Any
from xml.etree import ElementTree

from python_calamine import CalamineError, CalamineWorkbook

from cwcf_ray.core.errors import CwcfError
from cwcf_ray.core.text import listed
from cwcf_ray.data.cells.spellings import fold, match_name
from cwcf_ray.data.cells.table import Origin, Table
from cwcf_ray.data.io.header import HEAD_ROWS, find_header, text_table, tidy
from cwcf_ray.data.io.location import Location, check_growth
from cwcf_ray.data.schema import Quantity
from cwcf_ray.settings.problem import FileSettings

_ERROR_CELL = re.compile(rb'<c r="([A-Z]+\d+)"[^>]* t="e"[^>]*>(?:<f.*?)?<v>(#[^<]*)</v>')
_UNCALCULATED = re.compile(
    rb'<c r="([A-Z]+\d+)"(?![^>]* t="str")[^>]*><f[^<]*</f>(?:<v ?/>|<v></v>)?</c>'
)
_FILLED = re.compile(rb'<(?:\w+:)?c (?=[^>]*?r="([A-Z]+)(\d+)")(?:[^>]*?\bs="(\d+)")?[^>]*(?<!/)>')
# calamine holds every cell up to the last that is filled, at 32 bytes each.
_MOST_EMPTY = 10_000_000


def read_workbook(
    location: Location, settings: FileSettings, expected: Collection[str], origin: Origin
) -> Iterator[Table]:
    with location.stream(origin.name) as stream:
        content = stream.read()
    scan = cache(partial(_scan, content, origin.name))
    try:
        with suppress(zipfile.BadZipFile), zipfile.ZipFile(io.BytesIO(content)) as archive:
            check_growth(origin.name, len(content), sum(e.file_size for e in archive.infolist()))
        book = CalamineWorkbook.from_filelike(io.BytesIO(content))
        sheet = _choose_sheet(book, settings.sheet, expected, origin, scan)
        markup, percents = scan(sheet)
        cells = book.get_sheet_by_name(sheet).to_python(skip_empty_area=False)
    except CalamineError as error:
        raise CwcfError(
            f"Can't read {origin.name} as a workbook ({error}). "
            "If it is a zip archive, unpack it; if it has a password, save it without."
        ) from None
    _note_lost_cells(markup, origin)
    mark, skipped = settings.decimal or ".", settings.skip_rows or 0
    quantities: dict[int, Quantity] = {}
    for row, at in percents:
        # calamine may stop short of a cell whose formula gave nothing.
        with suppress(IndexError):
            if type(cell := cells[row][at]) in (int, float):
                cells[row][at] = cell_text(float(Decimal(repr(cell)) * 100), mark) + "%"
                quantities[at] = "fraction"
    # One row stands for each run of empty ones.
    filled = [row.count("") < len(row) for row in cells]
    kept = [at for at in range(skipped, len(cells)) if filled[at] or filled[at - 1]]
    columns = list(zip(*(cells[at] for at in kept), strict=True))
    margin = next((at for at, column in enumerate(columns) if _any(column)), 0)
    rows = [[cell_text(cell, mark) for cell in cells[at][margin:]] for at in kept]
    header = find_header(rows[:HEAD_ROWS], settings, expected, origin)
    for at, name in enumerate(header.names, margin):
        if at in quantities or timedelta in map(type, columns[at]):
            origin.quantities[name] = quantities.get(at, "duration")
    numbers = [at + 1 for at in kept[header.start :]]
    return tidy([text_table(origin, header.names, rows[header.start :], numbers)], expected)


def cell_text(cell: Any, mark: str = ".") -> str:
    if not isinstance(cell, float):
        return cell.decode(errors="replace") if isinstance(cell, bytes) else str(cell)
    if cell.is_integer():
        return str(int(cell))
    text = repr(float(cell))
    # A fourth decimal keeps a true number from being taken for one with a thousands separator.
    return (text + "0" if re.fullmatch(r"-?[1-9]\d{0,2}\.\d{3}", text) else text).replace(".", mark)


def _any(cells: Collection[Any]) -> bool:
    return any(cell != "" for cell in cells)


def _choose_sheet(
    book: CalamineWorkbook,
    wanted: str | None,
    expected: Collection[str],
    origin: Origin,
    scan: Callable[[str], Any],
) -> str:
    names = book.sheet_names
    if wanted is not None:
        numbered = {str(position): name for position, name in enumerate(names, 1)}
        if sheet := match_name(wanted, names) or numbered.get(wanted):
            return sheet
        raise CwcfError(f"{origin.name} has no sheet {wanted!r}, only {listed(names, 10)}.")
    if len(names) == 1:
        return names[0]
    heads = {name: book.get_sheet_by_name(name).to_python(nrows=30) for name in names if scan(name)}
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


def _scan(content: bytes, name: str, sheet: str) -> tuple[bytes, list[tuple[int, int]]]:
    """An xlsx sheet's XML, and the row and column of each percent cell, which calamine omits."""
    markup, percent = b"", set()
    with suppress(zipfile.BadZipFile, KeyError, StopIteration, ElementTree.ParseError, zlib.error):
        archive = zipfile.ZipFile(io.BytesIO(content))
        sheets = ElementTree.fromstring(archive.read("xl/workbook.xml")).iterfind(".//{*}sheet")
        entry = next(entry for entry in sheets if entry.get("name") == sheet)
        link = next(value for key, value in entry.items() if key.endswith("}id"))
        links = ElementTree.fromstring(archive.read("xl/_rels/workbook.xml.rels"))
        target = next(entry.attrib["Target"] for entry in links if entry.get("Id") == link)
        markup = archive.read(target[1:] if target.startswith("/") else f"xl/{target}")
        styles = ElementTree.fromstring(archive.read("xl/styles.xml"))
        codes = {f.get("numFmtId"): f.attrib["formatCode"] for f in styles.iterfind("{*}numFmts/*")}
        for at, style in enumerate(styles.iterfind("{*}cellXfs/*")):
            code = ({"9": "%", "10": "%"} | codes).get(style.get("numFmtId", ""), "")
            # A sign in quotes or after a backslash is only shown, and scales nothing.
            percent |= {b"%d" % at} if "%" in re.sub(r'"[^"]*"|[\\_*].', "", code) else set()
    count, height, last, percents = 0, 0, b"", []
    for cell in _FILLED.finditer(markup):
        count, height, last = count + 1, max(height, int(cell[2])), max(last, cell[1].rjust(3))
        if cell[3] in percent:
            percents.append((int(cell[2]) - 1, _column_number(cell[1]) - 1))
    if height * _column_number(last.strip()) > _MOST_EMPTY + 20 * count:
        raise CwcfError(
            f"Sheet {sheet!r} of {name} reaches row {height:,} and column {last.decode().strip()}, "
            f"with only {count:,} cells filled. Delete the stray cells outside the table."
        )
    return markup, percents


def _column_number(letters: bytes) -> int:
    return sum((letter - 64) * 26**place for place, letter in enumerate(reversed(letters)))


def _note_lost_cells(markup: bytes, origin: Origin) -> None:
    """calamine gives an error such as #DIV/0!, and a formula never calculated, as a blank."""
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
