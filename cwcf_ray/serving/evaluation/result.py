"""What scoring a policy on a file or a log finds."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple, TypeAlias

import numpy as np

from cwcf_ray.agents.rollout import Outcomes
from cwcf_ray.core.arrays import Floats, Ints
from cwcf_ray.data.dataset import Rows
from cwcf_ray.intervals import Estimate, amount_interval, mean_interval
from cwcf_ray.problem.problem import ProblemSpec
from cwcf_ray.results.analysis.subgroups import Subgroup
from cwcf_ray.results.metrics.scores import Scores
from cwcf_ray.serving.evaluation.amounts import Amounts

# An amount for each row, such as its loss.
Measure: TypeAlias = Callable[[Outcomes], Floats]


class Basis(NamedTuple):
    """What an estimate rests on."""

    # Feature -> the share of rows that order it, and for which it had to be drawn.
    unrecorded: dict[str, float]
    # The file's labelled rows, if the estimate is from a sample of them.
    sampled_from: int | None


class Exploration(NamedTuple):
    """Of a log's rows that were scored."""

    explored: int
    # Their mean chance of that, and what it cost a case.
    chance: float
    cost: float


class Scored(NamedTuple):
    """The rows that were scored, to measure the policy on them again."""

    spec: ProblemSpec
    rows: Rows
    # Their positions among the labelled rows.
    at: Ints
    # What a loss of 1 costs, if mistakes and prices share a unit.
    unit: float | None
    amounts: Callable[[Measure], Amounts]
    # Whether the rows came with prices of their own.
    has_own_prices: bool = False


@dataclass(frozen=True)
class Evaluation:
    rows: int
    scores: Scores
    # Feature -> the share of rows that bought it.
    bought: dict[str, float]
    warnings: list[str]
    # With gaps found only on ordering, if any priced value is unavailable.
    on_ordering: Scores | None
    subgroups: Sequence[Subgroup]
    # None if the scores are exact.
    estimate: Basis | None
    weight_column: str | None
    # The rows that were left out.
    unlabelled: int
    weightless: int
    scored: Scored
    # Only of a log.
    exploration: Exploration | None = None

    @property
    def groups(self) -> int | None:
        """How many the rows make, unless each is a case of its own."""
        groups = self.scored.rows.groups
        return None if groups is None else len(np.unique(groups))

    def total(self) -> Estimate | None:
        """What a row's mistakes and purchases cost together."""
        spec, rows, _, unit, amounts, _ = self.scored
        if unit is None:
            return None
        interval = mean_interval if spec.task.has_gains else amount_interval
        totals = amounts(lambda own: unit * own.losses(spec, rows) + own.costs)
        found = totals.estimate(lambda draw: interval(draw, rows.groups, rows.weights))
        error, cost = self.scores.error, self.scores.cost.value
        found = moved(found, unit * error.value + cost)
        # With few mistakes or none, the rows' own spread says too little of those to come.
        high = max(found.high, unit * error.high + cost)
        total = Estimate(value=found.value, low=found.low, high=high)
        return total if spec.task.has_gains else total.clipped()


def moved(estimate: Estimate, value: float) -> Estimate:
    shift = value - estimate.value
    return Estimate(value=value, low=estimate.low + shift, high=estimate.high + shift)


def by_name(spec: ProblemSpec, shares: Floats) -> dict[str, float]:
    return {name: float(n) for name, n in zip(spec.prices.names, shares, strict=True) if n > 0}
