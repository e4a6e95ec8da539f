"""What a policy concluded, for one case or for many rows."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any, overload

import numpy as np
from numpy.typing import NDArray

from cwcf_ray.agents.rollout import Outcomes
from cwcf_ray.core.arrays import Bools, Floats, Ints
from cwcf_ray.data.cells.values import far_out
from cwcf_ray.data.schema import UNSEEN, Column, Label
from cwcf_ray.problem.episodes import STOP
from cwcf_ray.problem.problem import ProblemSpec

_FLAGS = {"categorical": "unseen category", "numeric": "far out of range"}


@dataclass(frozen=True)
class Decision:
    label: Label
    probabilities: dict[Label, float]
    # What was fetched, in order. Free features come first, at no cost.
    bought: list[str]
    cost: float
    # Column -> what is odd about the value that the policy saw there.
    flags: dict[str, str]
    # Whether a person should decide. The label is then only the best guess.
    referred: bool = False
    # The rounds of purchases, and what they take if the prices have latencies.
    rounds: int = field(default=0, compare=False)
    latency: float | None = field(default=None, compare=False)
    # In regression, the label is the number, there are no probabilities, and this is its interval.
    interval: tuple[float, float] | None = None


def is_odd(column: Column, values: Any) -> Any:
    """Whether converted values are unlike any that training saw."""
    return values == UNSEEN if column.kind == "categorical" else far_out(column, values)


def flags_of(odd_columns: Iterable[Column]) -> dict[str, str]:
    return {column.name: _FLAGS[column.kind] for column in odd_columns}


class Decisions(Sequence[Decision]):
    """A decision for each row, also as arrays. The columns of `probabilities` follow `classes`."""

    def __init__(
        self,
        spec: ProblemSpec,
        outcomes: Outcomes,
        values: Floats,
        known: Bools,
        fetched_free: Bools,
    ) -> None:
        """`known` and `fetched_free` are rows x features, and `values` is rows x columns."""
        self.classes = spec.schema.classes
        self.labels: NDArray[Any] = outcomes.predictions
        self.probabilities = outcomes.probabilities[:, : len(self.classes)]
        if self.classes:
            one_type = len(set(map(type, self.classes))) == 1
            self.labels = np.array(self.classes, None if one_type else object)[self.labels]
        self.costs = outcomes.costs
        self.spec, self.outcomes, self._fetched_free = spec, outcomes, fetched_free
        self.known = known
        self._odd = known[:, spec.prices.feature_of_column]
        for position in np.flatnonzero(self._odd.any(axis=0)):
            self._odd[:, position] &= is_odd(spec.schema.columns[position], values[:, position])

    @property
    def intervals(self) -> Floats | None:
        """In regression: each row's low end and high end."""
        return self.spec.task.intervals(self.outcomes.probabilities)

    @property
    def referred(self) -> Bools:
        referred = self.outcomes.referred
        return np.zeros(len(self), bool) if referred is None else referred

    @property
    def rounds(self) -> Ints | None:
        return self.outcomes.rounds

    @property
    def latencies(self) -> Floats | None:
        """What each row's rounds take, if the prices have latencies."""
        return self.outcomes.latencies if self.spec.prices.has_latencies else None

    @property
    def bought(self) -> list[list[str]]:
        """Each row's purchases, in order."""
        return self._bought(slice(None))

    @property
    def flags(self) -> list[dict[str, str]]:
        flagged = self._odd.sum(axis=1).tolist()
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
        row = range(len(self))[index]
        return Decision(
            **self.spec.task.told(self.outcomes.predictions[row], self.outcomes.probabilities[row]),
            bought=self._bought(slice(row, row + 1))[0],
            cost=float(self.costs[row]),
            flags=self._flags(row),
            referred=self.outcomes.referred is not None and bool(self.referred[row]),
            rounds=0 if self.rounds is None else int(self.rounds[row]),
            latency=None if self.latencies is None else float(self.latencies[row]),
        )

    def _bought(self, rows: slice) -> list[list[str]]:
        prices = self.spec.prices
        free = np.flatnonzero(prices.free)
        first = np.where(self._fetched_free[rows][:, free], free, STOP)
        orders = np.hstack([first, self.outcomes.purchases[rows]]).tolist()
        return [[prices.names[f] for f in order if f != STOP] for order in orders]

    def _flags(self, row: int) -> dict[str, str]:
        return flags_of(self.spec.schema.columns[c] for c in np.flatnonzero(self._odd[row]))
