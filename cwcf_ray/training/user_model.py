"""The user's own scikit-learn-style estimator, given the rows in a form that it can learn from."""

import itertools
import warnings
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np
import pandas as pd
from scipy.special import softmax
from sklearn.base import BaseEstimator, clone, is_classifier, is_regressor
from sklearn.pipeline import Pipeline
from sklearn.utils.validation import has_fit_parameter

from cwcf_ray.core.arrays import Floats, Ints
from cwcf_ray.core.errors import CwcfError, described
from cwcf_ray.core.user_code import call
from cwcf_ray.data.dataset import Rows, strata
from cwcf_ray.data.schema import Schema

# From values to each class's probability or, in regression, to the number.
Predict: TypeAlias = Callable[[Floats], Floats]

_ANSWERS = ("predict_proba", "decision_function", "predict")
_REHEARSAL_ROWS = 300
# As plain numbers, rarer categories share a row of zeros.
_MOST_CATEGORIES = 100


@dataclass(frozen=True)
class UserModel:
    estimator: Any
    schema: Schema
    # Whether it gets a data frame as the user knows it, or an array of numbers with no gaps.
    takes_frames: bool = True
    # Whether it gets the classes themselves, or their positions.
    takes_labels: bool = True

    def fit(self, rows: Rows, seed: int) -> Predict:
        """Fits a copy. Whatever goes wrong in it becomes one line."""
        predict = call(lambda: self._fit(rows, seed), "The model")
        return lambda values: np.asarray(call(lambda: predict(values), "The model"))

    def _fit(self, rows: Rows, seed: int) -> Predict:
        model, count = _seeded(clone(self.estimator, safe=False), seed), len(self.schema.classes)
        shown = self._frame if self.takes_frames else _plain_numbers(self.schema, rows.values)
        if not count:
            model.fit(shown(rows.values), rows.labels, **_weighing(model, rows))
            return lambda values: _numbers(model, shown(values))
        classes = list(self.schema.classes if self.takes_labels else range(count))
        model.fit(shown(rows.values), np.array(classes)[rows.labels], **_weighing(model, rows))
        # It knows only the classes that its rows had.
        seen = getattr(model, "classes_", np.unique(np.array(classes)[rows.labels]))
        places = np.eye(count)[[classes.index(label) for label in seen]]

        def predict(values: Floats) -> Floats:
            beliefs: Floats = _beliefs(model, shown(values), np.asarray(seen)) @ places
            if not (np.isfinite(beliefs) & (beliefs >= 0)).all():
                raise ValueError("it gave a probability that is negative or no number")
            return beliefs

        return predict

    def _frame(self, values: Floats) -> Any:
        def cells(at: int) -> Any:
            column, numbers = self.schema.columns[at], values[:, at].astype(np.float64)
            if column.kind == "numeric":
                return numbers + column.offset
            codes = np.nan_to_num(numbers, nan=-1).astype(np.int64)
            return pd.Categorical.from_codes(codes, column.categories)

        return pd.DataFrame({c.name: cells(at) for at, c in enumerate(self.schema.columns)})


def rehearsed(estimator: Any, schema: Schema, rows: Rows) -> UserModel:
    """Try it on a few rows in each form, so that a model which can't work fails before training."""
    if isinstance(estimator, type):
        raise CwcfError(f"The model must be an instance, as in {estimator.__name__}().")
    if not (hasattr(estimator, "fit") and any(hasattr(estimator, name) for name in _ANSWERS)):
        raise CwcfError(
            f"The model must have the methods fit and predict, and this "
            f"{type(estimator).__name__} does not."
        )
    kind, is_other = (
        ("classifier", is_regressor) if schema.classes else ("regressor", is_classifier)
    )
    if isinstance(estimator, BaseEstimator) and is_other(estimator):
        raise CwcfError(f"The model must be a {kind}, not a {type(estimator).__name__}.")
    few, failures = rows.take(_rehearsal_rows(rows)), []
    for form in itertools.product((True, False), repeat=2):
        model = UserModel(estimator, schema, *form)
        try:
            with warnings.catch_warnings(action="ignore"):
                model._fit(few, 0)(few.values)
        except Exception as error:
            failures.append(described(error).rstrip("."))
        else:
            return model
    on_frames, on_numbers = failures[0], failures[2]
    other = "" if on_numbers == on_frames else f" On plain numbers it failed with {on_numbers}."
    raise CwcfError(f"The model failed with {on_frames}.{other}")


def _rehearsal_rows(rows: Rows) -> Ints:
    """Some of every class, and a gap from every column that has one."""
    order = np.random.default_rng(0).permutation(len(rows))
    labels = strata(rows.labels)
    of_each = [order[labels[order] == label][:20] for label in np.unique(labels)]
    gaps = [np.isnan(column).argmax() for column in rows.values.T]
    return np.unique(np.concatenate([order[:_REHEARSAL_ROWS], *of_each, gaps]))


def _plain_numbers(schema: Schema, training: Floats) -> Callable[[Floats], Floats]:
    """Numbers as they are, with the median in their gaps, and a 0 or 1 for each category."""
    usual = []
    for column, cells in zip(schema.columns, training.T, strict=True):
        present = cells[~np.isnan(cells)]
        if column.kind == "numeric":
            usual.append(np.median(present) if len(present) else 0.0)
        else:
            codes, counts = np.unique(present, return_counts=True)
            usual.append(np.sort(codes[np.argsort(-counts, kind="stable")[:_MOST_CATEGORIES]]))

    def shown(values: Floats) -> Floats:
        blocks = [
            np.nan_to_num(cells, nan=own) + np.float64(column.offset)
            if column.kind == "numeric"
            else cells[:, None] == own
            for column, cells, own in zip(schema.columns, values.T, usual, strict=True)
        ]
        return np.column_stack(blocks).astype(np.float64)

    return shown


def _seeded(model: Any, seed: int) -> Any:
    """One seed gives one policy, so every `random_state` that was left open is set."""
    if hasattr(model, "get_params"):
        names = [name for name, value in model.get_params().items() if value is None]
        model.set_params(**{name: seed % 2**31 for name in names if name.endswith("random_state")})
    return model


def _weighing(model: Any, rows: Rows) -> dict[str, Floats]:
    """The argument of `fit` that gives the rows' weights, if it has one."""
    prefix = ""
    while isinstance(model, Pipeline):
        prefix, model = f"{prefix}{model.steps[-1][0]}__", model.steps[-1][1]
    if rows.weights is None or not has_fit_parameter(model, "sample_weight"):
        return {}
    return {f"{prefix}sample_weight": rows.weights}


def _numbers(model: Any, shown: Any) -> Floats:
    numbers = np.asarray(model.predict(shown), np.float64).reshape(len(shown))
    if not np.isfinite(numbers).all():
        raise ValueError("it predicted something that is not a finite number")
    return numbers


def _beliefs(model: Any, shown: Any, classes: Any) -> Floats:
    if hasattr(model, "predict_proba"):
        return np.asarray(model.predict_proba(shown), np.float64)
    if hasattr(model, "decision_function"):
        scores = np.asarray(model.decision_function(shown), np.float64)
        return np.asarray(softmax(np.c_[-scores, scores] if scores.ndim == 1 else scores, axis=1))
    chosen = np.asarray(model.predict(shown)).reshape(-1, 1) == classes
    if not chosen.any(axis=1).all():
        raise ValueError("it predicted something that is not one of the classes")
    return np.asarray(chosen, np.float64)
