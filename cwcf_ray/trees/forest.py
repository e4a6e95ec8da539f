"""Trees whose leaves each give several numbers: the mean targets of the rows that fell there."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from cwcf_ray.core.arrays import Arrays, Bools, Floats, Ints
from cwcf_ray.trees.trees import Trees

# In `Forest.homes`, for a row that a tree never learned from.
UNSEEN = -1
_OWN = ("targets", "weights", "homes", "reads")
# A tree's say is this power of the overlap between the columns that it reads and those known.
_OVERLAP_POWER = 2
# The say of a guess of zero. It counts only where hardly any tree has one.
_PRIOR_SAY = 1e-3
# Rows x trees x targets that are gathered at once.
_BLOCK = 1 << 21


@dataclass(frozen=True)
class Forest:
    """The leaves' means would take many times the room of the rows that they are made from."""

    trees: Trees
    # Of the rows that it learned from. The targets have a mean of about zero.
    targets: Floats
    weights: Floats
    # Trees x rows: each row's leaf, counted from its tree's root.
    homes: Ints
    # Trees x columns: those that each was allowed.
    reads: Bools

    def means(self, values: Floats, known: Bools | None = None) -> Floats:
        """With `known`, rows x columns, the trees that were grown for such a row count most."""
        means = np.empty((len(values), self.targets.shape[1]))
        say: Floats = np.ones((1, len(self.reads)))
        step = max(1, _BLOCK // (len(self.reads) * self.targets.shape[1]))
        for at in (slice(start, start + step) for start in range(0, len(values), step)):
            own = values[at]
            if known is not None:
                own, say = np.where(known[at], own, np.float32(np.nan)), self._say(known[at])
            leaves = self._nodes[1].take(self.trees.leaves(own), axis=0)
            means[at] = (say[:, None] @ leaves)[:, 0] / (say.sum(1, keepdims=True) + _PRIOR_SAY)
        return means

    def gains(self, counted: Bools) -> Floats:
        """Each node's fall in the squared error of the `counted` targets. A leaf has none."""
        (sizes, means), splits = self._nodes, np.flatnonzero(self.trees.is_split)
        lefts, gains = self.trees.lefts[splits], np.zeros(len(sizes))
        apart = np.square(means[lefts] - means[lefts + 1]) @ counted
        gains[splits] = apart * sizes[lefts] * sizes[lefts + 1] / sizes[splits].clip(1e-30)
        return gains

    def importances(self, counted: Bools) -> Floats:
        """Each column's total gain."""
        columns, width = self.trees.columns.clip(0), self.reads.shape[1]
        return np.bincount(columns, self.gains(counted), width).astype(np.float64)

    def part(self, trees: slice) -> Self:
        own = replace(self.trees, roots=self.trees.roots[trees])
        return replace(self, trees=own, homes=self.homes[trees], reads=self.reads[trees])

    def arrays(self) -> Arrays:
        return {**self.trees.arrays(), **{name: getattr(self, name) for name in _OWN}}

    @classmethod
    def from_arrays(cls, arrays: Arrays) -> Self:
        return cls(Trees.from_arrays(arrays), *(arrays[name] for name in _OWN))

    def _say(self, known: Bools) -> Floats:
        both = known.astype(np.float64) @ self.reads.T
        either = known.sum(axis=1, keepdims=True) + self.reads.sum(axis=1) - both
        say: Floats = (both / either.clip(1)) ** _OVERLAP_POWER
        return say

    @cached_property
    def _nodes(self) -> tuple[Floats, Floats]:
        """The weight of each node's rows, and their mean targets."""
        trees, (tree, row) = self.trees, np.nonzero(self.homes != UNSEEN)
        leaves, count = trees.roots[tree] + self.homes[tree, row], len(trees.columns)
        amounts = np.vstack([self.weights, self.weights * self.targets.T])
        sums = np.array([np.bincount(leaves, each[row], count) for each in amounts], np.float32).T
        for level in reversed(trees.levels):
            splits = level[trees.is_split[level]]
            sums[splits] = sums[trees.lefts[splits]] + sums[trees.lefts[splits] + 1]
        return sums[:, 0].copy(), np.ascontiguousarray(sums[:, 1:] / sums[:, :1].clip(1e-30))
