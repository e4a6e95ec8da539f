"""Reading a column of losses for each answer. A row's label is all of its losses."""

import re
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from cwcf_ray.core.arrays import Floats, Labels
from cwcf_ray.core.errors import CwcfError
from cwcf_ray.core.text import listed
from cwcf_ray.data.cells.conversion import convert_column
from cwcf_ray.data.cells.kinds import read_numeric
from cwcf_ray.data.cells.table import Table
from cwcf_ray.data.dataset import Dataset
from cwcf_ray.data.prepare.features import missing_codes
from cwcf_ray.data.prepare.labels import LabelReader, Meaning
from cwcf_ray.data.schema import MOST_CLASSES, Column, Schema
from cwcf_ray.settings.problem import TableSettings, check_pattern

_ADVICE = (
    " Every answer needs a finite loss on every row. For one that failed or timed out, write "
    "what that costs you."
)


class LossReader(LabelReader):
    """The label's name is a pattern, such as "loss:*"."""

    role = "loss"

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
        unread = (Column(name=n, missing_codes=tuple(codes.get(n, ()))) for n in names.values())
        columns = tuple(read_numeric(first, each, _ADVICE)[0] for each in unread)
        if len(units := {each.unit for each in columns} - {""}) > 1:
            raise CwcfError(
                f"The loss columns must share a unit, but have {listed(sorted(units))}."
            )
        meaning: Meaning = {"classes": tuple(names), "losses": columns}
        schema = Schema(columns=(), **meaning)
        return meaning, np.concatenate([self.read_new(each, pattern, schema) for each in tables])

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
                "row, so no feature is worth buying."
            )


def _by_answer(table: Table, pattern: str) -> dict[str, str]:
    """The columns that match, by the part that its `*` stands for. Capitals don't matter."""
    try:
        start, _, end = check_pattern(pattern).partition("*")
    except ValueError as error:
        raise CwcfError(f"Bad loss columns {pattern!r}: {error}.") from None
    shape = re.compile(f"{re.escape(start)}(.+){re.escape(end)}", re.IGNORECASE)
    return {found[1]: name for name in table.names if (found := shape.fullmatch(name))}


def _losses(table: Table, name: str, column: Column) -> Floats:
    losses = convert_column(table, name, column, _ADVICE)
    if len(blank := np.flatnonzero(np.isnan(losses))):
        raise CwcfError(
            f"Column {name!r} of {table.origin.name} should hold losses, but has "
            f"{table.quote(name, blank)}.{_ADVICE}"
        )
    return losses
