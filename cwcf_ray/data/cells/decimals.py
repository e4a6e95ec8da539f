"""Whether a column of text writes decimals with a point or a comma."""

from collections import Counter

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from cwcf_ray.core.errors import CwcfError
from cwcf_ray.data.cells.spellings import OTHER_MARK, clean, number, split_unit, without_bound
from cwcf_ray.data.cells.table import Table
from cwcf_ray.data.schema import Column, Mark

# "1,234" and "1.234" are numbers under either mark.
_AMBIGUOUS = r"^[^\d.,]*[1-9]\d{0,2}[.,]\d{3}(?:[^\d.,eE][^.,]*)?$"
_SAMPLE = 20


def decimal_mark(table: Table, name: str, trained: Column | None = None) -> Mark | None:
    """None if no cell has a mark. An ambiguous column is settled by the others, or refused."""
    origin = table.origin
    if mark := origin.decimal or _shown_mark(table, name):
        return mark
    cells = table.column(name)
    if not _has_marks(cells):
        return None
    unsure = np.flatnonzero(pc.match_substring_regex(cells, _AMBIGUOUS).fill_null(False).to_numpy())
    if not len(unsure):
        return None
    written: set[Mark] = {
        mark for mark in OTHER_MARK if pc.any(pc.match_substring(cells.take(unsure), mark)).as_py()
    }
    elsewhere = _all_marks(table)
    if len(elsewhere) == 1:
        [mark] = elsewhere
        if OTHER_MARK[mark] in written:
            origin.note(
                f"In column {name!r} of {origin.name}, {OTHER_MARK[mark]!r} was read as a "
                f"thousands separator, since other columns mark decimals with {mark!r}. "
                "--decimal sets the mark."
            )
        return mark
    if trained and (trained.groups_thousands or written == {trained.decimal}):
        return trained.decimal
    if written == {"."} and origin.delimiter != ";":
        return "."
    raise CwcfError(
        f"Column {name!r} of {origin.name} has numbers with either decimals or a thousands "
        f"separator: {table.quote(name, unsure)}. Pass --decimal . or --decimal ,"
    )


def _all_marks(table: Table) -> set[Mark]:
    if not table.all_marks:
        texts = [
            f.name for f in table.cells.schema if str(f.type).startswith(("string", "large_s"))
        ]
        table.all_marks.append({mark for name in texts if (mark := _shown_mark(table, name))})
    return table.all_marks[0]


def _shown_mark(table: Table, name: str) -> Mark | None:
    """The mark that most cells with only one reading use."""
    marks = table.origin.marks
    cells = table.column(name)
    if name not in marks and _has_marks(cells):
        votes = _votes(cells[:_SAMPLE])
        if sum(votes.values()) < _SAMPLE / 2:
            marked = cells.filter(pc.match_substring_regex(cells, r"[.,]\d"))
            votes = _votes(
                marked.filter(pc.invert(pc.match_substring_regex(marked, _AMBIGUOUS)))[:200]
            )
        if votes:
            marks[name] = votes.most_common(1)[0][0]
    return marks.get(name)


def _votes(cells: pa.ChunkedArray) -> Counter[Mark]:
    votes: Counter[Mark] = Counter()
    for text in filter(None, cells.to_pylist()):
        digits = split_unit(without_bound(clean(text)))[0]
        readings = [mark for mark in OTHER_MARK if number(digits, mark) is not None]
        if len(readings) == 1:
            votes[readings[0]] += 1
    return votes


def contains(cells: pa.ChunkedArray, character: str) -> bool:
    """A fast look at the bytes. A slice may answer for the cells around it too."""
    return any(character.encode() in bytes(chunk.buffers()[2] or b"") for chunk in cells.chunks)


def _has_marks(cells: pa.ChunkedArray) -> bool:
    return contains(cells, ".") or contains(cells, ",")
