"""What a policy file records about how its policy was made and how it did on validation rows."""

import numpy as np
from pydantic import ConfigDict

from cwcf_ray.arrays import Floats, Ints
from cwcf_ray.data.dataset import Dataset
from cwcf_ray.data.schema import Column
from cwcf_ray.policy.agent import Agent
from cwcf_ray.policy.rollout import Outcomes, play
from cwcf_ray.settings.base import Frozen

_DECILES = np.linspace(0.1, 0.9, 9)


class ColumnProfile(Frozen):
    """What a column's values looked like, so that odd values and drift can be noticed."""

    # The extremes of a numeric column in the training rows.
    low: float | None = None
    high: float | None = None
    # The validation rows in each bin: up to each edge, above the last, and missing.
    edges: tuple[float, ...] = ()
    counts: tuple[int, ...] = ()


class Validation(Frozen):
    rows: int
    accuracy: float
    error: float
    cost: float
    # The standard deviation of one row's cost.
    cost_deviation: float


class Facts(Frozen):
    # A fact added later doesn't change a decision, so it needs no new format version.
    model_config = ConfigDict(extra="ignore")

    method: str
    lam: float | None = None
    mean_budget: float | None = None
    seed: int | None = None
    validation: Validation | None = None
    profiles: tuple[ColumnProfile, ...] = ()


def measure_facts(
    agent: Agent,
    data: Dataset,
    method: str,
    *,
    lam: float | None = None,
    mean_budget: float | None = None,
    seed: int | None = None,
    outcomes: Outcomes | None = None,
) -> Facts:
    """The facts of `agent`. Pass its `outcomes` on the validation rows if they are at hand."""
    rows = data.validation
    outcomes = outcomes or play(agent, rows.values)
    validation = Validation(
        rows=len(rows),
        accuracy=float(np.mean(outcomes.predictions == rows.labels)),
        error=float(agent.terms.losses(rows, outcomes.predictions).mean()),
        cost=float(outcomes.costs.mean()),
        cost_deviation=float(outcomes.costs.std()),
    )
    return Facts(
        method=method,
        lam=lam,
        mean_budget=mean_budget,
        seed=seed,
        validation=validation,
        profiles=_profiles(data),
    )


def count_bins(values: Floats, edges: tuple[float, ...]) -> Ints:
    """How many values lie up to each edge, above the last, and are missing."""
    bins = np.where(np.isnan(values), len(edges) + 1, np.searchsorted(edges, values))
    return np.bincount(bins, minlength=len(edges) + 2)


def _profiles(data: Dataset) -> tuple[ColumnProfile, ...]:
    lows, highs = np.fmin.reduce(data.train.values), np.fmax.reduce(data.train.values)
    return tuple(
        _profile(column, data.validation.values[:, index], lows[index], highs[index])
        for index, column in enumerate(data.schema.columns)
    )


def _profile(column: Column, values: Floats, low: float, high: float) -> ColumnProfile:
    present = values[~np.isnan(values)]
    if column.kind == "categorical":
        # The first bin holds unseen categories, whose code is negative.
        edges = np.arange(len(column.categories)) - 0.5
    else:
        edges = np.unique(np.quantile(present, _DECILES, method="lower") if len(present) else [])
    has_range = column.kind == "numeric" and np.isfinite([low, high]).all()
    return ColumnProfile(
        low=float(low) if has_range else None,
        high=float(high) if has_range else None,
        edges=edges.tolist(),
        counts=count_bins(values, edges.tolist()).tolist(),
    )
