"""Ordinary regressors on all features. Each gives the standard scores of the answers' regrets."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from scipy.optimize import nnls
from sklearn.ensemble import ExtraTreesRegressor
from sklearn.linear_model import RidgeCV

from cwcf_ray.core.arrays import Floats, Labels
from cwcf_ray.data.dataset import Rows
from cwcf_ray.tasks.choice.belief import LossScale, with_usual_least
from cwcf_ray.tasks.ensemble import FOREST_SIZE, Blend, Ensemble, boosted
from cwcf_ray.tasks.models import Predict

# Boosting learns one number at a time, so it takes only so many principal components.
_COMPONENTS = 3


class LossEnsemble(Ensemble):
    estimator_type = "regressor"
    score_type = np.float32

    def __init__(self, scale: LossScale) -> None:
        self._scale, self.width = scale, len(scale.means) - 1

    def boosting(self, rows: Rows, held_out: Rows, seed: int) -> Predict:
        axes = np.linalg.svd(rows.labels[:, :-1], full_matrices=False).Vh[:_COMPONENTS]

        def fit(axis: Floats) -> Predict:
            own, held = (replace(r, labels=r.labels[:, :-1] @ axis) for r in (rows, held_out))
            return boosted({"objective": "regression"}, own, held, 80, seed)

        each = list(map(fit, axes))
        return lambda values: np.hstack([predict(values) for predict in each]) @ axes

    def extra_trees(self, rows: Rows, held_out: Rows, seed: int, least: int = 4) -> Predict:
        forest = ExtraTreesRegressor(
            2 * FOREST_SIZE, min_samples_split=least, max_features=0.3, random_state=seed % 2**32
        )
        predict: Predict = forest.fit(rows.values, rows.labels[:, :-1], rows.weights).predict
        return predict

    def linear(self, rows: Rows, held_out: Rows, seed: int) -> Predict:
        model, values = RidgeCV(np.logspace(-1, 4, 11)), rows.values.astype(np.float64)
        predict: Predict = model.fit(values, rows.labels[:, :-1], rows.weights).predict
        return predict

    def fit_estimator(
        self, model: Any, inputs: Any, labels: Labels, by_name: bool, **weights: Floats
    ) -> Callable[[Any], Floats]:
        model.fit(inputs, self._scale.standard(labels)[:, :-1], **weights)

        def predict(inputs: Any) -> Floats:
            scores = np.asarray(model.predict(inputs), np.float64)
            if scores.shape != (len(inputs), self.width) or not np.isfinite(scores).all():
                raise ValueError("it must predict a finite number for each answer")
            return scores

        return predict

    def blend(self, scores: Sequence[Floats], rows: Rows) -> Blend:
        """That of least squared error with no negative weight."""
        roots = np.sqrt(rows.weighted(np.ones(len(rows))))[:, None]
        columns = np.column_stack([(roots * each).ravel() for each in scores])
        weights, residual = nnls(columns, (roots * rows.labels[:, :-1]).ravel())
        # Where one answer is always best by the same amounts, nothing is left to explain.
        loss = max(float(residual**2 / np.square(roots).sum() / self.width), 1e-12)
        return Blend(lambda scores: np.tensordot(weights, np.array(scores), 1), loss)

    def draw(
        self, scores: Floats, real_scores: Floats, real: Rows, random: np.random.Generator
    ) -> tuple[Labels, Floats]:
        """Each row misses the model's regrets by as much as some real row does."""
        misses = random.choice(real.labels - with_usual_least(real_scores), len(scores))
        return self._scale.losses(with_usual_least(scores) + misses), scores
