"""Keeps users' text, such as a column's name or a label, from acting as anything but text."""

import re

# Control characters, and those that reorder or break a line.
_CONTROLS = re.compile("[\x00-\x1f\x7f-\x9f\u2028\u2029\u202a-\u202e\u2066-\u2069]")
# A leading apostrophe is escaped too, so that `from_cell` undoes `for_cell` exactly.
_FORMULA = re.compile(r"'*(\s*[=+\-@]|[\t\r\n])")
_NUMBER = re.compile(r"[+-]?(\d+([.,]\d*)?|[.,]\d+)([eE][+-]?\d+)?")


def for_terminal(value: object) -> str:
    """One line with its control characters spelt out. Give it to rich as `Text`, not as markup."""
    return _CONTROLS.sub(lambda match: repr(match[0])[1:-1], str(value))


def for_cell(text: str) -> str:
    """A CSV cell that no spreadsheet runs: an apostrophe precedes what looks like a formula."""
    return f"'{text}" if _FORMULA.match(text) and not _NUMBER.fullmatch(text) else text


def from_cell(cell: str) -> str:
    """The inverse of `for_cell`."""
    return cell[1:] if cell.startswith("'") and _FORMULA.match(cell) else cell
