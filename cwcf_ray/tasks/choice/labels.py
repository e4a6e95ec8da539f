"""Reading a column of losses for each answer. A row's label is all of its losses."""

import re
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from cwcf_ray.core.arrays import Floats, Ints, Labels
from cwcf_ray.core.errors import CwcfError
from cwcf_ray.core.text import listed
from cwcf_ray.data.cells.conversion import convert_column
from cwcf_ray.data.cells.kinds import read_numeric
from cwcf_ray.data.cells.table import Table
from cwcf_ray.data.dataset import Dataset, Rows
from cwcf_ray.data.prepare.features import find_all, missing_codes
from cwcf_ray.data.prepare.labels import LabelReader, Meaning
from cwcf_ray.data.schema import MOST_CLASSES, Column, Schema
from cwcf_ray.settings.problem import TableSettings, check_pattern

_ADVICE = (
    " Every answer needs a finite loss on every row. For one that failed or timed out, write "
    "what that costs you."
)
# So many rows, and this correlation of ranks, show that a column is a loss in another form.
_ROWS, _LEAST_ROWS, _ALIKE = 500, 30, 0.99


class LossReader(LabelReader):
    """The label's name is a pattern, such as "loss:*"."""

    role = "loss"
    truth = "best answer"

    def find(self, table: Table, wanted: str) -> str:
        names = self.columns(table, wanted)
        if not names:
            raise CwcfError(
                f"No column of {table.origin.name} matches the loss columns' pattern {wanted!r}."
                f"{table.hint(wanted)}"
            )
        if len(names) == 1:
            raise CwcfError(
                f"Only {names[0]!r} of {table.origin.name} matches the loss columns' pattern "
                f"{wanted!r}, and a choice needs two answers or more."
            )
        if len(names) > MOST_CLASSES:
            raise CwcfError(f"{wanted!r} matches {len(names):,} columns, over {MOST_CLASSES:,}.")
        return wanted

    def columns(self, table: Table, name: str) -> list[str]:
        return list(_by_answer(table, name).values())

    def read(
        self, tables: Sequence[Table], column: Column, settings: TableSettings, notes: list[str]
    ) -> tuple[Meaning, Labels]:
        first, pattern = tables[0], column.name
        names, codes = _by_answer(first, pattern), missing_codes(first, settings)[1]
        ignored = find_all(first, settings.ignore)
        names = {answer: name for answer, name in names.items() if name not in ignored}
        if len(names) < 2:
            raise CwcfError("--ignore must leave two loss columns or more to choose among.")
        unread = (Column(name=n, missing_codes=tuple(codes.get(n, ()))) for n in names.values())
        columns = tuple(read_numeric(first, each, _ADVICE)[0] for each in unread)
        if len(units := {each.unit for each in columns} - {""}) > 1:
            raise CwcfError(
                f"The loss columns must share a unit, but have {listed(sorted(units))}."
            )
        meaning: Meaning = {"classes": tuple(names), "losses": columns}
        schema = Schema(columns=(), **meaning)
        losses = np.concatenate([self.read_new(each, pattern, schema) for each in tables])
        if losses.min() == losses.max():
            raise CwcfError(f"Every loss is {losses.min():g}, so there is nothing to choose.")
        return meaning, losses

    def read_array(
        self, array: Any, settings: TableSettings, notes: list[str]
    ) -> tuple[Meaning, Labels]:
        raise CwcfError("Losses are columns of the table, so loss_columns takes no labels.")

    def read_new(self, table: Table, name: str, schema: Schema) -> Labels:
        names = (table.find(name.replace("*", str(a)), "loss column") for a in schema.classes)
        pairs = zip(names, schema.losses, strict=True)
        return np.column_stack([_losses(table, *pair) for pair in pairs])

    def warnings(self, data: Dataset) -> Iterator[str]:
        losses = data.train.labels
        if (always := (losses == losses.min(axis=1, keepdims=True)).all(axis=0)).any():
            yield (
                f"{data.schema.classes[always.argmax()]!r} has the least loss on every training "
                "row, so no feature is worth buying. "
                "Check the losses, or always give that answer."
            )
        if alike := [data.schema.columns[at].name for at in _like_a_loss(data.train)]:
            yield (
                f"Tells an answer's loss, almost without error: {listed(alike)}. If such a column "
                "is only known once that answer has been tried, pass --ignore."
            )


def _like_a_loss(rows: Rows) -> Ints:
    """The columns that rank the rows as some answer's loss does, or the other way round."""
    from scipy.stats import rankdata

    rows = rows.take(np.arange(0, len(rows), 1 + len(rows) // _ROWS))

    def scores(numbers: Floats) -> Floats:
        # A run that has no figure has usually failed, so a blank ranks last.
        ranks = rankdata(np.where(np.isnan(numbers), np.inf, numbers), axis=0) - (len(rows) + 1) / 2
        unit: Floats = ranks / np.linalg.norm(ranks, axis=0).clip(1e-9)
        return unit

    alike = np.abs(scores(rows.values).T @ scores(rows.labels)).max(axis=1) > _ALIKE
    return np.flatnonzero(alike & (len(rows) >= _LEAST_ROWS))


def _by_answer(table: Table, pattern: str) -> dict[str, str]:
    """The columns that match, by the part that its `*` stands for. Capitals don't matter."""
    try:
        start, _, end = check_pattern(pattern).partition("*")
    except ValueError as error:
        raise CwcfError(f"Bad loss columns {pattern!r}: {error}.") from None
    shape = re.compile(f"{re.escape(start)}(.+){re.escape(end)}", re.IGNORECASE)
    names: dict[str, str] = {}
    for name in table.names:
        if (found := shape.fullmatch(name)) and names.setdefault(found[1], name) != name:
            raise CwcfError(f"{names[found[1]]!r} and {name!r} are losses of the same answer.")
    return names


def _losses(table: Table, name: str, column: Column) -> Floats:
    losses = convert_column(table, name, column, _ADVICE)
    if len(blank := np.flatnonzero(np.isnan(losses))):
        raise CwcfError(
            f"Column {name!r} of {table.origin.name} should hold losses, but has "
            f"{table.quote(name, blank)}.{_ADVICE}"
        )
    return losses
