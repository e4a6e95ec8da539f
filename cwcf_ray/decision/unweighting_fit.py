"""Make a policy that learned from weighted rows state the classes' own probabilities."""

from typing import NamedTuple, Self

import numpy as np

from cwcf_ray.core.arrays import Floats, Ints, softmax
from cwcf_ray.data.dataset import Rows
from cwcf_ray.decision.unweighting import Unweighting

_SAMPLE = 6000
_DEEPEST = 5
_LEAF_ROWS = 15
# Added to weights, whose mean is 1, so that their logarithms are finite.
_LEAST_WEIGHT = 1e-6
# How firmly the fit is held to scales of 1 and no bias. It matters only when rows are few.
_PRIOR = 2.0


class Sample(NamedTuple):
    """Rows with common classes thinned, and how many rows each stands for."""

    rows: Rows
    counts: Floats

    @classmethod
    def of(cls, rows: Rows, classes: int) -> Self:
        chances = np.minimum(1, _SAMPLE / classes / np.bincount(rows.labels)[rows.labels])
        kept = np.flatnonzero(np.random.default_rng(0).random(len(rows)) < chances)
        return cls(rows.take(kept), 1 / chances[kept])

    def of_class(self, label: int, inputs: Floats) -> tuple[Floats, Floats]:
        """The inputs and the weights of that class's rows."""
        own = self.rows.labels == label
        return inputs[own], self.rows.weighted(np.ones(len(own)))[own] + _LEAST_WEIGHT


def fit_unweighting(
    train: Sample, held: Sample, train_inputs: Floats, held_inputs: Floats, beliefs: Floats
) -> Unweighting:
    """The inputs are what a policy saw of each row, and `beliefs` are of the held-out ones."""
    trees = [
        _weight_tree(*train.of_class(label, train_inputs), *held.of_class(label, held_inputs))
        for label in range(beliefs.shape[1])
    ]
    joined = _joined(trees)
    scales, bias = _fit(joined.terms(beliefs, held_inputs), held)
    return joined._replace(scales=scales, bias=bias)


class _Tree(NamedTuple):
    channels: Ints
    thresholds: Floats
    children: Ints
    weights: Floats


def _weight_tree(inputs: Floats, weights: Floats, held: Floats, held_weights: Floats) -> _Tree:
    """One class's mean weight, by a tree cut to the depth that suits the held-out rows."""
    # scikit-learn takes over a second to import.
    from sklearn.tree import DecisionTreeRegressor

    if len(weights) < 2 * _LEAF_ROWS or not len(held_weights):
        mean = weights.mean() if len(weights) else 1.0
        return _Tree(np.zeros(1, int), np.zeros(1), np.zeros((1, 2), int), np.array([mean]))
    model = DecisionTreeRegressor(
        criterion="poisson", max_depth=_DEEPEST, min_samples_leaf=_LEAF_ROWS, random_state=0
    )
    tree = model.fit(inputs, weights).tree_
    means, depths = tree.value.ravel(), tree.compute_node_depths() - 1
    paths = model.decision_path(held).toarray()

    def ends_at(depth: int) -> Ints:
        ends: Ints = (depths == depth) | ((depths < depth) & (tree.children_left < 0))
        return ends

    def deviance(depth: int) -> float:
        expected = paths @ (means * ends_at(depth))
        return float((expected - held_weights * np.log(expected)).sum())

    is_leaf = ends_at(min(range(_DEEPEST + 1), key=deviance)) | (tree.children_left < 0)
    children = np.column_stack([tree.children_left, tree.children_right])
    children[is_leaf] = np.flatnonzero(is_leaf)[:, None]
    return _Tree(tree.feature.clip(0), tree.threshold, children, means)


def _joined(trees: list[_Tree]) -> Unweighting:
    roots = np.cumsum([0, *(len(tree.weights) for tree in trees[:-1])])
    moved = [t._replace(children=t.children + root) for t, root in zip(trees, roots, strict=True)]
    channels, thresholds, children, weights = map(np.concatenate, zip(*moved, strict=True))
    plain = np.ones(2), np.zeros(len(trees))
    return Unweighting(roots, channels, thresholds, children, np.log(weights), *plain)


def _fit(terms: Floats, held: Sample) -> tuple[Floats, Floats]:
    """The scales and biases of most likelihood, with each row counted once."""
    from scipy.optimize import minimize

    truth = np.eye(terms.shape[1])[held.rows.labels]
    usual = np.append(np.ones(2), np.zeros(terms.shape[1]))

    def loss_and_slope(numbers: Floats) -> tuple[float, Floats]:
        stated, moved = softmax(terms @ numbers[:2] + numbers[2:]), numbers - usual
        loss = -held.counts @ np.log((stated * truth).sum(axis=1) + 1e-300)
        residuals = held.counts[:, None] * (stated - truth)
        slope = np.append(np.tensordot(residuals, terms, 2), residuals.sum(axis=0))
        return float(loss + _PRIOR / 2 * moved @ moved), slope + _PRIOR * moved

    best = minimize(loss_and_slope, usual, jac=True, method="L-BFGS-B").x
    return best[:2], best[2:]
