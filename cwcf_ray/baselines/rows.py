"""The rows and weights that the supervised baselines learn from."""

import numpy as np

from cwcf_ray.core.arrays import Floats
from cwcf_ray.data.dataset import Rows
from cwcf_ray.problem.problem import Problem

# Early stopping reads at most this many validation rows after each round.
WATCHED_ROWS = 20_000


def thin(rows: Rows, most: int, seed: int) -> Rows:
    """At most about `most` rows. Only common classes lose any, and their weights make up for it."""
    if len(rows) <= most:
        return rows
    counts = np.bincount(rows.labels)
    ranked = np.sort(counts)
    # The largest quota for a class with which the total fits.
    quota = np.max((most - np.cumsum(ranked) + ranked) / np.arange(len(ranked), 0, -1))
    kept_share = np.minimum(1, quota / np.maximum(counts, 1))
    draws = np.random.default_rng(seed).random(len(rows))
    kept = rows.take(np.flatnonzero(draws < kept_share[rows.labels]))
    weights = row_weights(kept, 1 / kept_share)
    return Rows(kept.values, kept.labels, weights, kept.groups)


def class_weights(problem: Problem) -> Floats:
    """What a mistake on each class costs on average, with a floor so that none is ignored."""
    costs = problem.spec.loss.sum(axis=1)
    weights: Floats = np.maximum(costs / costs.max(), 1e-6)
    return weights


def row_weights(rows: Rows, by_class: Floats) -> Floats:
    """Each row's own weight times its class's, with a mean of 1."""
    weights = by_class[rows.labels] * (1 if rows.weights is None else rows.weights)
    scaled: Floats = weights / weights.mean()
    return scaled
