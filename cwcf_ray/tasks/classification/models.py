"""Ordinary models of a class. Their scores are logits."""

from typing import Any

import numpy as np

from cwcf_ray.core.arrays import Floats, Ints, softmax
from cwcf_ray.data.dataset import Rows
from cwcf_ray.tasks.models import Models, row_weights


class ClassModels(Models):
    def __init__(self, loss: Floats, class_weights: Floats) -> None:
        """`loss` has a column for any abstention too."""
        self._loss, self._class_weights, classes = loss, class_weights, len(loss)
        self.objective = {"objective": "multiclass", "num_class": classes}
        if classes == 2:
            self.objective = {"objective": "binary", "num_class": 1}
        costs = loss[:, :classes].sum(axis=1)
        # No class is ignored.
        self.mistake_costs = np.maximum(costs / costs.max(), 1e-6)

    def class_of(self, labels: Ints) -> Ints:
        return labels

    def encode(self, labels: Ints) -> Ints:
        return labels

    def loss(self, scores: Floats, rows: Rows) -> float:
        weighted = softmax(scores) * self.mistake_costs
        of_truth = weighted[np.arange(len(rows)), rows.labels] / weighted.sum(axis=1)
        return float(-row_weights(rows, self.mistake_costs) @ np.log(of_truth + 1e-12))

    def network_losses(self, scores: Any, labels: Any) -> Any:
        return -scores.log_softmax(dim=1).gather(1, labels.long()[:, None])[:, 0]

    def blind_scores(self, prior: Floats) -> Floats:
        logits: Floats = np.log(prior + 1e-300)
        return logits

    def label_entropy(self, labels: Ints, weights: Floats) -> float:
        shares = np.bincount(labels, weights) / weights.sum()
        return float(-shares[shares > 0] @ np.log(shares[shares > 0]))

    def targets(self, labels: Ints, beliefs: Floats, share: float) -> Floats:
        truth = np.eye(len(self._loss))[labels]
        return truth + share * (beliefs - truth)

    def stakes(self, weights: Floats, targets: Floats) -> tuple[Floats, Floats]:
        weighted = weights[:, None] * targets * self._class_weights
        return weighted.sum(axis=1), weighted

    def leaf_error(self, weights: Floats, targets: Floats) -> float:
        return float((weights @ targets @ self._loss).min())

    def leaf_beliefs(
        self, mean: Floats, rows: Rows, shares: Floats, kept: float, inherited: Floats
    ) -> tuple[Floats, Floats]:
        """Row weights count in the answer alone."""
        if rows.weights is None:
            return mean, mean
        return mean, kept * np.bincount(rows.labels, shares, len(mean)) / shares.sum() + inherited
