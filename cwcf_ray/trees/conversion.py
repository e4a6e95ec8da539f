"""`Trees` from LightGBM's, from scikit-learn's, and from nodes in any order."""

import re
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from cwcf_ray.core.arrays import Bools, Floats, Ints
from cwcf_ray.trees.trees import CATEGORICAL, LARGEST, LEAF, MISSING_GOES_LEFT, Trees


class Converted(NamedTuple):
    trees: Trees
    # Where each of their nodes was among those given.
    origins: Ints


def from_nodes(
    roots: Ints,
    children: Ints,
    columns: Ints,
    numbers: Floats,
    missing_goes_left: Bools,
    sets: Mapping[int, Sequence[int]] | None = None,
) -> Converted:
    """`children` is nodes x 2, left and right. `sets` has the categories that go left, by node.

    Nodes that can't be reached are left out.
    """
    flags, numbers = (missing_goes_left * MISSING_GOES_LEFT).astype(np.uint8), numbers.copy()
    words = []
    for place, (node, codes) in enumerate((sets or {}).items()):
        flags[node], numbers[node] = flags[node] | CATEGORICAL, place
        bits = np.isin(np.arange(32 * (1 + max(codes) // 32)), codes)
        words.append(np.packbits(bits, bitorder="little").view("<u4"))
    starts, joined = np.cumsum([0, *map(len, words)]), np.concatenate([np.zeros(0, "<u4"), *words])
    return _arrange(roots, children, columns, numbers, flags, starts, joined)


def from_sklearn(models: Sequence[Any], depths: Sequence[int] | None = None) -> Converted:
    """From fitted decision trees, cut to any `depths`. A leaf's score is its first value."""
    grown = [model.tree_ for model in models]

    def joined(name: str) -> NDArray[Any]:
        return np.concatenate([getattr(tree, name) for tree in grown])

    sizes = np.array([tree.node_count for tree in grown])
    children = np.column_stack([joined("children_left"), joined("children_right")])
    is_leaf, roots = children[:, 0] < 0, _starts(sizes)
    if depths is not None:
        levels = np.concatenate([tree.compute_node_depths() for tree in grown])
        is_leaf |= levels > np.repeat(depths, sizes)
    scores = np.concatenate([tree.value[:, 0, 0] for tree in grown])
    return from_nodes(
        roots,
        children + roots.repeat(sizes)[:, None],
        np.where(is_leaf, LEAF, joined("feature")),
        np.where(is_leaf, scores, joined("threshold").clip(max=LARGEST)),
        joined("missing_go_to_left") > 0,
    )


def from_lightgbm(text: str) -> Converted:
    """From a model's text, for float32 values. It lists all the splits, then all the leaves."""

    def joined(name: str, kind: type = np.int64) -> NDArray[Any]:
        return np.array(" ".join(re.findall(f"\n{name}=(.*)", text)).split(), kind)

    leaves, decisions = joined("num_leaves"), joined("decision_type")
    first_splits, first_leaves = _starts(leaves - 1), len(decisions) + _starts(leaves)
    tree = np.repeat(np.arange(len(leaves)), leaves - 1)
    # A child c >= 0 is a split, and c < 0 is the leaf ~c.
    children = np.stack([joined("left_child"), joined("right_child")])
    children = np.where(children < 0, first_leaves[tree] + ~children, first_splits[tree] + children)
    has_set, thresholds = decisions & 1 == 1, joined("threshold", np.float64)
    thresholds[has_set] += _starts(joined("num_cat"))[tree[has_set]]
    # Bits 2 and 3 say whether the split saw a gap. If not, LightGBM reads one as zero.
    gap_left = np.where(decisions >> 2 == 0, thresholds >= 0, decisions & 2 != 0)
    flags = np.where(has_set, CATEGORICAL, gap_left * MISSING_GOES_LEFT).astype(np.uint8)
    # Each tree's boundaries rise from zero, so the step from one tree to the next is negative.
    set_sizes = np.diff(joined("cat_boundaries"))
    return _arrange(
        np.where(leaves > 1, first_splits, first_leaves),
        children.T,
        np.append(joined("split_feature"), np.full(leaves.sum(), LEAF)),
        np.append(_round_down(thresholds), joined("leaf_value", np.float64)),
        np.pad(flags, (0, leaves.sum())),
        np.append(0, set_sizes[set_sizes > 0].cumsum()),
        joined("cat_threshold", np.uint32),
    )


def _arrange(
    roots: Ints, children: Ints, columns: Ints, numbers: Floats, flags: Ints, *sets: Ints
) -> Converted:
    """Tree by tree, and within each level by level, which puts siblings side by side."""
    levels, trees = [roots], [np.arange(len(roots))]
    while (splits := columns[levels[-1]] != LEAF).any():
        levels.append(children[levels[-1][splits]].ravel())
        trees.append(trees[-1][splits].repeat(2))
        if sum(map(len, levels)) > len(columns):
            raise ValueError("The trees' nodes are out of order.")
    origins = np.concatenate(levels)[np.argsort(np.concatenate(trees), kind="stable")]
    places, lefts = np.zeros(len(columns), np.int64), np.zeros(len(origins), np.int32)
    places[origins], columns = np.arange(len(origins)), columns[origins].astype(np.int32)
    lefts[columns != LEAF] = places[children[origins[columns != LEAF], 0]]
    arranged = Trees(places[roots], columns, numbers[origins], lefts, flags[origins], *sets)
    return Converted(arranged, origins)


def _starts(sizes: Ints) -> Ints:
    starts: Ints = sizes.cumsum() - sizes
    return starts


def _round_down(thresholds: Floats) -> Floats:
    """For a float32 x, `x <= t` exactly when x is at most t rounded down to float32."""
    nearest = np.clip(thresholds, -LARGEST, LARGEST).astype(np.float32)
    above = nearest > thresholds
    nearest[above] = np.nextafter(nearest[above], np.float32(-np.inf))
    return nearest
