"""From LightGBM's text format to the arrays that a `TreeAgent` walks."""

from typing import Any

import lightgbm
import numpy as np
from numpy.typing import NDArray

from cwcf_ray.agents.trees import CATEGORICAL, LEAF, MISSING_GOES_LEFT, Trees
from cwcf_ray.core.arrays import Floats, Ints


class TextTree:
    """One tree's lines. A child c >= 0 is a split, and c < 0 is the leaf ~c."""

    def __init__(self, text: str) -> None:
        self._lines = dict(line.split("=", 1) for line in text.splitlines() if "=" in line)
        self.columns = self.array("split_feature")
        self.children = np.column_stack([self.array("left_child"), self.array("right_child")])
        self.leaf_values = self.array("leaf_value", np.float64)

    def array(self, name: str, kind: type = np.int64) -> NDArray[Any]:
        return np.array(self._lines.get(name, "").split(), kind)


def read_trees(booster: lightgbm.Booster) -> list[TextTree]:
    body = booster.model_to_string().partition("end of trees")[0]
    return [TextTree(text) for text in body.split("\nTree=")[1:]]


def export_trees(booster: lightgbm.Booster, columns: Ints) -> Trees:
    """`columns` gives the table's column for each of the booster's."""
    parts: dict[str, list[NDArray[Any]]] = {n: [] for n in ("columns", "numbers", "lefts", "flags")}
    roots, set_starts, set_words = [], [0], list[int]()
    size = 0
    for tree in read_trees(booster):
        # The root comes first, and split i's children take places 2i + 1 and 2i + 2.
        nodes = np.append(0 if len(tree.columns) else ~0, tree.children)
        splits = nodes >= 0
        split = nodes[splits]
        decisions = tree.array("decision_type")[split]
        categorical = decisions & 1 == 1
        thresholds = tree.array("threshold", np.float64)[split]
        thresholds[categorical] += len(set_starts) - 1
        set_starts += (tree.array("cat_boundaries")[1:] + len(set_words)).tolist()
        set_words += tree.array("cat_threshold").tolist()
        # Bits 2 and 3 say whether the split saw a gap. If not, LightGBM reads one as zero.
        gap_left = np.where(decisions >> 2 == 0, thresholds >= 0, decisions & 2 != 0)

        own: dict[str, NDArray[Any]] = {
            "columns": np.full(len(nodes), LEAF, np.int32),
            "numbers": np.zeros(len(nodes), np.float32),
            "lefts": np.zeros(len(nodes), np.int32),
            "flags": np.zeros(len(nodes), np.uint8),
        }
        own["columns"][splits] = columns[tree.columns[split]]
        own["numbers"][splits] = _round_down(thresholds)
        own["numbers"][~splits] = tree.leaf_values[~nodes[~splits]]
        own["lefts"][splits] = size + 2 * split + 1
        own["flags"][splits] = np.where(categorical, CATEGORICAL, gap_left * MISSING_GOES_LEFT)
        for name, array in own.items():
            parts[name].append(array)
        roots.append(size)
        size += len(nodes)
    return Trees(
        roots=np.array(roots, np.int64),
        set_starts=np.array(set_starts, np.int64),
        set_words=np.array(set_words, np.uint32),
        **{name: np.concatenate(arrays) for name, arrays in parts.items()},
    )


def _round_down(thresholds: Floats) -> Floats:
    """For a float32 x, `x <= t` exactly when x is at most t rounded down to float32."""
    limit = np.finfo(np.float32).max
    nearest = np.clip(thresholds, -limit, limit).astype(np.float32)
    above = nearest > thresholds
    nearest[above] = np.nextafter(nearest[above], np.float32(-np.inf))
    return nearest
