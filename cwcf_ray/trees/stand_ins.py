"""The values that trees try in the place of one that can't be had."""

import numpy as np

from cwcf_ray.core.arrays import Floats

# The share of a column's values that each stand-in speaks for, from the least value up. The ends
# are fine, as a rare class often lies there. Stored policies depend on these.
WEIGHTS = np.array([0.005, 0.015, 0.04, *[0.88 / 6] * 6, 0.04, 0.015, 0.005])


def stand_in_ranks(columns: int) -> Floats:
    """Stand-ins x columns: the quantile that each takes.

    Each column shuffles those of equal weight, so that columns don't all rise together.
    """
    ranks = np.repeat((WEIGHTS.cumsum() - WEIGHTS / 2)[:, None], columns, axis=1)
    random = np.random.default_rng(0)
    for weight in np.unique(WEIGHTS):
        alike = weight == WEIGHTS
        ranks[alike] = random.permuted(ranks[alike], axis=0)
    return ranks


def choose_stand_ins(values: Floats) -> Floats:
    """From training rows. Missing values get their share too."""
    places = (stand_in_ranks(values.shape[1]) * len(values)).astype(np.int64)
    return np.take_along_axis(np.sort(values, axis=0), places, axis=0)
