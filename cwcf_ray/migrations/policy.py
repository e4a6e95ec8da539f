"""Policy files before format 4, whose protocols and unweighting had tree formats of their own."""

from typing import Any

import numpy as np

from cwcf_ray.core.arrays import Arrays, Bools, with_prefix
from cwcf_ray.migrations.blanks import upgrade_blanks
from cwcf_ray.trees.conversion import from_nodes
from cwcf_ray.trees.trees import LARGEST, LEAF


def upgrade_policy(body: dict[str, Any], arrays: Arrays) -> tuple[dict[str, Any], Arrays]:
    return upgrade_blanks(body, _upgrade_trees(arrays))


def _upgrade_trees(arrays: Arrays) -> Arrays:
    if "missing_is_yes" in arrays:
        return upgrade_protocol(arrays)
    if "unweighting.children" in arrays:
        others = {name: a for name, a in arrays.items() if not name.startswith("unweighting.")}
        own = upgrade_unweighting(with_prefix("unweighting.", arrays))
        return others | {f"unweighting.{name}": array for name, array in own.items()}
    return arrays


def upgrade_unweighting(old: Arrays) -> Arrays:
    is_leaf = _points_to_itself(old)
    columns = np.where(is_leaf, LEAF, old["channels"])
    numbers = np.where(is_leaf, old["log_weights"], old["thresholds"])
    trees = from_nodes(old["roots"], old["children"], columns, numbers, is_leaf).trees
    return {**trees.arrays(), "scales": old["scales"], "bias": old["bias"]}


def upgrade_protocol(old: Arrays) -> Arrays:
    """Its children were those of no and of yes, and NaN stood for what a question didn't have."""
    named = ~np.isnan(old["categories"])
    has_set = named.sum(axis=1) > 0
    trees, origins = from_nodes(
        np.zeros(1, np.int64),
        np.where(has_set[:, None], old["children"][:, ::-1], old["children"]),
        np.where(_points_to_itself(old), LEAF, old["columns"]),
        np.nan_to_num(old["thresholds"], nan=LARGEST),
        old["missing_is_yes"] == has_set,
        {n: old["categories"][n, named[n]].astype(int) for n in np.flatnonzero(has_set).tolist()},
    )
    return {**trees.arrays(), **{k: old[k][origins] for k in ("rounds", "answers", "beliefs")}}


def _points_to_itself(old: Arrays) -> Bools:
    is_leaf: Bools = old["children"][:, 0] == np.arange(len(old["children"]))
    return is_leaf
