"""Where a table starts among a file's first rows, and whether it has a header."""

import re
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from cwcf_ray.core.errors import CwcfError
from cwcf_ray.core.text import counted, shorten
from cwcf_ray.data.cells.spellings import clean, is_missing, is_quantity, name_key
from cwcf_ray.data.cells.table import Origin, Table, name_columns
from cwcf_ray.settings.problem import FileSettings

_Row = Sequence[str]
# Clean rows by position, without the empty ones.
_Rows = dict[int, list[str]]

# How many rows the layout is judged on.
HEAD_ROWS = 100
_WIDEST = 50_000
TOTAL = re.compile(r"((grand|sub) ?)?(totals?|totale|totaal|sum|summe|gesamt):?")


@dataclass(frozen=True)
class Header:
    names: list[str]
    # The position, among the rows given, of the first row of data.
    start: int


def find_header(
    head: Sequence[_Row], settings: FileSettings, expected: Collection[str], origin: Origin
) -> Header:
    """`expected` are names that the header probably holds."""
    if (widest := max(map(len, head), default=0)) > _WIDEST:
        raise CwcfError(f"{origin.name} has a row of {widest:,} cells; the limit is {_WIDEST:,}.")
    rows = {at: [clean(c) for c in row] for at, row in enumerate(head) if not is_blank_row(row)}
    if not rows:
        where = " below the rows skipped" if settings.skip_rows else ""
        raise CwcfError(f"There is no table in {origin.name}: it is empty{where}.")
    body = list(rows.values())[len(rows) // 2 :]
    width = Counter(map(len, reversed(body))).most_common(1)[0][0]
    numeric = _numeric_columns(body, width)

    searched = rows if settings.skip_rows is None else {min(rows): rows[min(rows)]}
    named = _find_named(searched, numeric, {name_key(name) for name in expected}, settings.header)
    top, is_header = (named, True) if named is not None else _find_top(searched, rows, numeric)
    origin.has_header = is_header if settings.header is None else settings.header
    if above := [row for at, row in rows.items() if at < top]:
        origin.note(
            f"Skipped {counted(len(above), 'row')} above the table in {origin.name}, starting "
            f"with {_show(above[0])}. --skip-rows sets where the table starts."
        )
    if not origin.has_header:
        if settings.header is None:
            origin.note(
                f"Found no header in {origin.name}, so its first row is data. "
                "If that row names the columns, pass --header."
            )
        return Header(name_columns([""] * width, origin), top)

    header, below = rows[top], {at: row for at, row in rows.items() if at > top}
    if len(header) < width and any(any(row[len(header) :]) for row in body if len(row) == width):
        if len(header) < width - 1 or not _are_row_names([r[0] for r in below.values()], origin):
            raise CwcfError(
                f"The header of {origin.name} has {counted(len(header), 'name')}, but its rows "
                f"have {width} cells. Name every column, and quote values that hold the separator."
            )
        origin.note(
            f"The header of {origin.name} is one short, so the first column is row names. "
            "If not, name every column."
        )
        header = ["", *header]
    if len(header) < width or not any(header[width:]):
        header = (header + [""] * width)[:width]
    # Where the user placed the header, a full row under it is a case.
    placed = settings.header and settings.skip_rows is not None and all(rows.get(top + 1, [""]))
    guess = below and settings.units_row is None and not placed
    if below and settings.units_row:
        top = min(below)
    elif guess and _is_units([*below.values()], numeric, origin):
        top = min(below)
        origin.note(
            f"Skipped the row under the header of {origin.name}, as it seems to hold units: "
            f"{_show(rows[top])}. If it is a case, pass --no-units-row."
        )
    return Header(name_columns(header, origin), top + 1)


def is_blank_row(row: _Row) -> bool:
    """Whether a row is blank, or is the fence around a table pasted from Markdown."""
    text = clean("".join(row)).strip("\x1a")
    return not text or (len(row) == 1 and text.startswith("```"))


def trim_rows(pieces: Iterable[Table], expected: Collection[str]) -> Iterator[Table]:
    """Pieces of text cells, without empty rows or a last row of totals. There is at least one."""
    held = None
    for piece in map(_without_empty_rows, pieces):
        if held is not None and len(held) and len(piece):
            yield held
        if held is None or len(piece):
            held = piece
    assert held is not None
    yield without_totals(held, expected)


def _full_rows(rows: _Rows) -> list[int]:
    """The rows that are too full to be titles."""
    filled = {at: sum(map(bool, row)) for at, row in rows.items()}
    fullest = max(filled.values())
    return [at for at in rows if 2 * filled[at] > fullest or not fullest]


def _find_named(
    rows: _Rows, numeric: list[int], expected: set[str], header: bool | None
) -> int | None:
    """The header, if some row holds names that are expected in it."""
    matches = {
        at: len(expected.intersection(map(name_key, rows[at]))) for at in _full_rows(rows)[:30]
    }
    best = max(matches, key=lambda at: matches[at])
    likely = header or matches[best] > len(expected) / 2 or _words(rows[best], numeric)
    return best if matches[best] and likely and header is not False else None


def _find_top(searched: _Rows, rows: _Rows, numeric: list[int]) -> tuple[int, bool]:
    """The table's first row, and whether it is a header."""
    wide = _full_rows(searched)

    # A blank row parts export details from the header, even when they are as wide as it is.
    parted = [at for at in wide[1:10] if at - 1 not in rows and _words(rows[at], numeric)]
    top = parted[0] if parted else wide[0]
    if _words(rows[top], numeric):
        # Of a row of group names and the header under it, the header has more distinct names.
        if top + 1 in searched and _words(rows[top + 1], numeric):
            top = max(top, top + 1, key=lambda at: len(set(rows[at]) - {""}))
        return top, True
    if _is_header(rows[top], [row for at, row in rows.items() if at > top], numeric):
        return top, True
    sparse = (at for at in searched if len(rows[at]) == len(rows[top]))
    return min(at for at in sparse if at == top or not _is_title(rows[at], numeric)), False


def _is_header(row: _Row, below: list[list[str]], numeric: list[int]) -> bool:
    """For a row that has no word above a column of numbers."""
    if numeric:
        counting = [str(n) for n in range(len(row))]
        return len(row) > 2 and list(row) in (counting, ["", *counting[:-1]])
    others = [other for other in below if other != row]
    return not any(a and a == b for other in others for a, b in zip(row, other, strict=False))


def _numeric_columns(body: list[list[str]], width: int) -> list[int]:
    numeric = []
    full = [row for row in body if len(row) == width][-12:]
    for position in range(width):
        cells = [row[position] for row in full if not is_missing(row[position])]
        if 2 * sum(map(is_quantity, cells)) > len(cells):
            numeric.append(position)
    return numeric


def _words(row: _Row, numeric: list[int]) -> list[str]:
    cells = (row[position] for position in numeric if position < len(row))
    return [cell for cell in cells if not is_missing(cell) and not is_quantity(cell)]


def _is_title(row: _Row, numeric: list[int]) -> bool:
    return not any(is_quantity(row[position]) for position in numeric if position < len(row))


def _is_units(rows: list[list[str]], numeric: list[int], origin: Origin) -> bool:
    """Whether the first row has words or dashes above numbers, and nothing that a case would."""
    row = ["NA" if name_key(cell) in origin.codes else cell for cell in rows[0]]
    recurs = [[cell] in (other[at : at + 1] for other in rows[1:]) for at, cell in enumerate(row)]
    filled, words = [at for at, cell in enumerate(row) if cell.strip("-–—")], _words(row, numeric)
    if not filled:
        return len(rows) > 1 and not all(recurs)
    enough = len(words) >= max(2, len(numeric) / 3) or len(words) == len(filled) < len(row)
    is_case = any(recurs[at] and not is_missing(row[at]) for at in filled)
    return enough and _is_title(row, numeric) and not is_case


def _are_row_names(cells: list[str], origin: Origin) -> bool:
    """R leaves them out of the header. Unquoted numbers must rise, or they may be a feature's."""
    rising = all(map(str.isdecimal, cells)) and cells == sorted(cells, key=int)
    likely = origin.starts_quoted or rising or not any(map(is_quantity, cells))
    return likely and len(set(cells)) == len(cells)


def _without_empty_rows(piece: Table) -> Table:
    empty = np.arange(len(piece))
    for cells in piece.cells.itercolumns():
        cells = cells if len(empty) == len(piece) else cells.take(empty)
        empty = empty[pc.equal(pc.utf8_trim(cells, " \t\u00a0\x1a"), "").to_numpy()]
        if not len(empty):
            return piece
    piece.origin.note_empty_row(piece.rows[empty[0]])
    return piece.take(np.delete(np.arange(len(piece)), empty))


def without_totals(piece: Table, expected: Collection[str]) -> Table:
    if len(piece) < 2:
        return piece
    last = [clean(cells[-1].as_py()) for cells in piece.cells.itercolumns()]
    words = [cell for cell in last if cell and not is_quantity(cell)]
    if len(words) != 1 or words[0] != next(filter(None, last)):
        return piece
    word = name_key(words[0])
    column = pc.utf8_trim_whitespace(piece.cells.column(last.index(words[0])))
    is_a_value = pc.sum(pc.equal(column, words[0])).as_py() > 1 or word in map(name_key, expected)
    if is_a_value or not TOTAL.fullmatch(word):
        return piece
    piece.origin.note(
        f"Skipped the last row of {piece.origin.name}, as it seems to hold totals: {_show(last)}. "
        "If it doesn't, rename it."
    )
    return piece.take(np.arange(len(piece) - 1))


def text_table(
    origin: Origin, names: list[str], rows: Sequence[_Row], numbers: Sequence[int]
) -> Table:
    columns = zip(*rows, strict=True) if rows else [()] * len(names)
    cells = pa.table([pa.array(column, pa.string()) for column in columns], names)
    return Table(origin, cells, np.array(numbers, np.int64))


def _show(row: _Row) -> str:
    return repr(shorten(", ".join(filter(None, row))))
