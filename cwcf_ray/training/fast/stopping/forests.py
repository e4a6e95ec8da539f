"""Grow a forest on what the planner buys, for a task whose models are forests. No torch."""

from dataclasses import replace

import numpy as np

from cwcf_ray.agents.predictors.forest import ForestBlend
from cwcf_ray.core.arrays import Bools, Ints
from cwcf_ray.data.prepare.thinning import thin
from cwcf_ray.training.fast.stopping.curve import HeldOut

_TREES, _MOST_ROWS = 300, 5000


def grow_forest(
    learned: HeldOut, folds: Ints, members: int, seed: int, masks: Bools
) -> ForestBlend:
    """Each tree learns from all of its member's rows, and reads one of the `masks` of features."""
    models, random = learned.agent.spec.task.models, np.random.default_rng(seed)
    assert models.forests
    rows, at = thin(learned.rows, _MOST_ROWS, seed)
    rows = replace(rows, values=learned.encoded[at], labels=models.encode(rows.labels))
    owners, masks = np.arange(members).repeat(_TREES // members), masks[masks.any(axis=1)]
    reads = random.choice(masks, len(owners))[:, learned.agent.encoding.feature_of_channel]
    forest = models.forests.grow(rows, reads, seed, folds[at] != owners[:, None])
    return ForestBlend(forest, members, models.forests.deciding)
