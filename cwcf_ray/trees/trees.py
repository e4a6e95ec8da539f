"""The format of every tree that a policy or a baseline has, and the walk from root to leaf."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, fields
from functools import cached_property, singledispatch
from typing import Self

import numpy as np

from cwcf_ray.core.arrays import Arrays, Bools, Floats, Ints
from cwcf_ray.trees.bitwise import BitwiseTrees

LEAF = ROOT = -1
# Bits of `Trees.flags`.
CATEGORICAL, MISSING_GOES_LEFT = 1, 2
# Every value is at most this, so as a threshold it tells only whether one is missing.
LARGEST = float(np.finfo(np.float32).max)
# Rows times trees walked at once, and the steps after which those at a leaf are set aside.
_BLOCK, _STRIDE = 1 << 15, 4
# Testing every node beats walking for so many rows, in so many trees of so few nodes.
_MANY_ROWS, _MANY_TREES, _FEW_NODES = 64, 16, 512


@dataclass(frozen=True)
class Trees:
    """Every tree's nodes, end to end. A node's right child follows its left one.

    A value goes left if it is at most the node's threshold, or is in its set of categories.
    """

    # Tree t adds to output t modulo the number of outputs.
    roots: Ints
    # The column that a node reads, or LEAF.
    columns: Ints
    # A threshold, a categorical node's position in `set_starts`, or a leaf's score.
    numbers: Floats
    lefts: Ints
    flags: Ints
    # Each set is a run of 32-bit words, a bit for each category.
    set_starts: Ints
    set_words: Ints

    def __post_init__(self) -> None:
        splits = np.flatnonzero(self.is_split)
        lefts = self.lefts[splits]
        # Children lie after their parents, so that every walk ends.
        if (lefts <= splits).any() or (lefts + 1 >= len(self.columns)).any():
            raise ValueError("The trees' nodes are out of order.")
        if (np.bincount(np.concatenate([self.roots, lefts, lefts + 1])) > 1).any():
            raise ValueError("The trees share nodes.")

    def arrays(self) -> Arrays:
        return {field.name: getattr(self, field.name) for field in fields(self)}

    @classmethod
    def from_arrays(cls, arrays: Arrays) -> Self:
        return cls(*(arrays[field.name] for field in fields(cls)))

    @cached_property
    def is_split(self) -> Bools:
        return np.not_equal(self.columns, LEAF)

    @cached_property
    def levels(self) -> list[Ints]:
        """The nodes at each depth."""
        levels = [self.roots]
        while len(lefts := self.lefts[levels[-1][self.is_split[levels[-1]]]]):
            levels.append(np.column_stack([lefts, lefts + 1]).ravel())
        return levels

    @cached_property
    def parents(self) -> Ints:
        """Each node's parent, or ROOT."""
        parents, splits = np.full(len(self.columns), ROOT), np.flatnonzero(self.is_split)
        parents[self.lefts[splits]] = parents[self.lefts[splits] + 1] = splits
        return parents

    def categories(self, node: int) -> Ints:
        """The codes that go left at a categorical node."""
        start, stop = self.set_starts[int(self.numbers[node]) :][:2]
        return np.flatnonzero(_bits(self.set_words[start:stop]))

    def scores(self, values: Floats, outputs: int) -> Floats:
        """The sum of the leaves that each row reaches, for each output."""
        trees = len(self.roots)
        if len(values) >= _MANY_ROWS and self._bitwise:
            return self._bitwise.scores(self._walk.inputs(values), outputs)
        scores = np.zeros((len(values), outputs))
        step = max(1, _BLOCK // max(1, trees))
        for start in range(0, len(values), step):
            block = values[start : start + step]
            leaves = self.numbers.take(self.leaves(block)).reshape(len(block), -1, outputs)
            scores[start : start + step] = leaves.sum(axis=1, dtype=np.float64)
        return scores

    def leaves(self, values: Floats) -> Ints:
        """Rows x trees."""
        step, nodes, rows = self._walk.start(values)
        leaves, walking, depth = nodes, np.arange(len(nodes)), len(self.levels) - 1
        while depth > 0:
            for _ in range(min(depth, _STRIDE)):
                nodes = step(nodes, rows)
            leaves[walking], depth = nodes, depth - _STRIDE
            if depth > 0:
                going = self.is_split.take(nodes).nonzero()[0]
                if not len(going):
                    break
                nodes, rows, walking = nodes.take(going), rows.take(going), walking.take(going)
        return leaves.reshape(len(values), len(self.roots))

    def descend(self, values: Floats) -> Iterator[Ints]:
        """Rows x trees, after each step in turn. A row that has reached a leaf stays there."""
        step, nodes, rows = self._walk.start(values)
        for _ in self.levels[1:]:
            nodes = step(nodes, rows)
            yield nodes.reshape(len(values), len(self.roots))

    @cached_property
    def _walk(self) -> "_Walk":
        return _Walk(self)

    @cached_property
    def _bitwise(self) -> BitwiseTrees | None:
        """If that is the quicker way for many rows. It has no test of a set."""
        trees, nodes = len(self.roots), sum(map(len, self.levels))
        if trees < _MANY_TREES or nodes > _FEW_NODES * trees or len(self.set_words):
            return None
        return BitwiseTrees(self.levels, self._walk.lefts, self._walk.reads, self.numbers)


@singledispatch
def tree_scores(values: Floats, trees: Trees, outputs: int) -> Floats:
    """`Trees.scores` for code that is exported, where an operator takes its place."""
    return trees.scores(values, outputs)


class _Walk:
    """The nodes as tables that make a step the same few look-ups at every node, leaves too."""

    def __init__(self, trees: Trees) -> None:
        splits, self._roots = trees.is_split, trees.roots.astype(np.intp)
        # A gap exceeds no threshold, so it goes left. To go right, it is read as infinite.
        gap_right = trees.flags & MISSING_GOES_LEFT == 0
        inputs, self.reads = np.unique(2 * trees.columns.clip(0) + gap_right, return_inverse=True)
        self._columns, self._gaps = inputs // 2, np.where(inputs % 2, np.inf, np.nan).astype("f4")
        self.lefts = np.where(splits, trees.lefts, np.arange(len(splits)))
        has_set = splits & (trees.flags & CATEGORICAL > 0)
        self._thresholds = np.where(splits, np.where(has_set, LARGEST, trees.numbers), np.inf)

        # For each set, whether it sends right: a gap, each of its codes, and any other value.
        sets, edges = np.where(has_set, trees.numbers, 0).astype(np.intp), 32 * trees.set_starts
        around = np.tile([False, True], len(edges) - 1)
        self._outside = np.insert(~_bits(trees.set_words), edges.repeat(2)[1:-1], around)
        self._firsts = edges[sets] + 2 * sets
        self._lasts = has_set * (np.diff(edges, append=0)[sets] + 1)

    def inputs(self, values: Floats) -> Floats:
        inputs: Floats = np.fmin(values.take(self._columns, axis=1), self._gaps)
        return inputs

    def start(self, values: Floats) -> tuple[Callable[[Ints, Ints], Ints], Ints, Ints]:
        """A step from nodes to their children; and for each row and tree, its root and its row."""
        inputs = self.inputs(values).ravel()
        if has_sets := len(self._outside) > 0:
            other = len(self._outside)
            is_code = (inputs >= 0) & (inputs < other) & (inputs == np.floor(inputs))
            codes = np.where(is_code, inputs + 1, other * ~np.isnan(inputs)).astype(np.intp)

        def step(nodes: Ints, rows: Ints) -> Ints:
            at = self.reads.take(nodes)
            at += rows
            right = inputs.take(at) > self._thresholds.take(nodes)
            if has_sets:
                places = np.minimum(codes.take(at), self._lasts.take(nodes))
                right |= self._outside.take(self._firsts.take(nodes) + places)
            children = self.lefts.take(nodes)
            children += right
            return children

        rows = np.arange(0, len(inputs), len(self._columns) or 1).repeat(len(self._roots))
        return step, self._roots[None].repeat(len(values), axis=0).ravel(), rows


def _bits(words: Ints) -> Bools:
    return np.unpackbits(words.astype("<u4").view(np.uint8), bitorder="little").view(bool)
