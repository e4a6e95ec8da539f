"""Trees must be given every value that they read. For one that can't be had, they try several."""

from collections.abc import Callable
from functools import singledispatch

import numpy as np

from cwcf_ray.core.arrays import Bools, Floats
from cwcf_ray.tasks.task import Task

# The share of a column's values that each stand-in speaks for, from the least value up. The ends
# are fine, as a rare class often lies there. Stored policies depend on these.
WEIGHTS = np.array([0.005, 0.015, 0.04, *[0.88 / 6] * 6, 0.04, 0.015, 0.005])
# Cells that are filled at once.
_BLOCK = 1 << 22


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


@singledispatch
def mean_beliefs(
    values: Floats,
    lacking: Bools,
    stand_ins: Floats,
    outputs: Callable[[Floats], Floats],
    task: Task,
) -> Floats:
    """Each row's belief, averaged over the stand-ins for the cells that it is `lacking`."""
    is_short = lacking.any(axis=1)
    if not is_short.any():
        return task.belief(outputs(values))
    beliefs = np.empty((len(values), task.outputs))
    if not is_short.all():
        beliefs[~is_short] = task.belief(outputs(values[~is_short]))
    short, step = np.flatnonzero(is_short), max(1, _BLOCK // stand_ins.size)
    for rows in np.split(short, range(step, len(short), step)):
        copies = np.where(lacking[rows, None], stand_ins, values[rows, None])
        each = task.belief(outputs(copies.reshape(-1, values.shape[1])))
        beliefs[rows] = task.mixed(each.reshape(len(rows), len(WEIGHTS), -1), WEIGHTS)
    return beliefs
