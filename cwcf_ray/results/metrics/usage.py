"""What a policy buys: how often, and in what order."""

import numpy as np

from cwcf_ray.agents.rollout import Outcomes
from cwcf_ray.core.arrays import Bools, Floats, Ints
from cwcf_ray.problem.episodes import STOP
from cwcf_ray.problem.problem import ProblemSpec
from cwcf_ray.problem.states import States
from cwcf_ray.settings.base import Frozen


class FeatureUse(Frozen):
    # A position in the price list.
    feature: int
    # The share of rows that buy it, and the share of those that get nothing for it.
    share: float
    missing_share: float
    # 1 is the first purchase.
    mean_position: float
    # Over all rows, with any discount. Results before format 6 lack it.
    mean_spend: float | None = None


class Usage(Frozen):
    # Most bought first. Features never bought are left out.
    features: tuple[FeatureUse, ...]
    # How many rows buy 0, 1, 2, ... features.
    histogram: tuple[int, ...]
    # The share of all purchases that came back missing.
    missing_share: float


def measure_usage(
    spec: ProblemSpec, values: Floats, *draws: Outcomes, charges: Floats | None = None
) -> Usage:
    """Of the rows' outcomes, or their mean over several draws of their blanks."""
    outcomes = Outcomes.join(draws)
    made = outcomes.purchases != STOP
    rows, steps = np.nonzero(made)
    features = outcomes.purchases[rows, steps]
    size = len(spec.prices)
    counts = np.bincount(features, minlength=size)
    positions = np.bincount(features, steps + 1, size)
    missing = np.bincount(features, all_missing(spec, values)[rows % len(values), features], size)
    spent = counts * spec.prices.costs
    if spec.prices.grouped.any() or spec.prices.cost_columns:
        start = spec.start(values, charges=charges).take(np.arange(len(made)) % max(1, len(values)))
        spent = np.bincount(features, _paid(start, outcomes.purchases)[rows, steps], size)
    return Usage(
        features=tuple(
            FeatureUse(
                feature=feature,
                share=counts[feature] / len(made),
                missing_share=missing[feature] / counts[feature],
                mean_position=positions[feature] / counts[feature],
                mean_spend=spent[feature] / len(made),
            )
            for feature in np.lexsort((positions, -counts)).tolist()
            if counts[feature]
        ),
        histogram=np.diff(np.bincount(made.sum(axis=1)).cumsum() // len(draws), prepend=0).tolist(),
        missing_share=float(missing.sum() / max(1, len(features))),
    )


def _paid(states: States, purchases: Ints) -> Floats:
    """For each purchase. A discount, or an expected charge, depends on the earlier ones."""
    paid, states.hard_budget = np.zeros(purchases.shape), None
    for step, features in enumerate(purchases.T):
        rows, states.spent = np.flatnonzero(features != STOP), np.zeros(len(paid))
        states.buy(rows, features[rows])
        paid[:, step] = states.spent
    return paid


def all_missing(spec: ProblemSpec, values: Floats) -> Bools:
    return spec.blank(values, np.full(len(spec.prices), np.isnan(values).any()))
