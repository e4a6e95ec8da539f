"""Rows that lie between the training rows, on which the user's model can show what it knows."""

import math
from typing import NamedTuple

import numpy as np
from scipy.special import ndtr, ndtri

from cwcf_ray.core.arrays import Floats, Ints
from cwcf_ray.data.dataset import Rows

_FOR_EACH_ROW = 40
_MOST_ROWS = 40_000
_MOST_CELLS = 10_000_000
# How a row's normal scores correlate with those of the first of its two parents.
_LIKENESS = 0.8


class SyntheticRows(NamedTuple):
    rows: Rows
    folds: Ints
    # What the user's model says of them.
    beliefs: Floats


def rows_between(train: Rows, folds: Ints, random: np.random.Generator) -> tuple[Floats, Ints]:
    """The values of rows that each have two training rows as parents, and their folds."""
    columns = train.values.shape[1]
    count = min(_FOR_EACH_ROW * len(train), _MOST_ROWS, _MOST_CELLS // columns)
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
