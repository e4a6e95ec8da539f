"""Teachers: ordinary classifiers on all features, whose held-out beliefs soften the labels."""

import warnings
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from scipy.optimize import minimize
from scipy.special import log_softmax
from sklearn.ensemble import ExtraTreesClassifier
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression

from cwcf_ray.core.arrays import Floats, Ints
from cwcf_ray.core.lightgbm import lightgbm
from cwcf_ray.data.dataset import Rows
from cwcf_ray.training.fast.trees import boosting_settings
from cwcf_ray.training.user_model import Predict

# Learns from some rows, and may stop by others. It is told the number of classes and a seed.
Teacher: TypeAlias = Callable[[Rows, Rows, int, int], Predict]

# No teacher is believed when it calls a class less likely than this.
_LEAST = 1e-4
_FOREST_SIZE = 24


def boosted(settings: dict[str, Any], rows: Rows, held_out: Rows, rounds: int) -> lightgbm.Booster:
    settings = settings | {"num_leaves": 16, "feature_fraction": 0.5, "early_stopping_round": 8}
    table = lightgbm.Dataset(rows.values, rows.labels, weight=rows.weights)
    watched = held_out.take(slice(5000))
    stop_by = table.create_valid(watched.values, watched.labels, weight=watched.weights)
    return lightgbm.train(settings, table, rounds, valid_sets=[stop_by])


def boosting(rows: Rows, held_out: Rows, classes: int, seed: int) -> Predict:
    rounds = 150 if classes == 2 else max(10, 250 // classes)
    trees = boosted(boosting_settings(classes, len(rows), seed), rows, held_out, rounds)

    def predict(values: Floats) -> Floats:
        found = np.asarray(trees.predict(values, num_threads=1))
        return np.stack([1 - found, found], axis=1) if classes == 2 else found

    return predict


def extra_trees(rows: Rows, held_out: Rows, classes: int, seed: int) -> Predict:
    forest = ExtraTreesClassifier(_FOREST_SIZE, min_samples_split=4, random_state=seed % 2**32)
    predict = for_all_classes(forest.fit(rows.values, rows.labels, rows.weights), classes)
    prior = np.bincount(rows.labels, rows.weights, classes)
    # Half an imagined tree votes for the base rates.
    return lambda values: predict(values) + prior / prior.sum() / (2 * _FOREST_SIZE)


def linear(rows: Rows, held_out: Rows, classes: int, seed: int) -> Predict:
    model = LogisticRegression(C=0.3, max_iter=50, tol=1e-3)
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        return for_all_classes(model.fit(rows.values, rows.labels, rows.weights), classes)


# Each with how many times the usual number of rows it has the time for.
TEACHERS: tuple[tuple[Teacher, int], ...] = ((boosting, 2), (extra_trees, 1), (linear, 1))


def for_all_classes(model: Any, classes: int) -> Predict:
    """A fitted model knows only the classes that its rows had."""
    places = np.eye(classes)[model.classes_]
    return lambda values: model.predict_proba(values) @ places


def fit_each_fold(
    fit: Callable[[Rows, Rows, int], Predict], rows: Rows, folds: Ints, most_rows: int, seed: int
) -> dict[int, Predict]:
    """By fold: a model of the other folds, unless those have only one label."""
    random, by_fold = np.random.default_rng(seed), {}
    for fold in np.unique(folds).tolist():
        kept = random.permutation(np.flatnonzero(folds != fold))[:most_rows]
        if len(np.unique(rows.labels[kept])) > 1:
            held_out = rows.take(random.permutation(np.flatnonzero(folds == fold))[:most_rows])
            by_fold[fold] = fit(rows.take(kept), held_out, seed + fold)
    return by_fold


class CrossFitted:
    """A teacher for each fold of the training rows, fitted without that fold."""

    def __init__(
        self, teacher: Teacher, rows: Rows, folds: Ints, classes: int, most_rows: int, seed: int
    ) -> None:
        def fit(kept: Rows, held_out: Rows, seed: int) -> Predict:
            return teacher(kept, held_out, classes, seed)

        self._classes, self._by_fold = classes, fit_each_fold(fit, rows, folds, most_rows, seed)

    def log_beliefs(self, values: Floats, folds: Ints) -> Floats:
        """Each row's comes from a teacher that never saw it. Fold 0 was seen by none of them."""
        total, count = np.zeros((len(values), self._classes)), np.zeros((len(values), 1))
        for fold, predict in self._by_fold.items():
            if len(unseen := np.flatnonzero((folds == fold) | (folds == 0))):
                total[unseen] += np.log(predict(values[unseen]) + _LEAST)
                count[unseen] += 1
        return (total / np.maximum(count, 1)).astype(np.float32)


class Blend(NamedTuple):
    """A calibrated belief: the softmax of the teachers' weighted log-beliefs and a bias."""

    weights: Floats
    bias: Floats
    # The mean log-loss on the rows that it was fitted to.
    loss: float

    def log_beliefs(self, opinions: Sequence[Floats] | Floats) -> Floats:
        blended: Floats = log_softmax(np.tensordot(self.weights, opinions, 1) + self.bias, axis=1)
        return blended


def fit_blend(opinions: Sequence[Floats], labels: Ints, mass: Floats) -> Blend:
    """The blend of least log-loss, where each row counts by its `mass`."""
    stacked, count = np.array(opinions, np.float64), len(opinions)
    truth, share = np.eye(stacked.shape[2])[labels], mass[:, None] / mass.sum()
    # A faint prior: rows that are all right must not make the blend certain.
    prior = 0.5 / len(labels)

    def loss_and_slope(numbers: Floats) -> tuple[float, Floats]:
        log_beliefs = Blend(numbers[:count], numbers[count:], 0).log_beliefs(stacked)
        excess = share * (np.exp(log_beliefs) - truth)
        slope = np.append(np.tensordot(stacked, excess, 2), excess.sum(axis=0))
        loss = -(share * truth * log_beliefs).sum() + prior * numbers @ numbers
        return float(loss), slope + 2 * prior * numbers

    start = np.append(np.full(count, 1 / count), np.zeros(truth.shape[1]))
    bounds = [(0, None)] * count + [(None, None)] * truth.shape[1]
    best = minimize(loss_and_slope, start, jac=True, bounds=bounds, tol=1e-6)
    return Blend(best.x[:count], best.x[count:], float(best.fun))
