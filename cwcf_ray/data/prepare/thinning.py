"""Fewer rows that stand for a large table."""

import numpy as np

from cwcf_ray.core.arrays import Ints
from cwcf_ray.data.dataset import Rows, strata


def thin(rows: Rows, most: int, seed: int) -> tuple[Rows, Ints | slice]:
    """At most about `most` rows, and where they were.

    Only common classes lose any, and their weights make up for it.
    """
    if len(rows) <= most:
        return rows, slice(None)
    labels = strata(rows.labels)
    counts = np.bincount(labels)
    ranked = np.sort(counts)
    # The largest quota for a class with which the total fits.
    quota = np.max((most - np.cumsum(ranked) + ranked) / np.arange(len(ranked), 0, -1))
    chances = np.minimum(1, quota / np.maximum(counts, 1))[labels]
    positions = np.flatnonzero(np.random.default_rng(seed).random(len(rows)) < chances)
    kept = rows.take(positions)
    weights = kept.weighted(1 / chances[positions])
    return Rows(kept.values, kept.labels, weights / weights.mean(), kept.groups), positions
