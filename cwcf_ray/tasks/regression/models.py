"""Ordinary models of a number. Their one score is the mean, as a standard score."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from cwcf_ray.core.arrays import Floats, Ints, Labels
from cwcf_ray.data.dataset import Rows
from cwcf_ray.tasks.models import Models, Predict
from cwcf_ray.tasks.regression.belief import (
    MEAN,
    VARIANCE,
    Scale,
    fit_stretch,
    from_outputs,
    stretched,
)

# The gamma likelihood has no room for a residual of exactly zero.
_LEAST_SQUARE = 1e-6


class _LogVariance:
    """The training rows' residuals are too small, so only how they differ is learned from them."""

    objective: dict[str, Any] = {"objective": "gamma", "metric": "gamma_deviance"}

    def __init__(self, coverage: float) -> None:
        self._coverage = coverage

    def rows(self, rows: Rows, scores: Floats) -> Rows:
        """Intervals count each row once, so there are no weights."""
        squares = (rows.labels - scores[:, MEAN]) ** 2 + _LEAST_SQUARE
        return Rows(rows.values, squares / squares.mean())

    def offset(self, outputs: Floats, labels: Labels) -> float:
        return 2 * math.log(fit_stretch(from_outputs(outputs), labels, self._coverage))


class NumberModels(Models):
    objective = {"objective": "regression", "num_class": 1}
    mistake_costs = np.ones(1)
    spread: _LogVariance

    def __init__(self, scale: Scale, coverage: float) -> None:
        self._scale, self._coverage, self.spread = scale, coverage, _LogVariance(coverage)

    def class_of(self, labels: Labels) -> Ints:
        return np.zeros(len(labels), np.int64)

    def encode(self, labels: Labels) -> Labels:
        return self._scale.standard(labels)

    def loss(self, scores: Floats, rows: Rows) -> float:
        return float(rows.weighted((scores[:, MEAN] - rows.labels) ** 2).mean())

    def network_losses(self, scores: Any, labels: Any) -> Any:
        return (scores[:, MEAN] - labels.float()).square()

    def blind_scores(self, prior: Floats) -> Floats:
        return np.zeros(1)

    def label_entropy(self, labels: Labels, weights: Floats) -> float:
        return 1.0

    def fit_outputs(self, predict: Predict, held_out: Rows) -> Callable[[Floats], Floats]:
        """Every row gets the same variance."""

        def outputs(scores: Floats, log_variance: float) -> Floats:
            return np.column_stack([scores, np.full(len(scores), log_variance)])

        unit = outputs(predict(held_out.values), 0)
        log_variance = self.spread.offset(unit, self.encode(held_out.labels))
        return lambda scores: outputs(scores, log_variance)

    def targets(self, labels: Labels, beliefs: Floats, share: float) -> Floats:
        truth = self.encode(labels)[:, None]
        moved: Floats = truth + share * (beliefs[:, [MEAN]] - truth)
        return moved

    def stakes(self, weights: Floats, targets: Floats) -> tuple[Floats, Floats]:
        return weights, weights[:, None] * targets

    def leaf_error(self, weights: Floats, targets: Floats) -> float:
        total = (weights @ targets)[MEAN]
        return float(weights @ targets[:, MEAN] ** 2 - total**2 / (weights.sum() or 1))

    def leaf_beliefs(
        self, mean: Floats, rows: Rows, shares: Floats, kept: float, inherited: Floats
    ) -> tuple[Floats, Floats]:
        squares = (self.encode(rows.labels) - mean[MEAN]) ** 2
        variance = kept * np.average(squares, weights=shares) + inherited[VARIANCE]
        belief = np.array([mean[MEAN], max(variance, 1e-9)])
        return belief, belief

    def conformal(self, beliefs: Floats, predict: Predict, held_out: Rows) -> Floats:
        scores = self.encode(held_out.labels)
        return stretched(beliefs, fit_stretch(predict(held_out.values), scores, self._coverage))
