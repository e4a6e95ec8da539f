"""Rows that an agent can't tell apart, so that one of them can be asked for all.

All rows start alike, and stay so for as long as their purchases bring the same values.
"""

import itertools

import numpy as np

from cwcf_ray.agents.predictors.encoding import Encoding
from cwcf_ray.core.arrays import Floats, Ints
from cwcf_ray.problem.states import States


def first_alike(encoding: Encoding, encoded: Floats, states: States) -> Ints:
    """For each row, the first in the same state with the same known values. It may be itself."""
    channels = np.flatnonzero(states.known.any(axis=0).take(encoding.feature_of_channel))
    known = states.known[:, encoding.feature_of_channel[channels]]
    parts = [np.where(known, encoded[:, channels], 0), *states.visible()]
    # Where all rows agree, there is nothing to compare.
    varied = [np.ascontiguousarray(p).view(np.uint8) for p in parts if (p != p[:1]).any()]
    if not varied:
        return np.zeros(len(states), np.int64)
    whole = np.hstack([part.reshape(len(states), -1) for part in varied])
    keys, firsts = whole.view(f"V{whole.shape[1]}").ravel().tolist(), dict[bytes, int]()
    return np.fromiter(map(firsts.setdefault, keys, itertools.count()), np.int64, len(keys))
