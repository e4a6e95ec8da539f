"""Teachers of a number: ordinary regressors, whose held-out answers steady the labels."""

from collections.abc import Callable
from dataclasses import replace
from typing import TypeAlias

import numpy as np
from scipy.optimize import nnls
from sklearn.ensemble import ExtraTreesRegressor
from sklearn.linear_model import RidgeCV

from cwcf_ray.core.arrays import Floats, Ints
from cwcf_ray.data.dataset import Rows
from cwcf_ray.problem.problem import Problem
from cwcf_ray.training.fast.lessons import MOST_WORK, MadeRows, rows_between
from cwcf_ray.training.fast.teachers import boosted, fit_each_fold
from cwcf_ray.training.fast.trees import boosting_settings
from cwcf_ray.training.user_model import Predict, UserModel

# Learns from some rows, and may stop by others. It is told a seed.
_Teacher: TypeAlias = Callable[[Rows, Rows, int], Predict]


def _boosting(rows: Rows, held_out: Rows, seed: int) -> Predict:
    trees = boosted(boosting_settings(None, len(rows), seed), rows, held_out, 250)
    return lambda values: np.asarray(trees.predict(values, num_threads=1))


def _extra_trees(rows: Rows, held_out: Rows, seed: int) -> Predict:
    forest = ExtraTreesRegressor(
        24, min_samples_split=4, max_features=0.3, random_state=seed % 2**32
    )
    predict: Predict = forest.fit(rows.values, rows.labels, rows.weights).predict
    return predict


def _linear(rows: Rows, held_out: Rows, seed: int) -> Predict:
    model = RidgeCV(np.logspace(-1, 4, 11))
    predict: Predict = model.fit(rows.values.astype(np.float64), rows.labels, rows.weights).predict
    return predict


# Each with how many times the usual number of rows it has the time for.
_TEACHERS: tuple[tuple[_Teacher, int], ...] = ((_boosting, 2), (_extra_trees, 1), (_linear, 1))


class _CrossFitted:
    """A teacher for each fold of the training rows, fitted without that fold."""

    def __init__(self, teacher: _Teacher, rows: Rows, folds: Ints, most: int, seed: int) -> None:
        self._by_fold = fit_each_fold(teacher, rows, folds, most, seed)

    def answers(self, values: Floats, folds: Ints) -> Floats:
        """Each row's comes from a teacher that never saw it. Fold 0 was seen by none of them."""
        total, count = np.zeros((2, len(values)))
        for fold, predict in self._by_fold.items():
            if len(unseen := np.flatnonzero((folds == fold) | (folds == 0))):
                total[unseen] += predict(values[unseen])
                count[unseen] += 1
        return total / np.maximum(count, 1)


class NumberLessons:
    """The twin of `Lessons`. A belief is the teachers' blended answer, as a standard score."""

    def __init__(self, whole: Problem, encoded: Floats, folds: Ints, seed: int) -> None:
        self._whole, self._folds, self._seed = whole, folds, seed
        train, self._scale = whole.data.train, whole.spec.regression.scale
        self._rows = replace(
            train, values=encoded[: len(train)], labels=self._scale.standard(train.labels)
        )
        most = max(1000, MOST_WORK // encoded.shape[1])
        self._opinions = [
            _CrossFitted(teacher, self._rows, folds[: len(train)], share * most, seed).answers(
                encoded, folds
            )
            for teacher, share in _TEACHERS
        ]
        # The doubt is the share of the variance that the teachers leave.
        self.beliefs, self.doubt = self._blend()
        # The share of the built-in teachers' squared error that the user's model removes.
        self.lead = 0.0

    def hear(self, model: UserModel) -> None:
        """Add the user's model to the teachers. It sees all features, shortlisted or not."""
        train, validation = self._whole.data.train, self._whole.data.validation

        def teacher(rows: Rows, held_out: Rows, seed: int) -> Predict:
            predict = model.fit(rows, seed)
            return lambda values: self._scale.standard(predict(values))

        folds = self._folds[: len(train)]
        self._model = _CrossFitted(teacher, train, folds, len(train), self._seed)
        values = np.concatenate([train.values, validation.values])
        self._opinions.append(self._model.answers(values, self._folds))
        before, (self.beliefs, self.doubt) = self.doubt, self._blend()
        self.lead = 1 - self.doubt / before if before else 0.0

    def make_rows(self) -> MadeRows:
        """Each one's label misses the model's answer by as much as some real row's does."""
        train, random = self._whole.data.train, np.random.default_rng(self._seed)
        values, folds = rows_between(train, self._folds[: len(train)], random)
        answers = self._model.answers(values, folds)
        misses = self._rows.labels - self._opinions[-1][: len(train)]
        scores = answers + random.choice(misses, len(answers))
        weights = None if train.weights is None else np.ones(len(values), train.weights.dtype)
        labels = self._scale.mean + self._scale.deviation * scores
        return MadeRows(Rows(values, labels, weights), folds, answers)

    def _blend(self) -> tuple[Floats, float]:
        """The blend of least squared error with no negative weight, and that error."""
        opinions, rows = np.column_stack(self._opinions), self._rows
        roots = np.sqrt(rows.weighted(np.ones(len(rows))))
        weights, residual = nnls(roots[:, None] * opinions[: len(rows)], roots * rows.labels)
        return opinions @ weights, float(residual**2 / (roots @ roots))
