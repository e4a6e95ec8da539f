"""Boosted trees as a predictor, in numpy."""

from collections.abc import Mapping
from dataclasses import dataclass, fields

import numpy as np

from cwcf_ray.agents.encoding import Encoding
from cwcf_ray.agents.predictor import Predictor
from cwcf_ray.core.arrays import Arrays, Bools, Floats, Ints, category_rows, with_prefix

LEAF = -1
# Bits of `Trees.flags`.
CATEGORICAL, MISSING_GOES_LEFT = 1, 2
# Rows times trees walked at once.
_BLOCK = 1 << 16
# For many rows, and few nodes to a tree and few outputs, testing every node beats walking.
_MANY_ROWS, _FEW_NODES, _FEW_OUTPUTS = 64, 64, 32
_CATEGORY_SCORES = "category_scores."


@dataclass(frozen=True)
class Trees:
    """Every tree's nodes, end to end. A node's right child follows its left one."""

    # Tree t adds to output t modulo the number of outputs.
    roots: Ints
    # The column of `tree_inputs` that a node reads, or LEAF.
    columns: Ints
    # A threshold, a categorical node's position in `set_starts`, or a leaf's score.
    numbers: Floats
    lefts: Ints
    flags: Ints
    # Each set of categories that goes left is a run of 32-bit words, a bit for each category.
    set_starts: Ints
    set_words: Ints

    def __post_init__(self) -> None:
        splits = np.flatnonzero(self.columns != LEAF)
        lefts = self.lefts[splits]
        # Children lie after their parents, so that every walk ends.
        if (lefts <= splits).any() or (lefts + 1 >= len(self.columns)).any():
            raise ValueError("The trees' nodes are out of order.")
        if (np.bincount(np.concatenate([self.roots, lefts, lefts + 1])) > 1).any():
            raise ValueError("The trees share nodes.")

    def scores(self, values: Floats, outputs: int) -> Floats:
        """The sum of the leaves that each row reaches, for each output."""
        is_small = 0 < len(self.columns) <= _FEW_NODES * len(self.roots) and outputs <= _FEW_OUTPUTS
        if is_small and len(values) >= _MANY_ROWS and not len(self.set_words):
            return self._by_level(values, outputs)
        scores = np.zeros((len(values), outputs))
        step = max(1, _BLOCK // max(1, len(self.roots)))
        for start in range(0, len(values), step):
            block = values[start : start + step]
            leaves = self.numbers[self._leaves(block)].reshape(len(block), -1, outputs)
            scores[start : start + step] = leaves.sum(axis=1, dtype=np.float64)
        return scores

    def _by_level(self, values: Floats, outputs: int) -> Floats:
        """`scores` without scattered reads: each node is tested on a whole column at once."""
        reads = self.columns + values.shape[1] * (self.flags == MISSING_GOES_LEFT)
        scores = np.zeros((len(values), outputs))
        step = max(_MANY_ROWS, 2 * _BLOCK // len(self.roots))
        for start in range(0, len(values), step):
            block = values[start : start + step].T
            # A gap fails every comparison and goes right. In the second copy it goes left.
            columns = np.vstack([block, np.where(np.isnan(block), -np.inf, block)]).copy("C")
            nodes, output = self.roots, np.arange(len(self.roots)) % outputs
            reached = np.ones((len(nodes), block.shape[1]), bool)
            while len(nodes):
                ends = self.columns[nodes] == LEAF
                leaves = self.numbers[nodes[ends]] * np.eye(outputs)[:, output[ends]]
                scores[start : start + step] += (leaves @ reached[ends].astype(float)).T
                nodes, reached = nodes[~ends], reached[~ends]
                left = columns[reads[nodes]] <= self.numbers[nodes, None]
                reached = np.concatenate([reached & left, reached & ~left])
                nodes = np.concatenate([self.lefts[nodes], self.lefts[nodes] + 1])
                output = np.tile(output[~ends], 2)
        return scores

    def _leaves(self, values: Floats) -> Ints:
        flat = values.ravel()
        nodes = np.tile(self.roots, len(values))
        offsets = np.repeat(np.arange(len(values)) * values.shape[1], len(self.roots))
        walking = np.flatnonzero(self.columns[nodes] != LEAF)
        while len(walking):
            at = nodes[walking]
            at = self.lefts[at] + ~self._goes_left(at, flat[offsets[walking] + self.columns[at]])
            nodes[walking] = at
            walking = walking[self.columns[at] != LEAF]
        return nodes

    def _goes_left(self, nodes: Ints, values: Floats) -> Bools:
        flags, numbers = self.flags[nodes], self.numbers[nodes]
        left = np.where(np.isnan(values), flags == MISSING_GOES_LEFT, values <= numbers)
        if len(self.set_words):
            tests = np.flatnonzero(flags == CATEGORICAL)
            left[tests] = self._in_set(numbers[tests].astype(np.int64), values[tests])
        return left

    def _in_set(self, sets: Ints, values: Floats) -> Bools:
        codes = np.nan_to_num(values, nan=-1).astype(np.int64)
        words = self.set_starts[sets] + (codes >> 5)
        inside: Bools = (codes >= 0) & (words < self.set_starts[sets + 1])
        inside[inside] = (self.set_words[words[inside]] >> (codes[inside] & 31)) & 1
        return inside


@dataclass(frozen=True)
class TreePredictor(Predictor):
    """It reads raw values, so each channel is one column."""

    key = "roots"

    encoding: Encoding
    trees: Trees
    # Stands in for a column's unknown or missing value; NaN where training saw missing values.
    fills: Floats
    # Added to the outputs. For classes, they undo the weights that training used.
    offsets: Floats
    # By column, for those of many categories: the numbers that the trees read in a code's place.
    category_scores: Mapping[int, Floats]

    def outputs(self, masked: Floats, known: Floats | Bools) -> Floats:
        usable = (known.take(self.encoding.feature_of_channel, axis=1) > 0) & ~np.isnan(masked)
        return as_logits(self.scores(np.where(usable, masked, np.nan)), self.offsets)

    def scores(self, values: Floats) -> Floats:
        inputs = tree_inputs(values, self.fills, self.category_scores)
        return self.trees.scores(inputs, 1 if len(self.offsets) == 2 else len(self.offsets))

    def arrays(self) -> Arrays:
        tables = {f"{_CATEGORY_SCORES}{at}": table for at, table in self.category_scores.items()}
        return {**vars(self.trees), **tables, "fills": self.fills, "offsets": self.offsets}

    @classmethod
    def from_arrays(cls, encoding: Encoding, arrays: Arrays) -> "TreePredictor":
        trees = Trees(**{field.name: arrays[field.name] for field in fields(Trees)})
        tables = {int(at): table for at, table in with_prefix(_CATEGORY_SCORES, arrays).items()}
        return TreePredictor(encoding, trees, arrays["fills"], arrays["offsets"], tables)


@dataclass(frozen=True)
class MeanAndSpread(Predictor):
    """One set of trees gives the mean, and another the log-variance."""

    key = "mean.roots"

    mean: TreePredictor
    spread: TreePredictor

    def outputs(self, masked: Floats, known: Floats | Bools) -> Floats:
        return np.hstack([part.outputs(masked, known) for part in (self.mean, self.spread)])

    def arrays(self) -> Arrays:
        parts = vars(self).items()
        return {f"{part}.{name}": a for part, trees in parts for name, a in trees.arrays().items()}

    @classmethod
    def from_arrays(cls, encoding: Encoding, arrays: Arrays) -> "MeanAndSpread":
        parts = (with_prefix(f"{field.name}.", arrays) for field in fields(cls))
        return cls(*(TreePredictor.from_arrays(encoding, part) for part in parts))


def tree_inputs(values: Floats, fills: Floats, category_scores: Mapping[int, Floats]) -> Floats:
    """The table's columns with their gaps filled, then the categories' scores in column order."""
    scores = [category_scores[at][category_rows(values[:, at])] for at in sorted(category_scores)]
    return np.hstack([np.where(np.isnan(values), fills, values), *scores], dtype=np.float32)


def as_logits(scores: Floats, offsets: Floats) -> Floats:
    """Two classes have one score, the second's log-odds."""
    if scores.shape[1] < len(offsets):
        scores = np.column_stack([np.zeros(len(scores)), scores])
    return scores + offsets
