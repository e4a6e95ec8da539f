"""Rows as the numbers that imputation compares them by."""

import numpy as np
from scipy.special import ndtri

from cwcf_ray.core.arrays import Bools, Floats, Ints
from cwcf_ray.data.dataset import Rows
from cwcf_ray.problem.problem import ProblemSpec

_QUANTILES = 256
# Rarer categories share "none of these". Every class has a channel.
_MOST_CATEGORIES = 12
# With fewer different values, a number is nothing like a normal one.
_LEAST_VALUES = 6
_FURTHEST_SCORE = 5
# The feature of the channels that hold the label and the row's weight.
OUTCOME = -1


class Channels:
    """A number is a standard score, a category is one-hot, and a blank that stays has a flag."""

    def __init__(self, spec: ProblemSpec, train: Rows, blank: Bools) -> None:
        """`blank` is rows x features: what is to be filled."""
        features = spec.prices.feature_of_column
        self._codes = [
            _Code(values, _MOST_CATEGORIES * (column.kind == "categorical"), blank[:, feature])
            for values, column, feature in zip(
                train.values.T, spec.schema.columns, features, strict=True
            )
        ]
        classes = len(spec.schema.classes) * spec.task.has_probabilities
        self._codes += [_Code(values, classes) for values in _label_columns(train)]
        # A weight, such as the sum at stake, may go with the values too.
        self._codes += [] if train.weights is None else [_Code(train.weights, 0)]
        widths = np.array([code.width for code in self._codes])
        owners = np.append(features, [OUTCOME] * (len(widths) - len(features)))
        self.feature: Ints = owners.repeat(widths)
        # The channels that hold a number of many values.
        self.smooth: Ints = (widths.cumsum() - widths)[[code.is_smooth for code in self._codes]]

    def of(self, rows: Rows) -> Floats:
        columns = [*rows.values.T, *_label_columns(rows), rows.weighted(np.ones(len(rows)))]
        parts = (code.of(values) for code, values in zip(self._codes, columns, strict=False))
        return np.hstack([part.astype(np.float32) for part in parts])


def _label_columns(rows: Rows) -> Floats:
    return rows.labels.reshape(len(rows), -1).T


class _Code:
    def __init__(self, values: Floats, categories: int, filled: Bools | bool = False) -> None:
        """With no `categories`, it is a number's."""
        missing = np.isnan(values)
        present = np.sort(values[~missing]).astype(np.float64)
        self._has_flag, self._is_category = bool((missing > filled).any()), categories > 0
        if categories or not len(present):
            codes, counts = np.unique(present, return_counts=True)
            self._knots = codes[np.argsort(-counts, kind="stable")[:categories]]
            self._is_category = True
        else:
            self._knots = np.unique(np.quantile(present, np.linspace(0, 1, _QUANTILES)))
            ranks = sum(np.searchsorted(present, self._knots, side) for side in ("left", "right"))
            distances = (self._knots - present.mean()) / (present.std() or 1)
            # Ranks spread a crowded range, and distances keep linear relations.
            normal = ndtri((ranks + 1) / (2 * len(present) + 2))
            self._scores = (normal + distances.clip(-_FURTHEST_SCORE, _FURTHEST_SCORE)) / 2
        self.is_smooth = not self._is_category and len(np.unique(present)) >= _LEAST_VALUES
        self.width = (len(self._knots) if self._is_category else 1) + self._has_flag

    def of(self, values: Floats) -> Floats:
        own: Floats
        if self._is_category:
            # Doubled, an even split has a standard score's variance.
            own = 2.0 * (values[:, None] == self._knots)
        else:
            own = np.nan_to_num(np.interp(values, self._knots, self._scores))[:, None]
        return np.column_stack([own, 2.0 * np.isnan(values)]) if self._has_flag else own
