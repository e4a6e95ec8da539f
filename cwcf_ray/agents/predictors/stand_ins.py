"""Trees must be given every value that they read. For one that can't be had, they try several."""

from collections.abc import Callable
from functools import singledispatch

import numpy as np

from cwcf_ray.core.arrays import Bools, Floats
from cwcf_ray.tasks.task import Task
from cwcf_ray.trees.stand_ins import WEIGHTS

# Cells that are filled at once.
_BLOCK = 1 << 22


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
