"""The fixed subset as a policy: buy the same features for every row, then ask boosted trees."""

from collections.abc import Mapping
from dataclasses import dataclass, fields
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from cwcf_ray.agents.agent import STOP, Agent, Choices
from cwcf_ray.agents.encoding import Encoding
from cwcf_ray.agents.perceptron import softmax
from cwcf_ray.core.arrays import Bools, Floats, Ints
from cwcf_ray.problem.problem import ProblemSpec
from cwcf_ray.problem.states import States

LEAF = -1
# Bits of `Trees.flags`.
CATEGORICAL, MISSING_GOES_LEFT = 1, 2
# Rows times trees walked at once.
_BLOCK = 1 << 16


@dataclass(frozen=True)
class Trees:
    """Every tree's nodes, end to end. A node's right child follows its left one."""

    # Tree t adds to output t modulo the number of outputs.
    roots: Ints
    # The column that a node reads, or LEAF.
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

    def scores(self, values: Floats, outputs: int) -> Floats:
        """The sum of the leaves that each row reaches, for each output."""
        scores = np.zeros((len(values), outputs))
        step = max(1, _BLOCK // max(1, len(self.roots)))
        for start in range(0, len(values), step):
            block = values[start : start + step]
            leaves = self.numbers[self._leaves(block)].reshape(len(block), -1, outputs)
            scores[start : start + step] = leaves.sum(axis=1, dtype=np.float64)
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
class TreeAgent(Agent):
    kind = "tree"

    spec: ProblemSpec
    # Raw values pass through, NaN included.
    encoding: Encoding
    # The features to buy, in order.
    order: Ints
    trees: Trees
    # Stands in for a column's unknown or missing value; NaN where training saw missing values.
    fills: Floats
    # Added to the scores, to undo the class weights that training used.
    offsets: Floats
    # The classes' shares, which are the answer until the last purchase.
    base_rates: Floats

    def choose(self, encoded: Floats, states: States) -> Choices:
        purchases = np.full(len(states), STOP)
        if len(self.order):
            legal = states.legal()[:, self.order]
            purchases = np.where(legal.any(axis=1), self.order[legal.argmax(axis=1)], STOP)
        done = purchases == STOP
        probabilities = np.tile(self.base_rates, (len(states), 1))
        inputs = self.inputs(encoded[done], states.known[done])
        outputs = 1 if len(self.offsets) == 2 else len(self.offsets)
        probabilities[done] = to_probabilities(self.trees.scores(inputs, outputs), self.offsets)
        return Choices(purchases, least_risk(probabilities, self.spec.loss), probabilities)

    def inputs(self, values: Floats, known: Bools) -> Floats:
        """What the trees read: the known values, and fills for the rest."""
        usable = known[:, self.spec.prices.feature_of_column] & ~np.isnan(values)
        return np.where(usable, values, self.fills).astype(np.float32, copy=False)

    def arrays(self) -> dict[str, NDArray[Any]]:
        own = {name: getattr(self, name) for name in _OWN_ARRAYS}
        return own | {field.name: getattr(self.trees, field.name) for field in fields(Trees)}

    @classmethod
    def from_arrays(
        cls, spec: ProblemSpec, encoding: Encoding, arrays: Mapping[str, NDArray[Any]]
    ) -> Self:
        trees = Trees(**{field.name: arrays[field.name] for field in fields(Trees)})
        return cls(spec, encoding, trees=trees, **{name: arrays[name] for name in _OWN_ARRAYS})


_OWN_ARRAYS = ("order", "fills", "offsets", "base_rates")


def to_probabilities(scores: Floats, offsets: Floats) -> Floats:
    """Softmax of the scores. Two classes have one score, the second's log-odds."""
    if scores.shape[1] == 1:
        scores = np.column_stack([np.zeros(len(scores)), scores])
    return softmax(scores + offsets)


def least_risk(probabilities: Floats, loss: Floats) -> Ints:
    predictions: Ints = (probabilities @ loss).argmin(axis=1)
    return predictions
