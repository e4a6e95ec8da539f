"""Fit the encoding of each column, on training rows alone."""

from statistics import NormalDist
from typing import Literal, TypeAlias

import numpy as np

from cwcf_ray.agents.predictors.encoding import ColumnCode, Encoding
from cwcf_ray.core.arrays import Floats
from cwcf_ray.data.schema import Column
from cwcf_ray.problem.problem import Problem

_Scaling: TypeAlias = Literal["standard", "quantile", "blended"]

_MOST_ROWS = 100_000
# Rarer categories share "none of these".
_MOST_CATEGORIES = 100
_QUANTILES = 48
# Beyond this many typical deviations from the median, a value has no say in the scale.
_OUTLIER = 12
# Standard scores keep their value up to 5, and then flatten.
_SCORES = np.array([-5000, -50, -10, -5, 5, 10, 50, 5000])
_LEVELS = np.array([-8, -7, -6, -5, 5, 6, 7, 8])


def fit_encoding(problem: Problem, scaling: _Scaling) -> Encoding:
    values = problem.data.train.values
    if len(values) > _MOST_ROWS:
        values = values[np.random.default_rng(0).choice(len(values), _MOST_ROWS, replace=False)]
    columns = enumerate(problem.spec.schema.columns)
    codes = [_fit_column(column, values[:, index], scaling) for index, column in columns]
    return Encoding(codes, problem.spec.prices)


def _fit_column(column: Column, values: Floats, scaling: _Scaling) -> ColumnCode:
    missing = np.isnan(values)
    flags_missing = bool(missing.any())
    present = values[~missing].astype(np.float64)
    if column.kind == "categorical":
        counts = np.bincount(present[present >= 0].astype(np.int64), minlength=1)
        commonest = np.argsort(-counts, kind="stable")[:_MOST_CATEGORIES]
        codes = tuple(sorted(commonest.tolist()))
        return ColumnCode(form="one-hot", codes=codes, flags_missing=flags_missing)
    distinct = np.unique(present)
    knots: Floats
    levels: Floats
    if len(distinct) < 2:
        knots, levels = np.zeros(1), np.zeros(1)
    elif len(distinct) == 2:
        # Dividing a rare flag by its deviation would make it huge, so it is centred and doubled.
        knots, levels = distinct, 2 * (np.array([0, 1]) - (present == distinct[1]).mean())
    else:
        curves = {"standard": _standard, "quantile": _quantile, "blended": _blended}
        knots, levels = curves[scaling](present)
    return ColumnCode(
        form="curve",
        knots=tuple(knots.tolist()),
        levels=tuple(levels.tolist()),
        flags_missing=flags_missing,
    )


def _standard(values: Floats) -> tuple[Floats, Floats]:
    distance = np.abs(values - np.median(values))
    # Distinct values count once here, so a sentinel can't set the scale by being frequent.
    typical = max(np.median(distance), np.median(np.unique(distance)))
    usual = values[distance <= _OUTLIER * typical]
    return usual.mean() + usual.std() * _SCORES, _LEVELS.astype(np.float64)


def _quantile(values: Floats) -> tuple[Floats, Floats]:
    """Send each value to the normal score of its rank. Tied values take their middle rank."""
    normal = NormalDist()
    ordered = np.sort(values)
    shares = [0, *(normal.cdf(score) for score in np.linspace(-3, 3, _QUANTILES)), 1]
    knots = np.unique(np.quantile(ordered, shares, method="nearest"))
    ranks = (np.searchsorted(ordered, knots) + np.searchsorted(ordered, knots, "right")) / 2
    return knots, np.array([normal.inv_cdf(rank / len(ordered)) for rank in ranks])


def _blended(values: Floats) -> tuple[Floats, Floats]:
    """Halfway between the two: ranks spread a crowded range, and distances still count."""
    curves = _standard(values), _quantile(values)
    knots = np.union1d(curves[0][0], curves[1][0])
    return knots, np.mean([np.interp(knots, *curve) for curve in curves], axis=0)
