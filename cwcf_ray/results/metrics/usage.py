"""What a policy buys: how often, and in what order."""

import numpy as np

from cwcf_ray.agents.rollout import Outcomes
from cwcf_ray.core.arrays import Bools, Floats
from cwcf_ray.problem.episodes import STOP
from cwcf_ray.problem.problem import ProblemSpec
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
    made, size = outcomes.purchases != STOP, len(spec.prices)
    # For each of the outcomes, its row.
    own, blank = np.arange(len(made)) % max(1, len(values)), all_missing(spec, values)
    states = spec.start(values, charges=charges).take(own)
    states.hard_budget = None
    counts, positions, missing, spent = np.zeros((4, size))
    # One step at a time, as a discount or an expected charge depends on the earlier purchases.
    for step, purchases in enumerate(outcomes.purchases.T):
        rows = np.flatnonzero(purchases != STOP)
        features, states.spent = purchases[rows], np.zeros(len(made))
        states.buy(rows, features)
        bought = np.bincount(features, minlength=size)
        counts += bought
        positions += (step + 1) * bought
        missing += np.bincount(features, blank[own[rows], features], size)
        spent += np.bincount(features, states.spent[rows], size)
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
        missing_share=float(missing.sum() / max(1, counts.sum())),
    )


def all_missing(spec: ProblemSpec, values: Floats) -> Bools:
    return spec.blank(values, np.full(len(spec.prices), np.isnan(values).any()))
