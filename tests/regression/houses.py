"""A table whose best policy is known: a cheap feature prices a flat, and only a dear one a farm."""

import numpy as np
import pandas as pd

COSTS = {"kind": 0, "cheap": 1, "dear": 10, "noise": 5}
QUICK = {"updates": 400, "width": 32}
TINY = {"updates": 4, "width": 16, "warm_start": False}


def houses(count, seed=0):
    """With all features, a flat's price has a deviation of 2, and a farm's one of 8."""
    random = np.random.default_rng(seed)
    is_flat = random.random(count) < 0.5
    cheap, dear, noise, luck = random.normal(size=(4, count))
    price = 200 + np.where(is_flat, 20 * cheap + 2 * luck, 30 * dear + 8 * luck)
    kind = np.where(is_flat, "flat", "farm")
    return pd.DataFrame({"kind": kind, "cheap": cheap, "dear": dear, "noise": noise}), price


def covered(intervals, labels):
    return ((intervals[:, 0] <= labels) & (labels <= intervals[:, 1])).mean()
