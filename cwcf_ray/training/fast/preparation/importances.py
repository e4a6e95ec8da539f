"""Boosted trees on the training rows: which features matter, and where their thresholds lie."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from cwcf_ray.core.arrays import Floats
from cwcf_ray.core.lightgbm import lightgbm, quick_parameters
from cwcf_ray.data.dataset import Rows
from cwcf_ray.problem.problem import ProblemSpec

# By a column's position: the gain at each threshold.
Thresholds = dict[int, dict[float, float]]

# Rows x columns x trees in a round; this bounds the time to a few seconds.
_MOST_WORK = 20_000_000


def grow_trees(
    spec: ProblemSpec, rows: Rows, categorical: list[int], seed: int
) -> lightgbm.Booster:
    classes = spec.task.outputs
    weights = rows.weighted(spec.task.sampling_weights(rows))
    settings = quick_parameters(spec.task.models.objective, len(rows), seed)
    rows = replace(rows, labels=spec.task.models.encode(rows.labels))
    settings |= {"num_leaves": int(np.clip(kish(weights) // 200, 8, 127))}
    most = max(2000, _MOST_WORK // (rows.values.shape[1] * classes))
    if len(rows) > most:
        # Drawing by weight keeps a rare class that matters.
        drawn = np.random.default_rng(seed).choice(len(rows), most, p=weights / weights.sum())
        rows, weights = rows.take(drawn), np.ones(most)
    table = lightgbm.Dataset(
        rows.values, rows.labels, weight=weights / weights.mean(), categorical_feature=categorical
    )
    return lightgbm.train(settings, table, 25)


def kish(weights: Floats) -> float:
    """The effective number of rows. Where a rare class has half the say, they are few."""
    return float(weights.sum() ** 2 / np.square(weights).sum())


def thresholds_of(trees: lightgbm.Booster) -> Thresholds:
    gains: Thresholds = defaultdict(lambda: defaultdict(float))
    for tree in trees.dump_model()["tree_info"]:
        for split in _numeric_splits(tree["tree_structure"]):
            gains[split["split_feature"]][split["threshold"]] += split["split_gain"]
    return {column: dict(gain_at) for column, gain_at in gains.items()}


def _numeric_splits(node: dict[str, Any]) -> Iterator[dict[str, Any]]:
    if "split_feature" in node:
        if node["decision_type"] == "<=":
            yield node
        yield from _numeric_splits(node["left_child"])
        yield from _numeric_splits(node["right_child"])
