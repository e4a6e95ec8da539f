"""Make a policy that learned from weighted rows state the classes' own probabilities."""

from dataclasses import replace
from typing import Any, NamedTuple, Self

import numpy as np

from cwcf_ray.core.arrays import Floats, softmax
from cwcf_ray.data.dataset import Rows
from cwcf_ray.decision.unweighting import Unweighting
from cwcf_ray.trees.conversion import from_sklearn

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
    classes = range(beliefs.shape[1])
    fitted = (
        _weight_tree(*train.of_class(c, train_inputs), *held.of_class(c, held_inputs))
        for c in classes
    )
    trees = from_sklearn(*zip(*fitted, strict=True)).trees
    logs = np.log(trees.numbers, out=trees.numbers.copy(), where=~trees.is_split)
    plain = Unweighting(replace(trees, numbers=logs), np.ones(2), np.zeros(len(classes)))
    return Unweighting(plain.trees, *_fit(plain.terms(beliefs, held_inputs), held))


def _weight_tree(
    inputs: Floats, weights: Floats, held: Floats, held_weights: Floats
) -> tuple[Any, int]:
    """A tree for one class's mean weight, and the depth at which it suits the held-out rows."""
    # scikit-learn takes over a second to import.
    from sklearn.tree import DecisionTreeRegressor

    model = DecisionTreeRegressor(
        criterion="poisson", max_depth=_DEEPEST, min_samples_leaf=_LEAF_ROWS, random_state=0
    )
    if len(weights) < 2 * _LEAF_ROWS or not len(held_weights):
        return model.fit([[0]], [weights.mean() if len(weights) else 1.0]), 0
    model.fit(inputs, weights)

    def deviance(depth: int) -> float:
        expected = from_sklearn([model], [depth]).trees.scores(held, 1)[:, 0]
        return float((expected - held_weights * np.log(expected)).sum())

    return model, min(range(_DEEPEST + 1), key=deviance)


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
