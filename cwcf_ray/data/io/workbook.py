"""Excel and OpenDocument workbooks. calamine reads their values."""

import io
import zipfile
from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from datetime import timedelta
from decimal import Decimal
from typing import Any

from python_calamine import CalamineError, CalamineWorkbook

from cwcf_ray.core.errors import CwcfError
from cwcf_ray.core.text import listed
from cwcf_ray.data.cells.spellings import cell_text, match_name, name_key
from cwcf_ray.data.cells.table import Origin, Table
from cwcf_ray.data.io.header import HEAD_ROWS, find_header, text_table, trim_rows
from cwcf_ray.data.io.location import Location, check_growth
from cwcf_ray.data.io.xlsx import SheetDetails, scan_sheet
from cwcf_ray.data.schema import Quantity
from cwcf_ray.settings.problem import FileSettings


def read_workbook(
    location: Location, settings: FileSettings, expected: Collection[str], origin: Origin
) -> Iterator[Table]:
    with location.stream(origin.name) as stream:
        content = stream.read()
    xlsx = None
    with suppress(zipfile.BadZipFile):
        archive = zipfile.ZipFile(io.BytesIO(content))
        check_growth(origin.name, len(content), sum(e.file_size for e in archive.infolist()))
        xlsx = archive if "xl/workbook.xml" in archive.namelist() else None
    try:
        book = CalamineWorkbook.from_filelike(io.BytesIO(content))
        names = book.sheet_names
        names = names if settings.sheet is None else [_find_sheet(settings.sheet, names, origin)]
        scanned = {name: scan_sheet(xlsx, name, origin) for name in names} if xlsx else {}
        sheet = names[0] if len(names) == 1 else _choose_sheet(book, expected, origin)
        cells = book.get_sheet_by_name(sheet).to_python(skip_empty_area=False)
    except CalamineError as error:
        raise CwcfError(
            f"Can't read {origin.name} as a workbook ({error}). "
            "If it is a zip archive, unpack it; if it has a password, save it without."
        ) from None
    details = scanned.get(sheet, SheetDetails())
    details.report_lost_cells(origin)
    mark, skipped = settings.decimal or ".", settings.skip_rows or 0
    quantities: dict[int, Quantity] = {}
    for row, at in details.percents:
        if type(cell := cells[row][at]) in (int, float):
            cells[row][at] = cell_text(float(Decimal(repr(cell)) * 100), mark) + "%"
            quantities[at] = "fraction"
    # One row stands for each run of empty ones.
    filled = list(map(_is_filled, cells))
    kept = [at for at in range(skipped, len(cells)) if filled[at] or filled[at - 1]]
    columns = list(zip(*(cells[at] for at in kept), strict=True))
    margin = next((at for at, column in enumerate(columns) if _is_filled(column)), 0)
    rows = [[cell_text(cell, mark) for cell in cells[at][margin:]] for at in kept]
    header = find_header(rows[:HEAD_ROWS], settings, expected, origin)
    for at, name in enumerate(header.names, margin):
        if at in quantities or timedelta in map(type, columns[at]):
            origin.quantities[name] = quantities.get(at, "duration")
    numbers = [at + 1 for at in kept[header.start :]]
    return trim_rows([text_table(origin, header.names, rows[header.start :], numbers)], expected)


def _is_filled(cells: Sequence[Any]) -> bool:
    return cells.count("") < len(cells)


def _find_sheet(wanted: str, names: list[str], origin: Origin) -> str:
    numbered = {str(position): name for position, name in enumerate(names, 1)}
    if sheet := match_name(wanted, names) or numbered.get(wanted):
        return sheet
    raise CwcfError(f"{origin.name} has no sheet {wanted!r}, only {listed(names, 10)}.")


def _choose_sheet(book: CalamineWorkbook, expected: Collection[str], origin: Origin) -> str:
    heads = {name: book.get_sheet_by_name(name).to_python(nrows=30) for name in book.sheet_names}
    filled = [name for name, head in heads.items() if any(map(_is_filled, head))]
    if len(filled) < 2:
        return (filled or book.sheet_names)[0]
    keys = {name_key(name) for name in expected}
    matches = {
        name: max(
            len(keys.intersection(name_key(cell_text(c)) for c in row)) for row in heads[name]
        )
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
