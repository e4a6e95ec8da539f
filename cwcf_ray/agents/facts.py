"""What a policy file records about how its policy was made and how it did on validation rows."""

from collections.abc import Sequence

import numpy as np
from pydantic import ConfigDict

from cwcf_ray.agents.operating_point import OperatingPoint
from cwcf_ray.agents.rollout import Outcomes
from cwcf_ray.core.arrays import Bools, Floats, Ints
from cwcf_ray.data.dataset import Roles
from cwcf_ray.data.schema import Column
from cwcf_ray.problem.episodes import STOP
from cwcf_ray.problem.problem import Problem
from cwcf_ray.settings.base import Frozen

# The least value is an edge too, or a flag that is nearly always 1 would have a single bin.
_DECILES = np.linspace(0, 0.9, 10)


class ColumnProfile(Frozen):
    """What a column's values looked like, so that drift can be noticed."""

    # The validation rows in each bin: up to each edge, above the last, and missing.
    edges: tuple[float, ...] = ()
    counts: tuple[int, ...] = ()
    # How many of their values nobody had ordered, and were drawn.
    drawn: int = 0


class Validation(Frozen):
    rows: int
    accuracy: float
    error: float
    cost: float
    # The standard deviation of one row's cost.
    cost_deviation: float


class Facts(Frozen):
    # A fact added later changes no decision on the usual terms,
    # so it needs no new format version.
    model_config = ConfigDict(extra="ignore")

    method: str
    lam: float | None = None
    mean_budget: float | None = None
    # Of a rival that was not made for a λ: the one at which it does best among its like.
    implied_lam: float | None = None
    why_unspent: str = ""
    seed: int | None = None
    validation: Validation | None = None
    profiles: tuple[ColumnProfile, ...] = ()
    # Likewise among the rows that buy each column, which is all that a policy's own records show.
    bought_profiles: tuple[ColumnProfile, ...] = ()
    # The training rows' mean weight, which the policy's losses count as 1.
    weight_unit: float | None = None
    roles: Roles | None = None


def measure_facts(
    point: OperatingPoint,
    problem: Problem,
    method: str,
    seed: int,
    outcomes: Outcomes | None = None,
    profiler: "Profiler | None" = None,
) -> Facts:
    """Pass the point's `outcomes` on the validation rows, and their `profiler`, if at hand."""
    rows, task = problem.data.validation, problem.spec.task
    outcomes = outcomes or point.validate(rows.values).charged(problem.spec, rows)
    validation = Validation(
        rows=len(rows),
        accuracy=task.accuracy(rows, outcomes.predictions),
        error=float(outcomes.losses(problem.spec, rows).mean()),
        cost=float(outcomes.costs.mean()),
        cost_deviation=float(outcomes.costs.std()),
    )
    profiler = profiler or Profiler(problem)
    return Facts(
        method=method,
        lam=point.lam,
        mean_budget=point.mean_budget,
        why_unspent=point.why_unspent,
        seed=seed,
        validation=validation,
        profiles=profiler.profiles,
        bought_profiles=profiler.of_buyers(outcomes),
        weight_unit=problem.data.weight_unit,
        roles=problem.data.roles,
    )


class Profiler:
    """Of a problem's validation rows. A trial's policies share most of the work."""

    def __init__(self, problem: Problem) -> None:
        self._spec, self._rows = problem.spec, problem.data.validation
        self.profiles = tuple(self._of(at, slice(None)) for at in range(self._rows.values.shape[1]))

    def of_buyers(self, outcomes: Outcomes) -> tuple[ColumnProfile, ...]:
        prices, count = self._spec.prices, len(self._rows)
        bought = outcomes.with_purchases(np.zeros((count, len(prices)), bool))
        counts = np.bincount(outcomes.purchases[outcomes.purchases != STOP], minlength=len(prices))
        profiles = [ColumnProfile()] * len(self.profiles)
        for at, feature in enumerate(prices.feature_of_column):
            if counts[feature] == count:
                profiles[at] = self.profiles[at]
            elif counts[feature]:
                profiles[at] = self._of(at, bought[:, feature])
        return tuple(profiles)

    def _of(self, at: int, own: Bools | slice) -> ColumnProfile:
        column, values = self._spec.schema.columns[at], self._rows.values[own, at].copy()
        drawn = 0 if self._rows.unrecorded is None else self._rows.unrecorded[own, at].sum()
        return _profile(column, values, int(drawn))


def count_bins(values: Floats, edges: Sequence[float]) -> Ints:
    """How many values lie up to each edge, above the last, and are missing."""
    bins = np.where(np.isnan(values), len(edges) + 1, np.searchsorted(edges, values))
    return np.bincount(bins, minlength=len(edges) + 2)


def _profile(column: Column, values: Floats, drawn: int) -> ColumnProfile:
    present = values[~np.isnan(values)]
    if column.kind == "categorical":
        # The first bin holds unseen categories, whose code is negative.
        edges = (np.arange(len(column.categories)) - 0.5).tolist()
    elif len(present):
        edges = np.unique(np.quantile(present, _DECILES, method="lower")).tolist()
    else:
        edges = []
    return ColumnProfile(edges=edges, counts=count_bins(values, edges).tolist(), drawn=drawn)
