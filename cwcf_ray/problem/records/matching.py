"""Which rows are alike for one feature: a tree that predicts it, whose leaves share donors."""

import numpy as np
from sklearn.linear_model import ridge_regression
from sklearn.tree import DecisionTreeRegressor

from cwcf_ray.core.arrays import Floats, Ints

_MOST_INPUTS, _MOST_TARGETS = 48, 6
_RIDGE = 3.0
_LEAF_ROWS = 5
# A row draws among at least so many donors.
_LEAST_DONORS = 3
# How much a difference in spread counts, against one in the mean.
_SPREAD = 0.7


class Matcher:
    """The tree also reads a linear prediction, so on smooth data it matches predicted means.

    It only says which rows are alike. The values come from rows that it may never have seen.
    """

    def __init__(self, inputs: Floats, own: Floats, seed: int) -> None:
        """For rows that have the feature, whose channels are `own`."""
        targets = _targets(own)
        means = targets[:, : targets.shape[1] // 2]
        slopes = ridge_regression((inputs - inputs.mean(axis=0)).astype(np.float64), means, _RIDGE)
        self._slopes = np.reshape(slopes, (means.shape[1], -1)).T.astype(np.float32)
        self._tree = DecisionTreeRegressor(min_samples_leaf=_LEAF_ROWS, random_state=seed)
        nodes = self._tree.fit(self._read(inputs), targets).tree_
        left, right = nodes.children_left, nodes.children_right
        splits, self._parents = np.flatnonzero(left >= 0), np.zeros(len(left), np.int64)
        self._parents[left[splits]] = self._parents[right[splits]] = splits
        # Nodes are numbered depth first, so each one's descendants follow it, up to its end.
        self._ends = 1 + _followed(np.where(left >= 0, right, np.arange(len(left))))

    def leaves(self, inputs: Floats) -> Ints:
        leaves: Ints = self._tree.apply(self._read(inputs), check_input=False)
        return leaves

    def match(self, wanting: Ints, giving: Ints, random: np.random.Generator) -> Ints:
        """Given the leaves of both, a position in `giving` for each row that is `wanting`."""
        order = np.argsort(giving, kind="stable")
        before = np.searchsorted(giving[order], np.arange(len(self._ends) + 1))
        counts = before[self._ends] - before[:-1]
        # A node with too few donors turns to its parent.
        enough = counts >= _LEAST_DONORS
        nodes = _followed(np.where(enough, np.arange(len(counts)), self._parents))[wanting]
        chosen: Ints = order[before[nodes] + random.integers(counts[nodes])]
        return chosen

    def _read(self, inputs: Floats) -> Floats:
        return np.ascontiguousarray(np.hstack([inputs @ self._slopes, inputs]), np.float32)


def most_telling(inputs: Floats, own: Floats) -> Ints:
    """The inputs to match by. Of too many, they are those that go most with the feature."""
    inputs = inputs - inputs.mean(axis=0)
    strength = np.abs(inputs.T @ _targets(own)).max(axis=1) / (inputs.std(axis=0) + 1e-6)
    return np.sort(np.argsort(-strength, kind="stable")[:_MOST_INPUTS])


def _targets(own: Floats) -> Floats:
    """The feature's main directions, and then their sizes, as rows can differ in spread alone."""
    own = own - own.mean(axis=0)
    if own.shape[1] > _MOST_TARGETS:
        own = own @ np.linalg.svd(own, full_matrices=False).Vh[:_MOST_TARGETS].T
    return np.hstack([own, _SPREAD * np.abs(own)])


def _followed(pointers: Ints) -> Ints:
    """Where each ends up, which is at one that points to itself."""
    while (pointers != (further := pointers[pointers])).any():
        pointers = further
    return pointers
