"""An ensemble of ordinary models on all features. Its held-out beliefs soften the labels."""

import math
from dataclasses import replace

import numpy as np

from cwcf_ray.agents.rollout import chunks
from cwcf_ray.core.arrays import Floats, Ints
from cwcf_ray.core.spare_cores import side_by_side
from cwcf_ray.data.dataset import Rows
from cwcf_ray.problem.problem import Problem
from cwcf_ray.tasks.ensemble import Blend, Ensemble, Fit
from cwcf_ray.training.fast.preparation.synthetic_rows import SyntheticRows, rows_between
from cwcf_ray.training.user_model import UserModel

# Rows x channels x √classes that a built-in model learns from. It bounds their time to seconds.
_MOST_WORK = 750_000
_LEAST_PROBABILITY = 1e-4
_BLOCK_ROWS = 20_000


class _CrossFitted:
    """A model for each fold of the training rows, fitted without that fold."""

    def __init__(
        self, ensemble: Ensemble, fit: Fit, rows: Rows, folds: Ints, most_rows: int, seed: int
    ) -> None:
        self._ensemble, self._by_fold, random = ensemble, {}, np.random.default_rng(seed)
        for fold in np.unique(folds).tolist():
            kept = random.permutation(np.flatnonzero(folds != fold))[:most_rows]
            if len(np.unique(rows.labels[kept])) > 1:
                held_out = rows.take(random.permutation(np.flatnonzero(folds == fold))[:most_rows])
                self._by_fold[fold] = fit(rows.take(kept), held_out, seed + fold)

    def scores(self, values: Floats, folds: Ints) -> Floats:
        """Each row's come from a model that never saw it. Fold 0 was seen by none of them."""
        ensemble = self._ensemble
        total, count = np.zeros((len(values), ensemble.width)), np.zeros((len(values), 1))
        for fold, predict in self._by_fold.items():
            if len(unseen := np.flatnonzero((folds == fold) | (folds == 0))):
                total[unseen] += ensemble.scores(predict(values[unseen]), _LEAST_PROBABILITY)
                count[unseen] += 1
        return (total / np.maximum(count, 1)).astype(ensemble.score_type)


def _in_blocks(model: _CrossFitted, values: Floats, folds: Ints) -> Floats:
    blocks = chunks(len(values), _BLOCK_ROWS)
    return np.concatenate([*side_by_side(lambda at: model.scores(values[at], folds[at]), blocks)])


class SoftLabels:
    """`folds`, `encoded` and the beliefs are for the training rows and then the validation rows."""

    def __init__(self, whole: Problem, encoded: Floats, folds: Ints, seed: int) -> None:
        task, train = whole.spec.task, whole.data.train
        self._data, self._folds, self._seed = whole.data, folds, seed
        self._ensemble = ensemble = task.ensemble()
        labels = task.models.encode(train.labels)
        self._rows = replace(train, values=encoded[: len(train)], labels=labels)
        most = max(1000, int(_MOST_WORK / encoded.shape[1] / math.sqrt(task.outputs - 1)))
        # Boosting has the time for twice as many rows.
        fits = (ensemble.boosting, 2 * most), (ensemble.extra_trees, most), (ensemble.linear, most)
        models = list(side_by_side(lambda way: self._cross_fit(way[0], self._rows, way[1]), fits))
        self._scores = [_in_blocks(model, encoded, folds) for model in models]
        self._blend = self._fit_blend(self._scores)
        # The share of the built-in models' loss that the user's model removes.
        self.lead = 0.0

    @property
    def beliefs(self) -> Floats:
        return self._blend.beliefs(self._scores)

    @property
    def relative_loss(self) -> float:
        """The ensemble's loss, as a share of that of knowing no feature."""
        return self._blend.loss / self._fit_blend([np.zeros_like(self._scores[0])]).loss

    def add_user_model(self, model: UserModel) -> None:
        """It sees all features, shortlisted or not."""
        train, validation = self._data.train, self._data.validation
        self._user = self._cross_fit(lambda rows, _, seed: model.fit(rows, seed), train, len(train))
        values = np.concatenate([train.values, validation.values])
        self._scores.append(self._user.scores(values, self._folds))
        before, self._blend = self._blend.loss, self._fit_blend(self._scores)
        self.lead = 1 - self._blend.loss / before if before else 0.0

    def synthetic_rows(self) -> SyntheticRows:
        """The user's model knows more than its beliefs at the few real rows can show."""
        train, random = self._data.train, np.random.default_rng(self._seed)
        values, folds = rows_between(train, self._folds[: len(train)], random)
        scores, real = self._user.scores(values, folds), self._scores[-1][: len(train)]
        labels, beliefs = self._ensemble.draw(scores, real, self._rows, random)
        weights = None if train.weights is None else np.ones(len(values), train.weights.dtype)
        return SyntheticRows(Rows(values, labels, weights), folds, beliefs)

    def _cross_fit(self, fit: Fit, rows: Rows, most_rows: int) -> _CrossFitted:
        folds = self._folds[: len(rows)]
        return _CrossFitted(self._ensemble, fit, rows, folds, most_rows, self._seed)

    def _fit_blend(self, scores: list[Floats]) -> Blend:
        return self._ensemble.blend([each[: len(self._rows)] for each in scores], self._rows)
