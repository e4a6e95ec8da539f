"""What a fixed order's features are worth, for a row whose prices or stakes are its own.

Trees have no planner to ask. So each feature's worth is the value of its information by the trees'
own beliefs, on rows that are drawn from their stand-ins.
"""

import numpy as np

from cwcf_ray.agents.predictors.predictor import Predictor
from cwcf_ray.core.arrays import Bools, Floats
from cwcf_ray.problem.problem import ProblemSpec
from cwcf_ray.problem.states import States
from cwcf_ray.trees.stand_ins import WEIGHTS

_ROWS = 200
# Validation rows chose the feature at its list price, and they know more than drawn rows do. So it
# is worth at least so many times that.
_LEAST_WORTH = 2
_LEAST_LAMBDA = 1e-9


def information(
    spec: ProblemSpec, predictor: Predictor, read: Bools, asked: Bools, prior: Floats
) -> tuple[Floats, Floats]:
    """For each feature: the expected loss without it, and how much of that it removes.

    The predictor has `read` some features. Any but those `asked` about may remove all the loss.
    """
    task, owners, stand_ins = spec.task, spec.prices.feature_of_column, predictor.typical_values()
    risks, gains = np.full((2, len(read)), task.risks(prior).min())
    if stand_ins is None:
        return risks, gains
    # Each column has the stand-ins in their own shares, and in an order of its own.
    drawn = np.repeat(stand_ins, np.round(WEIGHTS * _ROWS).astype(int), axis=0)
    drawn = np.random.default_rng(0).permuted(drawn, axis=0)
    known = np.tile(read, (len(drawn) * len(WEIGHTS), 1))
    for feature in np.flatnonzero(asked).tolist():
        if np.isnan(stand_ins[:, owners == feature]).all():
            continue
        values = np.where(owners == feature, stand_ins, drawn[:, None]).reshape(len(known), -1)
        each = task.belief(predictor.outputs(values, known))
        left = task.risks(each).min(axis=1).reshape(len(drawn), -1) @ WEIGHTS
        without = task.mixed(each.reshape(len(drawn), len(WEIGHTS), -1), WEIGHTS)
        risks[feature] = task.risks(without).min(axis=1).mean()
        gains[feature] = max(risks[feature] - left.mean(), 0)
    return risks, gains


def most_to_pay(gains: Floats, listed: Floats, stakes: Floats, states: States) -> Floats:
    """For each row: the most that it would pay to remove these losses, given their list prices."""
    assert states.terms is not None and states.terms.lam is not None
    worth = gains * states.prices.largest / max(states.terms.lam, _LEAST_LAMBDA)
    most: Floats = stakes[:, None] * np.maximum(worth, _LEAST_WORTH * listed)
    return most


def pays(gains: Floats, offered: Bools, stakes: Floats, states: States) -> Bools:
    """Rows x features: those `offered` that are worth their price, given the loss each removes."""
    prices, most = states.prices, most_to_pay(gains, states.listed.costs, stakes, states)
    surplus = np.where(states.known, 0, most - states.quoted.costs)
    # A prerequisite that doesn't pay is bought if what waits for it makes up for that.
    before = prices.prerequisites
    lost = np.minimum(surplus, 0)[:, before.required] @ before.earlier.T
    return before.with_earlier(offered & ~states.known & (surplus + lost >= 0))
