"""From LightGBM's text format to the arrays that a `TreePredictor` walks."""

import re
from typing import Any

import numpy as np
from numpy.typing import NDArray

from cwcf_ray.agents.trees import CATEGORICAL, LEAF, MISSING_GOES_LEFT, Trees
from cwcf_ray.core.arrays import Floats, Ints


def read_field(text: str, name: str, kind: type = np.int64) -> NDArray[Any]:
    """One field of every tree in a model's text, end to end. There may be thousands of trees."""
    return np.array(" ".join(re.findall(f"\n{name}=(.*)", text)).split(), kind)


def export_trees(text: str, columns: Ints) -> Trees:
    """`columns` gives the column of `tree_inputs` for each of the model's."""
    leaves = read_field(text, "num_leaves")
    first_leaves, first_splits = _starts(leaves), _starts(leaves - 1)
    roots = first_leaves + first_splits
    tree = np.repeat(np.arange(len(leaves)), 2 * leaves - 1)
    # In each tree the root comes first, and split i's children take places 2i + 1 and 2i + 2.
    # LightGBM's node c >= 0 is a split, and c < 0 is the leaf ~c.
    children = np.column_stack([read_field(text, f"{side}_child") for side in ("left", "right")])
    nodes = np.insert(children.ravel(), 2 * first_splits, np.where(leaves > 1, 0, ~0))
    splits = nodes >= 0
    split = first_splits[tree[splits]] + nodes[splits]
    leaf = first_leaves[tree[~splits]] + ~nodes[~splits]

    decisions = read_field(text, "decision_type")[split]
    categorical = decisions & 1 == 1
    thresholds = read_field(text, "threshold", np.float64)[split]
    thresholds[categorical] += _starts(read_field(text, "num_cat"))[tree[splits][categorical]]
    # Bits 2 and 3 say whether the split saw a gap. If not, LightGBM reads one as zero.
    gap_left = np.where(decisions >> 2 == 0, thresholds >= 0, decisions & 2 != 0)
    # Each tree's boundaries rise from zero, so the step from one tree to the next is negative.
    set_sizes = np.diff(read_field(text, "cat_boundaries"))

    read, numbers = np.full(len(nodes), LEAF, np.int32), np.zeros(len(nodes), np.float32)
    lefts, flags = np.zeros(len(nodes), np.int32), np.zeros(len(nodes), np.uint8)
    read[splits] = columns[read_field(text, "split_feature")[split]]
    numbers[splits] = _round_down(thresholds)
    numbers[~splits] = read_field(text, "leaf_value", np.float64)[leaf]
    lefts[splits] = roots[tree[splits]] + 2 * nodes[splits] + 1
    flags[splits] = np.where(categorical, CATEGORICAL, gap_left * MISSING_GOES_LEFT)
    set_starts = np.append(0, set_sizes[set_sizes > 0].cumsum())
    set_words = read_field(text, "cat_threshold", np.uint32)
    return Trees(roots, read, numbers, lefts, flags, set_starts, set_words)


def _starts(sizes: Ints) -> Ints:
    starts: Ints = sizes.cumsum() - sizes
    return starts


def _round_down(thresholds: Floats) -> Floats:
    """For a float32 x, `x <= t` exactly when x is at most t rounded down to float32."""
    limit = np.finfo(np.float32).max
    nearest = np.clip(thresholds, -limit, limit).astype(np.float32)
    above = nearest > thresholds
    nearest[above] = np.nextafter(nearest[above], np.float32(-np.inf))
    return nearest
