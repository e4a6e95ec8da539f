"""What calamine leaves out of an xlsx sheet: percent formats, errors and formulas."""

import re
import zlib
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cache
from xml.etree.ElementTree import Element, ParseError, fromstring, iterparse
from zipfile import BadZipFile, ZipFile

from cwcf_ray.core.errors import CwcfError, one_line
from cwcf_ray.core.text import listed
from cwcf_ray.data.cells.table import Origin

# calamine holds every cell up to the last that is filled, at 32 bytes each.
_MOST_EMPTY = 10_000_000
# The built-in number formats that show a percent.
_PERCENT_FORMATS = {"9": "0%", "10": "0.00%"}


@dataclass
class SheetDetails:
    # Rows and columns, from 0.
    percents: list[tuple[int, int]] = field(default_factory=list)
    errors: list[str] = field(default_factory=list)
    uncalculated: list[str] = field(default_factory=list)
    # Why the XML parser, which is stricter than calamine, could not read the sheet.
    failure: str | None = None

    def report_lost_cells(self, origin: Origin) -> None:
        """calamine gives an error such as #DIV/0!, and a formula never calculated, as a blank."""
        if self.uncalculated:
            raise CwcfError(
                f"The formulas in {listed(self.uncalculated, 3)} of {origin.name} were never "
                "calculated. Open the workbook in a spreadsheet program and save it."
            )
        if errors := listed(self.errors, 3):
            origin.note(
                f"Errors in {origin.name} were read as missing values: {errors}. "
                "To keep those cells, mend their formulas."
            )
        if self.failure is not None:
            origin.note(
                f"Only the values in {origin.name} could be read ({self.failure}), so a percent "
                "cell is a plain number, and an error or a formula without a result is missing. "
                "If that matters, save it as CSV."
            )


def scan_sheet(archive: ZipFile, sheet: str, origin: Origin) -> SheetDetails:
    """Call it before calamine reads a sheet: it refuses one that would fill the memory."""
    details = SheetDetails()
    count = height = width = 0
    try:
        percent_styles = _percent_styles(archive)
        for row, column, cell in _filled_cells(archive, sheet):
            count, height, width = count + 1, max(height, row), max(width, column)
            # Only the few cells that may matter are looked into.
            kind, is_percent = cell.get("t", "n"), cell.get("s", "0") in percent_styles
            if is_percent or kind == "e" or cell[0].tag.endswith("f"):
                value, place = cell.findtext("{*}v"), f"{_letters(column)}{row}"
                if not value and kind == "n" and cell.find("{*}f") is not None:
                    details.uncalculated.append(place)
                elif value and kind == "n" and is_percent:
                    details.percents.append((row - 1, column - 1))
                elif value and kind == "e" and value != "#N/A":
                    details.errors.append(f"{place} is {value}")
    except (ParseError, BadZipFile, zlib.error, LookupError, ValueError) as error:
        details = SheetDetails(failure=one_line(error))
    if height * width > _MOST_EMPTY + 20 * count:
        raise CwcfError(
            f"Sheet {sheet!r} of {origin.name} reaches row {height:,} and column "
            f"{_letters(width)}, with only {count:,} cells filled. "
            "Delete the stray cells outside the table."
        )
    return details


def _filled_cells(archive: ZipFile, sheet: str) -> Iterator[tuple[int, int, Element]]:
    """With their rows and columns, from 1. One that names no place follows the one before."""
    row = 0
    with archive.open(_sheet_path(archive, sheet)) as file:
        for _, element in iterparse(file):
            if element.tag.endswith("}row"):
                row, column = int(element.get("r", row + 1)), 0
                for cell in element:
                    place = cell.get("r", "")
                    letters = place.rstrip("0123456789")
                    column = _column_number(letters) or column + 1
                    if len(cell):
                        yield int(place[len(letters) :] or row), column, cell
                element.clear()


def _sheet_path(archive: ZipFile, sheet: str) -> str:
    sheets = fromstring(archive.read("xl/workbook.xml")).iterfind("{*}sheets/*")
    links = {s.get("name"): link for s in sheets for key, link in s.items() if key.endswith("}id")}
    relations = fromstring(archive.read("xl/_rels/workbook.xml.rels"))
    target = {entry.get("Id"): entry.attrib["Target"] for entry in relations}[links[sheet]]
    return target[1:] if target.startswith("/") else f"xl/{target}"


def _percent_styles(archive: ZipFile) -> set[str]:
    if "xl/styles.xml" not in archive.namelist():
        return set()
    styles = fromstring(archive.read("xl/styles.xml"))
    own = {f.get("numFmtId"): f.attrib["formatCode"] for f in styles.iterfind("{*}numFmts/*")}
    formats = _PERCENT_FORMATS | own
    codes = (formats.get(style.get("numFmtId"), "") for style in styles.iterfind("{*}cellXfs/*"))
    # A sign in quotes or after a backslash is only shown, and scales nothing.
    return {str(at) for at, code in enumerate(codes) if "%" in re.sub(r'"[^"]*"|[\\_*].', "", code)}


@cache
def _column_number(letters: str) -> int:
    return sum((ord(letter) - 64) * 26**at for at, letter in enumerate(reversed(letters.upper())))


def _letters(column: int) -> str:
    return _letters((column - 1) // 26) + chr(65 + (column - 1) % 26) if column else ""
