"""What the teachers have to tell of a table: beliefs for its rows, and rows of their own making."""

import math
from dataclasses import dataclass, replace

import numpy as np
from scipy.special import ndtr, ndtri

from cwcf_ray.core.arrays import Floats, Ints, softmax
from cwcf_ray.data.dataset import Rows
from cwcf_ray.problem.problem import Problem
from cwcf_ray.training.fast.teachers import TEACHERS, Blend, CrossFitted, fit_blend
from cwcf_ray.training.user_model import UserModel

# Rows x channels x √classes that a built-in teacher learns from. It bounds their time to seconds.
MOST_WORK = 750_000
_MADE_FOR_EACH_ROW = 40
_MOST_MADE_ROWS = 40_000
_MOST_MADE_CELLS = 10_000_000
# How a made row's normal scores correlate with those of the first of its two parents.
_LIKENESS = 0.8


@dataclass(frozen=True)
class MadeRows:
    """Rows that lie between the training rows, with what the user's model says of them."""

    rows: Rows
    folds: Ints
    beliefs: Floats


class Lessons:
    """`folds`, `encoded` and the beliefs are for the training rows and then the validation rows."""

    def __init__(self, whole: Problem, encoded: Floats, folds: Ints, seed: int) -> None:
        self._whole, self._folds, self._seed = whole, folds, seed
        self._train = train = whole.data.train
        self._classes = classes = whole.spec.target.outputs
        rows = replace(train, values=encoded[: len(train)])
        most = max(1000, int(MOST_WORK / encoded.shape[1] / math.sqrt(classes - 1)))
        self._opinions = [
            CrossFitted(
                teacher, rows, folds[: len(train)], classes, share * most, seed
            ).log_beliefs(encoded, folds)
            for teacher, share in TEACHERS
        ]
        self._blend = self._fit(self._opinions)
        # The share of the built-in teachers' log-loss that the user's model removes.
        self.lead = 0.0

    @property
    def beliefs(self) -> Floats:
        return self._unweighted(self._blend.log_beliefs(self._opinions))

    @property
    def doubt(self) -> float:
        """The teachers' log-loss, as a share of that of knowing no feature."""
        return self._blend.loss / self._fit([np.zeros_like(self._opinions[0])]).loss

    def hear(self, model: UserModel) -> None:
        """Add the user's model to the teachers. It sees all features, shortlisted or not."""
        train, validation = self._train, self._whole.data.validation
        self._model = CrossFitted(
            lambda rows, _, __, seed: model.fit(rows, seed),
            train,
            self._folds[: len(train)],
            self._classes,
            len(train),
            self._seed,
        )
        values = np.concatenate([train.values, validation.values])
        self._opinions.append(self._model.log_beliefs(values, self._folds))
        before, self._blend = self._blend, self._fit(self._opinions)
        self.lead = 1 - self._blend.loss / before.loss

    def make_rows(self) -> MadeRows:
        """The model that was heard knows more than its beliefs at the few real rows can show."""
        train, random = self._train, np.random.default_rng(self._seed)
        values, folds = rows_between(train, self._folds[: len(train)], random)
        opinion, count = self._model.log_beliefs(values, folds), len(values)
        beliefs = self._unweighted(self._fit(self._opinions[-1:]).log_beliefs([opinion]))
        labels = (beliefs.cumsum(axis=1)[:, :-1] < random.random((count, 1))).sum(axis=1)
        weights = None if train.weights is None else np.ones(count, train.weights.dtype)
        return MadeRows(Rows(values, labels, weights), folds, beliefs)

    def _fit(self, opinions: list[Floats]) -> Blend:
        train = self._train
        mass = train.weighted(self._whole.spec.target.sampling_weights(train))
        return fit_blend([opinion[: len(train)] for opinion in opinions], train.labels, mass)

    def _unweighted(self, log_beliefs: Floats) -> Floats:
        return softmax(log_beliefs - np.log(self._whole.spec.classification.class_weights))


def rows_between(train: Rows, folds: Ints, random: np.random.Generator) -> tuple[Floats, Ints]:
    """The values of rows that each have two training rows as parents, and their folds."""
    columns = train.values.shape[1]
    count = min(_MADE_FOR_EACH_ROW * len(train), _MOST_MADE_ROWS, _MOST_MADE_CELLS // columns)
    first = random.integers(len(train), size=count)
    # Both parents are of one fold, so that a member which never sees it stays a fair judge.
    second = first.copy()
    for fold in np.unique(folds):
        own = np.flatnonzero(folds[first] == fold)
        second[own] = random.permutation(first[own])
    values = np.stack([_offspring(c, first, second, random) for c in train.values.T], axis=1)
    return values, folds[first]


def _offspring(column: Floats, first: Ints, second: Ints, random: np.random.Generator) -> Floats:
    """Mixes the parents' normal scores, which keeps each column's values and their correlations."""
    order, scores = np.lexsort((random.random(len(column)), column)), np.empty(len(column))
    scores[order] = ndtri((np.arange(len(column)) + 0.5) / len(column))
    mixed = _LIKENESS * scores[first] + math.sqrt(1 - _LIKENESS**2) * scores[second]
    ranks = np.minimum(ndtr(mixed) * len(column), len(column) - 1).astype(np.int64)
    values: Floats = column[order[ranks]]
    return values
