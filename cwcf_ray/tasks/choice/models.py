"""Ordinary models of a row's losses. Their scores are beliefs."""

from collections.abc import Callable
from typing import Any

import numpy as np

from cwcf_ray.core.arrays import Bools, Floats, Ints, Labels
from cwcf_ray.data.dataset import Rows
from cwcf_ray.tasks.choice.belief import LossScale, with_usual_least
from cwcf_ray.tasks.models import Models, Predict
from cwcf_ray.trees.forest import Forest


class _Forests:
    """LightGBM would grow trees for each answer apart. These see all the answers at once."""

    def __init__(self, answers: int) -> None:
        self.deciding = np.arange(answers + 1) < answers

    def grow(self, rows: Rows, reads: Bools, seed: int, learns: Bools | None = None) -> Forest:
        from cwcf_ray.trees.extra_trees import grow_forest

        weights = rows.weighted(np.ones(len(rows)))
        return grow_forest(rows.values, rows.labels, weights, self.deciding, reads, seed, learns)


class LossModels(Models):
    forests: _Forests

    def __init__(self, scale: LossScale) -> None:
        self._scale, self.forests = scale, _Forests(len(scale.means) - 1)
        self.mistake_costs = np.ones(len(scale.means))

    def class_of(self, labels: Labels) -> Ints:
        return np.zeros(len(labels), np.int64)

    def encode(self, labels: Labels) -> Labels:
        return self._scale.standard(labels)

    def loss(self, scores: Floats, rows: Rows) -> float:
        return float(rows.weighted(np.square(scores - rows.labels)[:, :-1].mean(axis=1)).mean())

    def network_losses(self, scores: Any, labels: Any) -> Any:
        return (scores - labels.float()).square().mean(dim=1)

    def blind_scores(self, prior: Floats) -> Floats:
        return prior

    def label_entropy(self, labels: Labels, weights: Floats) -> float:
        return 1.0

    def fit_outputs(self, predict: Predict, held_out: Rows) -> Callable[[Floats], Floats]:
        """The user's own model gives only the regrets."""
        width = len(self._scale.means)
        return lambda scores: scores if scores.shape[1] == width else with_usual_least(scores)

    def targets(self, labels: Labels, beliefs: Floats, share: float) -> Floats:
        """The least loss decides nothing, so it stays as it is."""
        moved, answers = self.encode(labels), labels.shape[1]
        moved[:, :answers] += share * (beliefs[:, :answers] - moved[:, :answers])
        return moved

    def stakes(self, weights: Floats, targets: Floats) -> tuple[Floats, Floats]:
        return weights, weights[:, None] * targets

    def leaf_error(self, weights: Floats, targets: Floats) -> float:
        return float((weights @ self._scale.regrets(targets)).min())

    def leaf_beliefs(
        self, mean: Floats, rows: Rows, shares: Floats, kept: float, inherited: Floats
    ) -> tuple[Floats, Floats]:
        return mean, mean
