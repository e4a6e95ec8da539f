"""Ordinary regressors on all features. Each gives one column of standard scores."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from scipy.optimize import nnls
from sklearn.ensemble import ExtraTreesRegressor
from sklearn.linear_model import RidgeCV

from cwcf_ray.core.arrays import Floats, Labels
from cwcf_ray.data.dataset import Rows
from cwcf_ray.tasks.ensemble import FOREST_SIZE, Blend, Ensemble, boosted
from cwcf_ray.tasks.models import Predict
from cwcf_ray.tasks.regression.belief import Scale


class NumberEnsemble(Ensemble):
    estimator_type = "regressor"
    width = 1
    score_type = np.float64

    def __init__(self, scale: Scale, objective: dict[str, Any]) -> None:
        self._scale, self._objective = scale, objective

    def boosting(self, rows: Rows, held_out: Rows, seed: int) -> Predict:
        return boosted(self._objective, rows, held_out, 250, seed)

    def extra_trees(self, rows: Rows, held_out: Rows, seed: int, least: int = 4) -> Predict:
        forest = ExtraTreesRegressor(
            FOREST_SIZE, min_samples_split=least, max_features=0.3, random_state=seed % 2**32
        ).fit(rows.values, rows.labels, rows.weights)
        return lambda values: forest.predict(values)[:, None]

    def linear(self, rows: Rows, held_out: Rows, seed: int) -> Predict:
        model = RidgeCV(np.logspace(-1, 4, 11))
        model.fit(rows.values.astype(np.float64), rows.labels, rows.weights)
        return lambda values: model.predict(values)[:, None]

    def fit_estimator(
        self, model: Any, inputs: Any, labels: Labels, by_name: bool, **weights: Floats
    ) -> Callable[[Any], Floats]:
        model.fit(inputs, labels, **weights)

        def predict(inputs: Any) -> Floats:
            numbers = np.asarray(model.predict(inputs), np.float64).reshape(len(inputs), 1)
            if not np.isfinite(numbers).all():
                raise ValueError("it predicted something that is not a finite number")
            return self._scale.standard(numbers)

        return predict

    def blend(self, scores: Sequence[Floats], rows: Rows) -> Blend:
        """That of least squared error with no negative weight."""
        roots = np.sqrt(rows.weighted(np.ones(len(rows))))
        weights, residual = nnls(roots[:, None] * np.hstack(scores), roots * rows.labels)
        loss = float(residual**2 / (roots @ roots))
        return Blend(lambda scores: (np.hstack(scores) @ weights)[:, None], loss)

    def draw(
        self, scores: Floats, real_scores: Floats, real: Rows, random: np.random.Generator
    ) -> tuple[Labels, Floats]:
        """Each label misses the model's answer by as much as some real row's does."""
        drawn = scores[:, 0] + random.choice(real.labels - real_scores[:, 0], len(scores))
        return self._scale.mean + self._scale.deviation * drawn, scores
