"""Forests in the place of `Boosting`, for a task whose models are forests."""

from dataclasses import replace

import numpy as np

from cwcf_ray.agents.predictors.encoding import Encoding
from cwcf_ray.agents.predictors.forest import ForestPredictor
from cwcf_ray.baselines.boosted.boosting import Boosting
from cwcf_ray.baselines.time_cap import TimeCap
from cwcf_ray.core.arrays import Floats, Ints
from cwcf_ray.data.dataset import Rows
from cwcf_ray.data.prepare.thinning import thin
from cwcf_ray.problem.problem import Problem
from cwcf_ray.trees.forest import Forest

_TREES, _ROUGH_TREES = 60, 16
# These bound a forest's time and its size.
_MOST_ROWS, _ROUGH_ROWS = 10_000, 2000


class Forests:
    def __init__(self, problem: Problem, rows: tuple[Rows, Rows], seed: int, cap: TimeCap) -> None:
        """It learns from the first `rows`, and compares sets of columns on the second."""
        self.problem, self.cap, self._seed = problem, cap, seed
        self._models = models = problem.spec.task.models
        assert models.forests
        self._forests = models.forests
        self._train, self._validation = (replace(r, labels=models.encode(r.labels)) for r in rows)

    def prepare(self) -> Floats:
        """The features' importances."""
        owners = self.problem.spec.prices.feature_of_column
        forest = self._grow(np.arange(len(owners)), _ROUGH_TREES, _ROUGH_ROWS)
        return np.bincount(owners, forest.importances(self._forests.deciding)).astype(np.float64)

    def predictor(self, columns: Ints, seconds: float, raw: Encoding) -> ForestPredictor:
        return ForestPredictor(raw, self._grow(columns, _TREES, _MOST_ROWS))

    def rough_loss(self, columns: Ints) -> float:
        forest = self._grow(columns, _ROUGH_TREES, _ROUGH_ROWS)
        return self._models.loss(forest.means(self._validation.values), self._validation)

    def _grow(self, columns: Ints, trees: int, most_rows: int) -> Forest:
        rows = thin(self._train, most_rows, self._seed)[0]
        reads = np.isin(np.arange(rows.values.shape[1]), columns)
        return self._forests.grow(rows, np.tile(reads, (trees, 1)), self._seed)


def tree_models(
    problem: Problem, rows: tuple[Rows, Rows], seed: int, cap: TimeCap
) -> Boosting | Forests:
    return (Forests if problem.spec.task.models.forests else Boosting)(problem, rows, seed, cap)
