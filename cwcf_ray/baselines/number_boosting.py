"""LightGBM for regression: trees for the mean, and a few small ones for the variance around it."""

import copy
from dataclasses import replace
from typing import Any

import numpy as np

from cwcf_ray.agents.encoding import Encoding
from cwcf_ray.agents.predictor import Predictor
from cwcf_ray.agents.trees import NumberTrees
from cwcf_ray.baselines.baseline import Job
from cwcf_ray.baselines.boosting import Boosting, Shape
from cwcf_ray.baselines.tree_model import Model
from cwcf_ray.core.arrays import Floats, Ints
from cwcf_ray.data.dataset import Rows

_SPREAD_SHAPE = Shape(leaves=4, weighting=0, rounds=60, patience=5)
# The gamma likelihood has no room for a miss of exactly zero.
_LEAST_SQUARE = 1e-6


class NumberBoosting(Boosting):
    """Its labels are standard scores, and all its rows are as one class."""

    def __init__(self, job: Job) -> None:
        super().__init__(job)
        self._target, self._labels = job.problem.spec.regression, self._watched.labels
        self.train, self._watched = (
            replace(rows, labels=self._target.scale.standard(rows.labels))
            for rows in (self.train, self._watched)
        )

    def predictor(self, columns: Ints, seconds: float, raw: Encoding) -> Predictor:
        mean = self.fit(columns, 0.8 * seconds)
        spread, values = self._spread(mean, columns, 0.2 * seconds), self._watched.values
        beliefs = self._target.belief(np.hstack([mean.scores(values), spread.scores(values)]))
        offset = 2 * np.log([self._target.fit_stretch(beliefs, self._labels)])
        return NumberTrees(mean.predictor(raw), replace(spread, offsets=offset).predictor(raw))

    def label_entropy(self) -> float:
        """The loss of knowing nothing, in the unit of LightGBM's gains."""
        return 1.0

    def _spread(self, mean: Model, columns: Ints, seconds: float) -> Model:
        """The training rows' misses are too small, so only how they differ is learned."""
        inputs = mean.inputs.of_training(self.train.values, slice(None))
        fitted = mean.booster.predict(inputs, num_threads=1)
        spread = copy.copy(self)
        spread.train = _squared_misses(self.train, np.asarray(fitted))
        spread._watched = _squared_misses(self._watched, mean.scores(self._watched.values)[:, 0])
        gamma: dict[str, Any] = {"objective": "gamma", "metric": "gamma_deviance"}
        return spread._train(columns, _SPREAD_SHAPE, seconds, **gamma)[0]

    def _weigh_classes(self) -> tuple[Floats, Floats]:
        return np.ones(1), np.ones(1)

    def _weights(self, rows: Rows, shape: Shape) -> Floats:
        return super()._weights(replace(rows, labels=np.zeros(len(rows), np.int64)), shape)

    def _blind_loss(self) -> float:
        return self._squared_error(np.zeros(len(self._watched)))

    def _watched_loss(self, model: Model) -> float:
        return self._squared_error(model.scores(self._watched.values)[:, 0])

    def _squared_error(self, answers: Floats) -> float:
        return float(self._watched.weighted((answers - self._watched.labels) ** 2).mean())


def boosting_for(job: Job) -> Boosting:
    return NumberBoosting(job) if job.problem.spec.is_regression else Boosting(job)


def _squared_misses(rows: Rows, answers: Floats) -> Rows:
    """Scaled to a mean of 1. Intervals count each row once, so there are no weights."""
    squares = (rows.labels - answers) ** 2 + _LEAST_SQUARE
    return Rows(rows.values, squares / squares.mean())
