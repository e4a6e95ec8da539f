"""What a policy concluded, for one case or for many rows."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, Self, overload

import numpy as np
from numpy.typing import NDArray

from cwcf_ray.agents.rollout import Outcomes
from cwcf_ray.core.arrays import Bools, Floats, Ints
from cwcf_ray.data.cells.values import is_out_of_range
from cwcf_ray.data.schema import UNSEEN, Column, Label
from cwcf_ray.problem.episodes import STOP
from cwcf_ray.problem.problem import ProblemSpec

FLAGS = {"categorical": "unseen category", "numeric": "far out of range"}
EMPTY = "came back empty"


@dataclass(frozen=True)
class Decision:
    label: Label
    probabilities: dict[Label, float]
    # What was fetched, in order. Free features come first, at no cost.
    bought: list[str]
    cost: float
    # Column -> what is odd about the value that the policy saw there, or that there was none.
    flags: dict[str, str]
    # Whether a person should decide. The label is then only the best guess.
    referred: bool = False
    # The rounds of purchases, and what they take if the prices have latencies.
    rounds: int = field(default=0, compare=False)
    latency: float | None = field(default=None, compare=False)
    # In regression, the label is the number, there are no probabilities, and this is its interval.
    interval: tuple[float, float] | None = None
    # In a choice, there are no probabilities either, and this is by answer, in the losses' unit.
    expected_losses: dict[Label, float] | None = None


def is_odd(column: Column, values: Any) -> Any:
    """Whether converted values are unlike any that training saw."""
    return values == UNSEEN if column.kind == "categorical" else is_out_of_range(column, values)


@dataclass(eq=False, repr=False)
class Decisions(Sequence[Decision]):
    """A decision for each row, also as arrays. The columns of each belief follow `classes`."""

    classes: tuple[Label, ...]
    labels: NDArray[Any]
    probabilities: Floats
    # In regression: each row's low end and high end.
    intervals: Floats | None
    costs: Floats
    referred: Bools
    rounds: Ints | None
    # What each row's rounds take, if the prices have latencies.
    latencies: Floats | None
    # What each row fetched, in order, as positions in `features`. STOP fills the gaps.
    features: list[str]
    fetched: Ints
    # Where a row saw an odd value, and each column's name with its flag for one.
    odd: Bools
    column_flags: list[tuple[str, str]]
    # Rows x columns: what came back empty.
    empty: Bools
    # In a choice: rows x answers.
    expected_losses: Floats | None = None

    @classmethod
    def of(
        cls, spec: ProblemSpec, ended: Outcomes, values: Floats, seen: Bools, fetched_free: Bools
    ) -> Self:
        """`seen` and `fetched_free` are rows x features. What came back empty was seen too."""
        task, prices, columns = spec.task, spec.prices, spec.schema.columns
        free, odd = np.flatnonzero(prices.free), seen[:, prices.feature_of_column]
        empty = odd & np.isnan(values)
        if empty.any():
            empty &= spec.empty(values)[:, prices.feature_of_column]
        for position in np.flatnonzero(odd.any(axis=0)):
            odd[:, position] &= is_odd(columns[position], values[:, position])
        return cls(
            classes=task.classes,
            labels=task.labels(ended.predictions),
            probabilities=ended.probabilities[:, : len(task.classes) * task.has_probabilities],
            intervals=task.intervals(ended.probabilities),
            costs=ended.costs,
            referred=np.zeros(len(seen), bool) if ended.referred is None else ended.referred,
            rounds=ended.rounds,
            latencies=ended.latencies if prices.has_latencies else None,
            features=prices.names,
            fetched=np.hstack([np.where(fetched_free[:, free], free, STOP), ended.purchases]),
            odd=odd,
            column_flags=[(column.name, FLAGS[column.kind]) for column in columns],
            empty=empty,
            expected_losses=task.expected_losses(ended.probabilities.astype(np.float32)),
        )

    @property
    def bought(self) -> list[list[str]]:
        """Each row's purchases, in order."""
        return list(map(self._named, self.fetched.tolist()))

    @property
    def flags(self) -> list[dict[str, str]]:
        flagged = (self.odd | self.empty).sum(axis=1).tolist()
        return [self._flags(row) if odd else {} for row, odd in enumerate(flagged)]

    def __len__(self) -> int:
        return len(self.costs)

    def __repr__(self) -> str:
        return f"<Decisions for {len(self)} rows>"

    @overload
    def __getitem__(self, index: int) -> Decision: ...
    @overload
    def __getitem__(self, index: slice) -> list[Decision]: ...
    def __getitem__(self, index: int | slice) -> Decision | list[Decision]:
        if isinstance(index, slice):
            return [self[row] for row in range(len(self))[index]]
        row, losses = range(len(self))[index], self.expected_losses
        return Decision(
            label=self.labels.item(row),
            probabilities=self._by_class(self.probabilities[row]),
            bought=self._named(self.fetched[row].tolist()),
            cost=self.costs.item(row),
            flags=self._flags(row),
            referred=self.referred.item(row),
            rounds=0 if self.rounds is None else self.rounds.item(row),
            latency=None if self.latencies is None else self.latencies.item(row),
            interval=None if self.intervals is None else tuple(self.intervals[row].tolist()),
            expected_losses=None if losses is None else self._by_class(losses[row]),
        )

    def _by_class(self, amounts: Floats) -> dict[Label, float]:
        return dict(zip(self.classes, amounts.tolist(), strict=False))

    def _named(self, fetched: list[int]) -> list[str]:
        return [self.features[at] for at in fetched if at != STOP]

    def _flags(self, row: int) -> dict[str, str]:
        empty = self.empty[row]
        flagged = ((at, *self.column_flags[at]) for at in np.flatnonzero(self.odd[row] | empty))
        return {name: EMPTY if empty[at] else flag for at, name, flag in flagged}
