"""Columns of many categories as numbers: how each category shifts the odds of each class."""

from typing import NamedTuple

import numpy as np
from sklearn.preprocessing import TargetEncoder

from cwcf_ray.core.arrays import Floats, Ints, category_rows
from cwcf_ray.data.dataset import Rows
from cwcf_ray.data.prepare.splits import fold_numbers
from cwcf_ray.data.schema import UNSEEN, Schema

# With more categories than this, most have too few rows for a model to learn them one by one.
MANY_CATEGORIES = 20
_FOLDS = 5


class CategoryScores(NamedTuple):
    """Log-odds over the base rate: one for each class, or just the second of two classes."""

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
    folds, classes = fold_numbers(rows, _FOLDS, seed), len(schema.classes)
    is_class = np.eye(classes)[rows.labels][:, int(classes == 2) :]
    scores = {}
    for at, count in many.items():
        codes = category_rows(rows.values[:, at])
        cross_fitted = np.zeros(is_class.shape, np.float32)
        for held in (folds == fold for fold in np.unique(folds) if folds.any()):
            cross_fitted[held] = _table(codes[~held], is_class[~held], count)[codes[held]]
        scores[at] = CategoryScores(_table(codes, is_class, count), cross_fitted)
    return scores


def _table(codes: Ints, is_class: Floats, count: int) -> Floats:
    every = category_rows(np.array([*range(count), np.nan, UNSEEN]))[:, None]
    table = np.zeros((len(every), is_class.shape[1]), np.float32)
    for at, share in enumerate(is_class.mean(axis=0)):
        if 0 < share < 1:
            # The base rate counts as enough rows to hold one of the rarer outcome, and at least 10.
            smooth = max(10.0, 1 / min(share, 1 - share))
            encoder = TargetEncoder(target_type="continuous", smooth=smooth)
            shares = encoder.fit(codes[:, None], is_class[:, at]).transform(every)[:, 0]
            table[:, at] = np.log(shares / (1 - shares) * (1 - share) / share)
    return table
