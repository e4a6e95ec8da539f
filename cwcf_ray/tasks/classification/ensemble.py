"""Ordinary classifiers on all features. Their scores are log-probabilities."""

import warnings
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from scipy.optimize import minimize
from scipy.special import log_softmax
from sklearn.ensemble import ExtraTreesClassifier
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression

from cwcf_ray.core.arrays import Floats, Ints, softmax
from cwcf_ray.data.dataset import Rows
from cwcf_ray.data.schema import Label
from cwcf_ray.tasks.ensemble import FOREST_SIZE, Blend, Ensemble, boosted
from cwcf_ray.tasks.models import Predict


class ClassEnsemble(Ensemble):
    estimator_type = "classifier"
    score_type = np.float32

    def __init__(
        self, classes: tuple[Label, ...], class_weights: Floats, objective: dict[str, Any]
    ) -> None:
        self._classes, self._class_weights, self._objective = classes, class_weights, objective
        self.width = len(classes)

    def boosting(self, rows: Rows, held_out: Rows, seed: int) -> Predict:
        rounds = 150 if self.width == 2 else max(10, 250 // self.width)
        predict = boosted(self._objective, rows, held_out, rounds, seed)
        if self.width > 2:
            return predict
        return lambda values: np.hstack([1 - (second := predict(values)), second])

    def extra_trees(self, rows: Rows, held_out: Rows, seed: int, least: int = 4) -> Predict:
        forest = ExtraTreesClassifier(
            FOREST_SIZE, min_samples_split=least, random_state=seed % 2**32
        )
        predict = for_all_classes(forest.fit(rows.values, rows.labels, rows.weights), self.width)
        prior = np.bincount(rows.labels, rows.weights, self.width)
        # Half an imagined tree votes for the base rates.
        return lambda values: predict(values) + prior / prior.sum() / (2 * FOREST_SIZE)

    def linear(self, rows: Rows, held_out: Rows, seed: int) -> Predict:
        model = LogisticRegression(C=0.3, max_iter=50, tol=1e-3)
        with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
            return for_all_classes(model.fit(rows.values, rows.labels, rows.weights), self.width)

    def fit_estimator(
        self, model: Any, inputs: Any, labels: Ints, by_name: bool, **weights: Floats
    ) -> Callable[[Any], Floats]:
        classes = list(self._classes if by_name else range(self.width))
        model.fit(inputs, np.array(classes)[labels], **weights)
        # It knows only the classes that its rows had.
        seen = np.asarray(getattr(model, "classes_", np.unique(np.array(classes)[labels])))
        places = np.eye(self.width)[[classes.index(label) for label in seen]]

        def predict(inputs: Any) -> Floats:
            probabilities: Floats = _probabilities(model, inputs, seen) @ places
            if not (np.isfinite(probabilities) & (probabilities >= 0)).all():
                raise ValueError("it gave a probability that is negative or no number")
            return probabilities

        return predict

    def scores(self, predictions: Floats, least: float) -> Floats:
        logits: Floats = np.log(predictions + least)
        return logits

    def blend(self, scores: Sequence[Floats], rows: Rows) -> Blend:
        """It is fitted with each class as dear as its mistakes, and states the true odds."""
        weighed = fit_blend(scores, rows.labels, rows.weighted(self._class_weights[rows.labels]))
        offsets = np.log(self._class_weights)
        return Blend(lambda scores: softmax(weighed.beliefs(scores) - offsets), weighed.loss)

    def draw(
        self, scores: Floats, real_scores: Floats, real: Rows, random: np.random.Generator
    ) -> tuple[Ints, Floats]:
        beliefs = self.blend([real_scores], real).beliefs([scores])
        draws = random.random((len(scores), 1))
        return (beliefs.cumsum(axis=1)[:, :-1] < draws).sum(axis=1), beliefs


def for_all_classes(model: Any, classes: int) -> Predict:
    """A fitted model knows only the classes that its rows had."""
    places = np.eye(classes)[model.classes_]
    return lambda values: model.predict_proba(values) @ places


def fit_blend(scores: Sequence[Floats], labels: Ints, mass: Floats) -> Blend:
    """The weights and biases of least log-loss, where each row counts by its `mass`.

    Its beliefs are log-probabilities.
    """
    stacked, count = np.array(scores, np.float64), len(scores)
    truth, share = np.eye(stacked.shape[2])[labels], mass[:, None] / mass.sum()
    # A faint prior: rows that are all right must not make the blend certain.
    prior = 0.5 / len(labels)

    def blended(numbers: Floats, scores: Sequence[Floats] | Floats) -> Floats:
        logits = np.tensordot(numbers[:count], scores, 1) + numbers[count:]
        return np.asarray(log_softmax(logits, axis=1))

    def loss_and_slope(numbers: Floats) -> tuple[float, Floats]:
        log_beliefs = blended(numbers, stacked)
        excess = share * (np.exp(log_beliefs) - truth)
        slope = np.append(np.tensordot(stacked, excess, 2), excess.sum(axis=0))
        loss = -(share * truth * log_beliefs).sum() + prior * numbers @ numbers
        return float(loss), slope + 2 * prior * numbers

    start = np.append(np.full(count, 1 / count), np.zeros(truth.shape[1]))
    bounds = [(0, None)] * count + [(None, None)] * truth.shape[1]
    best = minimize(loss_and_slope, start, jac=True, bounds=bounds, tol=1e-6)
    return Blend(lambda scores: blended(best.x, scores), float(best.fun))


def _probabilities(model: Any, inputs: Any, classes: Any) -> Floats:
    if hasattr(model, "predict_proba"):
        return np.asarray(model.predict_proba(inputs), np.float64)
    if hasattr(model, "decision_function"):
        scores = np.asarray(model.decision_function(inputs), np.float64)
        return softmax(np.c_[-scores, scores] if scores.ndim == 1 else scores)
    chosen = np.asarray(model.predict(inputs)).reshape(-1, 1) == classes
    if not chosen.any(axis=1).all():
        raise ValueError("it predicted something that is not one of the classes")
    return np.asarray(chosen, np.float64)
