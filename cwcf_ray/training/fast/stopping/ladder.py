"""The mean budgets that an estimator keeps a policy for, as it can't know which will be asked."""

import math

import numpy as np

from cwcf_ray.core.arrays import Floats

# The rungs from 1 to 10, and likewise in each other decade. People ask for round budgets.
_ROUND = np.r_[10:21, 22, 24, 25, 26, 28, 30:50:2.5, 50:100:5] / 10
# There is one more on each step in cost of this factor.
_STEP = 1.25
# And none under this share of the least price.
_LEAST = 0.02


def ladder(costs: Floats, least_price: float) -> list[float]:
    """Budgets from 0 to beyond these mean costs, which are those of the policy's stops."""
    costs = np.unique(np.append(costs[costs >= _LEAST * least_price], 0))
    if len(costs) == 1:
        return [0.0]
    low, high = costs.item(1), costs.item(-1)
    decades = range(math.floor(math.log10(low)), math.floor(math.log10(high)) + 1)
    rungs = (float(f"{rung}e{decade}") for decade in decades for rung in _ROUND)
    steps = costs[1:][costs[1:] > _STEP * costs[:-1]].tolist()
    # The two beyond the costs say why a budget there is not spent.
    return sorted({0.0, low / 2, *steps, *(r for r in rungs if low < r < high), 2 * high})
