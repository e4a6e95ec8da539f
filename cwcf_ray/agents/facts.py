"""What a policy file records about how its policy was made and how it did on validation rows."""

from collections.abc import Sequence

import numpy as np
from pydantic import ConfigDict

from cwcf_ray.agents.operating_point import OperatingPoint
from cwcf_ray.agents.rollout import Outcomes
from cwcf_ray.core.arrays import Bools, Floats, Ints
from cwcf_ray.data.dataset import Roles
from cwcf_ray.data.schema import Column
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
) -> Facts:
    """Pass the point's `outcomes` on the validation rows if they are at hand."""
    rows, task = problem.data.validation, problem.spec.task
    outcomes = outcomes or point.validate(rows.values).charged(problem.spec, rows)
    validation = Validation(
        rows=len(rows),
        accuracy=task.accuracy(rows, outcomes.predictions),
        error=float(outcomes.losses(problem.spec, rows).mean()),
        cost=float(outcomes.costs.mean()),
        cost_deviation=float(outcomes.costs.std()),
    )
    prices = problem.spec.prices
    bought = outcomes.with_purchases(np.zeros((len(rows), len(prices)), bool))
    drawn = np.zeros(rows.values.shape, bool) if rows.unrecorded is None else rows.unrecorded
    columns = list(zip(problem.spec.schema.columns, rows.values.T, drawn.T, strict=True))
    buyers = bought.T[prices.feature_of_column]
    return Facts(
        method=method,
        lam=point.lam,
        mean_budget=point.mean_budget,
        why_unspent=point.why_unspent,
        seed=seed,
        validation=validation,
        profiles=tuple(_profile(*each) for each in columns),
        bought_profiles=tuple(
            _profile(column, values[own], marks[own]) if own.any() else ColumnProfile()
            for (column, values, marks), own in zip(columns, buyers, strict=True)
        ),
        weight_unit=problem.data.weight_unit,
        roles=problem.data.roles,
    )


def count_bins(values: Floats, edges: Sequence[float]) -> Ints:
    """How many values lie up to each edge, above the last, and are missing."""
    bins = np.where(np.isnan(values), len(edges) + 1, np.searchsorted(edges, values))
    return np.bincount(bins, minlength=len(edges) + 2)


def _profile(column: Column, values: Floats, drawn: Bools) -> ColumnProfile:
    present = values[~np.isnan(values)]
    if column.kind == "categorical":
        # The first bin holds unseen categories, whose code is negative.
        edges = (np.arange(len(column.categories)) - 0.5).tolist()
    elif len(present):
        edges = np.unique(np.quantile(present, _DECILES, method="lower")).tolist()
    else:
        edges = []
    return ColumnProfile(edges=edges, counts=count_bins(values, edges).tolist(), drawn=drawn.sum())
