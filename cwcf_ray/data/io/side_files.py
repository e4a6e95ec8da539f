"""What the price file and the mistakes file share: small tables of amounts."""

import math
import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

import numpy as np

from cwcf_ray.core.errors import CwcfError
from cwcf_ray.data.cells.decimals import decimal_mark
from cwcf_ray.data.cells.kinds import read_numeric
from cwcf_ray.data.cells.spellings import clean_text
from cwcf_ray.data.cells.table import Origin, Table, join
from cwcf_ray.data.io.header import text_table, without_totals
from cwcf_ray.data.io.in_memory import from_memory
from cwcf_ray.data.io.reading import read_pieces
from cwcf_ray.data.schema import Column
from cwcf_ray.settings.problem import FileSettings

_HEADER_FIRST = "Put the columns' names in the first row, with the entries right below."
# Reading advises the data's flags. Most don't reach these files, and `cwcf reprice` has none.
_IN_PLACE_OF = {
    "decimal": "Leave no doubt: write 1250 or 1.25, not 1.250 or 1,250.",
    "encoding": "Save it as CSV in UTF-8.",
    "delimiter": "Give every row the same cells, with one kind of separator between them.",
    "sheet": "To choose the sheet, save it as a file of its own.",
    **dict.fromkeys(("skip-rows", "header", "no-units-row"), _HEADER_FIRST),
}
# What comes before the sentence that names one of those flags, and the flag.
_ADVICE = re.compile(rf"^(.*?\. )(?:(?!\. ).)*?--({'|'.join(_IN_PLACE_OF)})\b.*$", re.DOTALL)


def read_side_file(
    path: str,
    expected: Collection[str],
    settings: FileSettings,
    header: bool | None = None,
    words: Collection[str] = (),
) -> Table:
    """The layout is always detected. Text that isn't Unicode follows any --encoding."""
    with _advice_for_a_side_file():
        table = join(
            read_pieces(path, FileSettings(header=header), expected, settings.encoding, words=words)
        )
    table.origin.notes[:] = map(_without_flags, table.origin.notes)
    return table


def read_side_rows(
    rows: Sequence[Mapping[str, Any]], origin: Origin, expected: Collection[str]
) -> Table:
    """Rows in memory. As in a file, an empty row and a last row of totals are left out."""
    table = from_memory(list(rows), origin)
    origin.has_header = not all(name.isdecimal() for name in table.names)
    cells = list(zip(*(texts(table, name) for name in table.names), strict=True))
    filled = [at for at, row in enumerate(cells) if any(row)]
    as_typed = text_table(origin, table.names, [list(cells[at]) for at in filled], filled)
    return table.take(without_totals(as_typed, expected).rows)


def amounts(table: Table, name: str, settings: FileSettings) -> list[float | None]:
    """A column's numbers, and None where blank. The data's decimal mark settles an ambiguity."""
    if settings.decimal and table.column(name).type == "string":
        try:
            decimal_mark(table, name)
        except CwcfError:
            table = replace(table, origin=replace(table.origin, decimal=settings.decimal))
    with _advice_for_a_side_file():
        numbers = read_numeric(table, Column(name=name), advice="")[1]
    table.origin.notes[:] = map(_without_flags, table.origin.notes)
    return [None if np.isnan(number) else float(number) for number in numbers]


@contextmanager
def _advice_for_a_side_file() -> Iterator[None]:
    try:
        yield
    except CwcfError as error:
        error.args = (_without_flags(str(error)),)
        raise


def _without_flags(message: str) -> str:
    return _ADVICE.sub(lambda found: found[1] + _IN_PLACE_OF[found[2]], message)


def texts(table: Table, name: str) -> list[str]:
    cells = table.column(name).to_pylist()
    return ["" if cell is None or cell != cell else clean_text(cell) for cell in cells]


def amount(value: Any, what: str) -> float:
    """A price or a cost, checked."""
    if value is None:
        raise CwcfError(f"{what} is blank. Write 0 if there is none.")
    try:
        number = math.nan if isinstance(value, bool) else float(value)
    except (TypeError, ValueError, OverflowError):
        number = math.nan
    if not 0 <= number < math.inf:
        raise CwcfError(f"{what} is {value!r}, but must be a finite number, and not negative.")
    return number
