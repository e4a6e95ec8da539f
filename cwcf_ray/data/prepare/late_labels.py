"""Labels that came after their cases, in a file of their own, matched to them by id."""

import os
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Self

import numpy as np
import pyarrow as pa

from cwcf_ray.core.arrays import Bools, Ints
from cwcf_ray.core.errors import CwcfError
from cwcf_ray.core.text import counted, listed
from cwcf_ray.data.cells.conversion import distinct_texts
from cwcf_ray.data.cells.decimals import decimal_mark
from cwcf_ray.data.cells.kinds import real_values
from cwcf_ray.data.cells.spellings import match_name
from cwcf_ray.data.cells.table import Table
from cwcf_ray.data.io.reading import read_table
from cwcf_ray.data.io.side_files import read_side_file
from cwcf_ray.data.prepare.new_rows import read_weights
from cwcf_ray.data.schema import Column
from cwcf_ray.settings.problem import FileSettings

_NONE = -1


class Joined(NamedTuple):
    # Every case, with blanks in the labels' columns while its label is awaited.
    table: Table
    labelled: Bools


@dataclass(frozen=True)
class LateLabels:
    table: Table
    # Its columns.
    id: str
    label: str
    # The rows whose label is not blank.
    filled: Ints

    @classmethod
    def read(
        cls,
        source: Any,
        settings: FileSettings,
        id: str | None,
        label: str | None,
        *,
        usual_label: str = "label",
        weight: str | None = None,
        words: Sequence[str] = (),
        has_layout: bool = False,
    ) -> Self:
        """`words` are labels, though they may look blank.

        The `settings` describe this file only if it `has_layout`, as when the cases are a log.
        """
        expected = [id or "id", label or usual_label, *filter(None, [weight])]
        if has_layout or not isinstance(source, str | os.PathLike):
            table = read_table(source, settings, expected)
        else:
            table = read_side_file(os.fspath(source), expected, settings, words=words)
        if id is None and not match_name("id", table.names):
            raise CwcfError(
                f"Name the column of {table.origin.name} that holds each case's id, with --id."
                f"{table.hint('id')}"
            )
        id = table.find(id or "id", "id column", by_position=True)
        label = table.find(label or _usual(table, usual_label, id, weight), "label column", True)
        if label == id:
            raise CwcfError(f"{id!r} can't be both the id and the label column.")
        codes, texts = distinct_texts(table.column(label))
        real = set(real_values(texts, Column(name=label), tuple(words)))
        filled = np.flatnonzero(np.array([text in real for text in texts], bool)[codes])
        if not len(filled):
            raise CwcfError(f"There is no label in column {label!r} of {table.origin.name}.")
        return cls(table, id, label, filled)

    def join(self, cases: Table, ids: pa.ChunkedArray, weight: str | None) -> Joined:
        """The cases gain the label, and those of its file's other columns that they lack.

        What the user should hear is noted in the cases' origin.
        """
        table, origin = self.table, cases.origin
        names = [self.label]
        names += [n for n in table.names if n != self.label and not match_name(n, cases.names)]
        columns = {name: table.cells[name] for name in names}
        compared = [table.column(self.label)]
        if weight := weight and match_name(weight, names):
            # Read here, a bad one is named by its own file and row.
            weights = np.full(len(table), np.nan)
            weights[self.filled] = read_weights(table.take(self.filled), weight)
            columns[weight] = pa.chunked_array([pa.array(weights, from_pandas=True)])
            compared.append(columns[weight])
        if compared[0].type == pa.string() and (mark := decimal_mark(table, self.label)):
            origin.marks[self.label] = mark
        rows = self._rows_of(cases, ids, compared)
        index = pa.array(rows, mask=rows == _NONE)
        cells = cases.cells.drop_columns([n for n in cases.names if match_name(n, [self.label])])
        for name, column in columns.items():
            cells = cells.append_column(name, column.take(index))
        origin.notes += [note for note in table.origin.notes if note not in origin.notes]
        return Joined(replace(cases, cells=cells), rows != _NONE)

    def _rows_of(self, cases: Table, ids: pa.ChunkedArray, compared: list[pa.ChunkedArray]) -> Ints:
        """For each case, the row that has its label."""
        table, note = self.table, cases.origin.note
        codes, texts = distinct_texts(ids, table.column(self.id))
        of_cases, of_labels = np.split(codes, [len(ids)])
        is_named = np.array([bool(text) for text in texts])
        rows = self.filled[is_named[of_labels[self.filled]]]
        if nameless := len(self.filled) - len(rows):
            note(f"Left out {counted(nameless, 'label')} of {table.origin.name} with no id.")
        first = np.full(len(texts), _NONE)
        first[of_labels[rows[::-1]]] = rows[::-1]
        self._check_repeats(rows, first[of_labels[rows]], compared, cases)
        named = of_cases[is_named[of_cases]]
        if not len(named):
            raise CwcfError(
                f"No case of {cases.origin.name} has an id, so no label can be matched to one."
            )
        strays = np.setdiff1d(first[first != _NONE], first[named])
        if len(strays) == (first != _NONE).sum():
            raise CwcfError(
                f"No id in column {self.id!r} of {table.origin.name} is that of a case in "
                f"{cases.origin.name}. The labels have {_some(texts, of_labels[self.filled])}, "
                f"and the cases {_some(texts, named)}."
            )
        if len(strays):
            note(
                f"Left out {counted(len(strays), 'label')} whose id is that of no case in "
                f"{cases.origin.name}: {table.quote(self.id, strays)}."
            )
        if nameless := len(of_cases) - len(named):
            note(f"No label can be matched to {counted(nameless, 'case')} with no id.")
        if len(shared := np.flatnonzero(np.bincount(named) > 1)):
            note(
                f"Several cases of {cases.origin.name} have one id, and so one label: "
                f"{_some(texts, shared)}."
            )
        found: Ints = first[of_cases]
        return found

    def _check_repeats(
        self, rows: Ints, firsts: Ints, compared: list[pa.ChunkedArray], cases: Table
    ) -> None:
        """`firsts` has the first row with the id of each of these `rows`."""
        table, is_repeat = self.table, rows != firsts
        rows, firsts = rows[is_repeat], firsts[is_repeat]
        if not len(rows):
            return
        for what, cells in zip(("labels", "weights"), compared, strict=False):
            codes, texts = distinct_texts(cells.take(rows), cells.take(firsts))
            later, earlier = np.split(codes, 2)
            if len(differing := np.flatnonzero(later != earlier)):
                at, count = differing[0], len(np.unique(firsts[differing]))
                raise CwcfError(
                    f"{table.origin.name} repeats {counted(count, 'id')} with different {what}. "
                    f"{table.quote(self.id, firsts[[at]])} has {texts[earlier[at]]!r}, and in row "
                    f"{table.rows[rows[at]]} it has {texts[later[at]]!r}. Keep one row for each id."
                )
        cases.origin.note(
            f"{table.origin.name} repeats {counted(len(np.unique(firsts)), 'id')} with the same "
            f"label, which counts once: {table.quote(self.id, rows)}."
        )


def _usual(table: Table, usual: str, id: str, weight: str | None) -> str:
    """The column of the usual name, or else the only one that is left."""
    taken = {id, weight and match_name(weight, table.names)}
    left = [name for name in table.names if name not in taken and table.is_filled(name)]
    found = match_name(usual, table.names) or match_name("label", table.names)
    if not found and len(left) != 1:
        raise CwcfError(
            f"Name the column of {table.origin.name} that holds the labels, with --label."
            f"{table.hint(usual)}"
        )
    return found or left[0]


def _some(texts: list[str], codes: Ints) -> str:
    return listed([texts[code] for code in codes[:3]]) + (" and more" if len(codes) > 3 else "")
