"""Columns of many categories as numbers: how each category shifts the label."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from sklearn.preprocessing import TargetEncoder

from cwcf_ray.core.arrays import Floats, Ints, category_rows
from cwcf_ray.data.dataset import Rows
from cwcf_ray.data.prepare.splits import fold_numbers
from cwcf_ray.data.schema import UNSEEN, Schema
from cwcf_ray.tasks.choice.belief import LossScale
from cwcf_ray.tasks.regression.belief import Scale

# With more categories than this, most have too few rows for a model to learn them one by one.
MANY_CATEGORIES = 20
_FOLDS = 5
_SMOOTHING_ROWS = 10.0


class CategoryScores(NamedTuple):
    """Log-odds over the base rate: one for each class, or just the second of two classes.

    In regression, the one score is the category's mean label, as a standard score. In a choice
    there is such a mean for each part of a belief.
    """

    # A row for each category's code, then one for a missing value and one for an unseen one.
    table: Floats
    # For the rows that were encoded, each from the other folds, so that none sees its own label.
    cross_fitted: Floats


def encode_categories(schema: Schema, rows: Rows, seed: int) -> dict[int, CategoryScores]:
    """By the column's position, for each column of many categories."""
    many = {
        at: len(column.categories)
        for at, column in enumerate(schema.columns)
        if column.kind == "categorical" and len(column.categories) > MANY_CATEGORIES
    }
    if not many:
        return {}
    folds, classes = fold_numbers(rows, _FOLDS, seed), len(schema.classes) * (not schema.losses)
    table: Callable[[Ints, Floats, int], Floats] = _log_odds if classes else _means
    truths: Floats
    if classes:
        truths = np.eye(classes)[rows.labels][:, int(classes == 2) :]
    elif schema.losses:
        truths = LossScale.of(rows).standard(rows.labels)
    else:
        truths = Scale.of(rows).standard(rows.labels)[:, None]
    scores = {}
    for at, count in many.items():
        codes = category_rows(rows.values[:, at])
        cross_fitted = np.zeros(truths.shape, np.float32)
        for held in (folds == fold for fold in np.unique(folds) if folds.any()):
            cross_fitted[held] = table(codes[~held], truths[~held], count)[codes[held]]
        scores[at] = CategoryScores(table(codes, truths, count), cross_fitted)
    return scores


def _log_odds(codes: Ints, is_class: Floats, count: int) -> Floats:
    table = np.zeros((count + 2, is_class.shape[1]), np.float32)
    for at, share in enumerate(is_class.mean(axis=0)):
        if 0 < share < 1:
            # The base rate counts as enough rows to hold one of the rarer outcome, and at least 10.
            smooth = max(_SMOOTHING_ROWS, 1 / min(share, 1 - share))
            shares = _smoothed_means(codes, is_class[:, at], count, smooth)[:, 0]
            table[:, at] = np.log(shares / (1 - shares) * (1 - share) / share)
    return table


def _means(codes: Ints, scores: Floats, count: int) -> Floats:
    means = [_smoothed_means(codes, each, count, _SMOOTHING_ROWS) for each in scores.T]
    return np.hstack(means, dtype=np.float32)


def _smoothed_means(codes: Ints, amounts: Floats, count: int, smooth: float) -> Floats:
    every = category_rows(np.array([*range(count), np.nan, UNSEEN]))[:, None]
    encoder = TargetEncoder(target_type="continuous", smooth=smooth)
    return np.asarray(encoder.fit(codes[:, None], amounts).transform(every))
