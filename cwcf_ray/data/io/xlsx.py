"""What calamine leaves out of an xlsx sheet: percent formats, errors and formulas."""

import io
import re
import warnings
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import cache, partial
from typing import Any

import openpyxl
from openpyxl.cell.read_only import EMPTY_CELL
from openpyxl.utils import get_column_letter

from cwcf_ray.core.errors import CwcfError, one_line
from cwcf_ray.core.text import listed
from cwcf_ray.data.cells.table import Origin

# calamine holds every cell up to the last that is filled, at 32 bytes each.
_MOST_EMPTY = 10_000_000


@dataclass
class SheetDetails:
    # Rows and columns, from 0.
    percents: list[tuple[int, int]] = field(default_factory=list)
    errors: list[str] = field(default_factory=list)
    uncalculated: list[str] = field(default_factory=list)
    # Why openpyxl, which is stricter than calamine, could not read the sheet.
    failure: str | None = None

    def report_lost_cells(self, origin: Origin) -> None:
        """calamine gives an error such as #DIV/0!, and a formula never calculated, as a blank."""
        if self.uncalculated:
            raise CwcfError(
                f"The formulas in {listed(self.uncalculated, 3)} of {origin.name} were never "
                "calculated. Open the workbook in a spreadsheet program and save it."
            )
        if errors := listed(self.errors, 3):
            origin.note(f"Errors in {origin.name} were read as missing values: {errors}.")
        if self.failure is not None:
            origin.note(
                f"Only the values in {origin.name} could be read ({self.failure}), so a percent "
                "cell is a plain number, and an error or a formula without a result is missing."
            )


def scan_sheets(content: bytes, sheets: list[str], origin: Origin) -> dict[str, SheetDetails]:
    """Call it before calamine reads a sheet: it refuses one that would fill the memory."""
    # With `data_only`, a formula's cell holds its result.
    open_book = cache(partial(openpyxl.load_workbook, io.BytesIO(content), read_only=True))
    details = {}
    for sheet in sheets:
        try:
            with warnings.catch_warnings(action="ignore"):
                details[sheet] = _scan(open_book, sheet, origin)
        except CwcfError:
            raise
        except Exception as error:
            details[sheet] = SheetDetails(failure=one_line(error))
    return details


def _scan(open_book: Callable[..., Any], sheet: str, origin: Origin) -> SheetDetails:
    details, blanks = SheetDetails(), set()
    count = height = width = 0
    for cell in _cells(open_book(data_only=True)[sheet]):
        # A cell that only has a style, or a formula without a result.
        if cell.value is None and cell.data_type == "n":
            blanks.add(cell.coordinate)
            continue
        count, height, width = count + 1, max(height, cell.row), max(width, cell.column)
        if cell.data_type == "n" and _is_percent(cell.number_format):
            details.percents.append((cell.row - 1, cell.column - 1))
        elif cell.data_type == "e" and cell.value != "#N/A":
            details.errors.append(f"{cell.coordinate} is {cell.value}")
    if height * width > _MOST_EMPTY + 20 * count:
        raise CwcfError(
            f"Sheet {sheet!r} of {origin.name} reaches row {height:,} and column "
            f"{get_column_letter(width)}, with only {count:,} cells filled. "
            "Delete the stray cells outside the table."
        )
    if blanks:
        formulas = (c.coordinate for c in _cells(open_book()[sheet]) if c.data_type == "f")
        details.uncalculated = [place for place in formulas if place in blanks]
    return details


def _cells(sheet: Any) -> Iterator[Any]:
    # The size that a sheet declares may be wrong.
    sheet.reset_dimensions()
    return (cell for row in sheet.iter_rows() for cell in row if cell is not EMPTY_CELL)


@cache
def _is_percent(number_format: str) -> bool:
    """A sign in quotes or after a backslash is only shown, and scales nothing."""
    return "%" in re.sub(r'"[^"]*"|[\\_*].', "", number_format)
