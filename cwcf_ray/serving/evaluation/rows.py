"""The labelled rows of a file, a batch at a time."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, NamedTuple, TypeVar

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from cwcf_ray.agents.agent import Agent
from cwcf_ray.core.arrays import Bools
from cwcf_ray.data.cells.spellings import match_name
from cwcf_ray.data.cells.table import Table
from cwcf_ray.data.dataset import Roles, Rows
from cwcf_ray.data.prepare.labels import is_labelled
from cwcf_ray.data.prepare.new_rows import NewRows, column_names
from cwcf_ray.problem.problem import ProblemSpec
from cwcf_ray.problem.terms import Terms
from cwcf_ray.serving.files.batches import BatchedFile, Spread
from cwcf_ray.serving.files.term_columns import TermColumns
from cwcf_ray.settings.problem import FileSettings

Result = TypeVar("Result")


class Labelled(NamedTuple):
    """What a batch has to be scored."""

    rows: Rows
    # Of the groups' and the subgroups' columns.
    cells: dict[str, pa.Array]
    unlabelled: int
    weightless: int
    # Which of the batch's rows these are.
    kept: Bools
    terms: Terms | None


@dataclass(frozen=True)
class LabelledFile:
    # A path, or a table in memory.
    source: Any
    settings: FileSettings
    label: str
    roles: Roles = field(default_factory=Roles)
    # Only the rows in which each of these columns holds its text.
    where: dict[str, str] = field(default_factory=dict)
    # The columns to break the scores down by.
    subgroups: Sequence[str] = ()
    # The features whose blank in this file is what a purchase returned, or "all".
    blank_is_result: Sequence[str] = ()
    spread: Spread | None = None
    terms: TermColumns = TermColumns()

    @property
    def name(self) -> str:
        if isinstance(self.source, Table):
            return self.source.origin.name
        return self.source if isinstance(self.source, str) else "The table"

    @property
    def cell_columns(self) -> list[str]:
        return [*self.subgroups, *self.roles.group_columns]

    def absent(self, spec: ProblemSpec) -> Bools:
        """The features that have no column at all."""
        names = column_names(self.source, self.settings, spec.schema)
        present = set(names)
        spare = list(present.difference(column.name for column in spec.schema.columns))
        has = np.array(
            [c.name in present or match_name(c.name, spare) for c in spec.schema.columns], bool
        )
        return np.array([not has[list(f.columns)].any() for f in spec.prices.features])

    def map(
        self,
        agent: Agent,
        work: Callable[[Labelled], Result],
        unread: Bools,
        warnings: list[str],
    ) -> Iterator[Result]:
        """The `unread` features are blank, and need no columns."""
        spec = agent.spec
        skipped = np.flatnonzero(unread[spec.prices.feature_of_column])
        batches = BatchedFile(
            self.source,
            self.settings,
            agent,
            keep=[*self.where, *self.cell_columns],
            label=(self.label, spec.task.label_reader()),
            weight=None if self.roles.weight == self.terms.weight else self.roles.weight,
            amounts=self.terms.names,
            optional={spec.schema.columns[at].name for at in skipped},
        )
        on = partial(_on, work, replace(self, source=None, spread=None), spec.prices.names)
        return batches.map(on, warnings, self.spread)


def _on(
    work: Callable[[Labelled], Result], file: LabelledFile, features: list[str], batch: NewRows
) -> Result:
    assert batch.labels is not None
    selected, weights = _selected(file.where, batch), batch.weights
    terms = file.terms.terms(features, batch.amounts)
    if terms and file.roles.weight and weights is None:
        weights = np.nan_to_num(terms.weights, nan=file.terms.usual_weight)
    kept = labelled = selected & is_labelled(batch.labels)
    if weights is not None and not file.roles.keep_zero_weights:
        kept = labelled & (weights > 0)
    rows = Rows(batch.values, batch.labels, weights, charges=batch.charges).take(
        np.flatnonzero(kept)
    )
    cells = {column: batch.kept[column].filter(kept) for column in file.cell_columns}
    left_out = int((selected & ~labelled).sum()), int(labelled.sum()) - len(rows)
    return work(Labelled(rows, cells, *left_out, kept, terms and terms.take(kept)))


def _selected(where: dict[str, str], batch: NewRows) -> Bools:
    selected = np.ones(len(batch.values), bool)
    for column, text in where.items():
        cells = pc.utf8_trim_whitespace(batch.kept[column])
        if text.lower() in ("true", "false"):  # Each file format has its own capitals.
            cells, text = pc.utf8_lower(cells), text.lower()
        selected &= np.asarray(pc.equal(cells, text).fill_null(False))
    return selected
