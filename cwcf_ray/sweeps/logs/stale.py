"""What a feature gave while it was otherwise than it is now, as before a vendor broke.

A policy that learned from those values would go on paying for what the feature no longer tells.
"""

from collections.abc import Iterator
from functools import partial
from typing import NamedTuple, TypeAlias

import numpy as np
import pyarrow as pa

from cwcf_ray.core.arrays import Bools, Floats, Ints
from cwcf_ray.core.text import counted
from cwcf_ray.data.cells.conversion import distinct_texts
from cwcf_ray.data.dataset import strata
from cwcf_ray.data.log.reading import Log
from cwcf_ray.problem.problem import ProblemSpec
from cwcf_ray.serving.watching.changes import find_changes

_FALSE_ALARM = 0.001
# The share of values that must have moved: in a fair sample, and among the cases that bought it,
# which also change when another feature does.
_FAIR_MOVE, _BUYERS_MOVE = 0.25, 0.4
_NEARLY_ALL = 0.9
_QUANTILES, _MOST_CATEGORIES = (0.1, 0.3, 0.5, 0.7, 0.9), 5
# These bound the time.
_MOST_ROWS, _MOST_CLASSES = 20_000, 10
# To be called useless, a feature needs so many values of today, and p-values beyond these.
_LEAST_ROWS, _NO_BEARING, _CLEAR_BEARING = 100, 0.005, 1e-12

# A column's values, and whether they are numbers.
_Column: TypeAlias = tuple[Floats, bool]
_Sample: TypeAlias = tuple[Ints, float]


class Changes(NamedTuple):
    # Rows x features.
    stale: Bools
    # The features that tell nothing today.
    useless: list[str]
    notes: list[str]


def find_stale(
    spec: ProblemSpec, values: Floats, empty: Bools, labels: pa.Array, log: Log
) -> Changes:
    """Any first table's rows come before the log's."""
    has = ~spec.blank(values, np.ones(len(spec.prices), bool)) | empty
    found, classes = Changes(np.zeros_like(has), [], []), _classes(labels)
    explored = log.cases["explored"].to_numpy()
    for at in np.flatnonzero(~spec.prices.free):
        name, columns = spec.prices.names[at], spec.prices.features[at].columns
        own = [(values[:, c], spec.schema.columns[c].kind == "numeric") for c in columns]
        samples = [*_samples(has[:, at], explored, classes)]
        stale = _stale_rows(own, samples, _FALSE_ALARM / len(spec.schema.columns) / len(samples))
        found.stale[:, at], old, new = stale, has[:, at] & stale, has[:, at] & ~stale
        if old.any():
            found.notes.append(_note(name, stale, int(old.sum()), log))
        if _is_useless(own, classes, old, new):
            found.useless.append(name)
            found.notes.append(
                f"Today {name!r} tells nothing of the label, so no policy buys it. "
                "Check its source."
            )
    return found


def _stale_rows(columns: list[_Column], samples: list[_Sample], false_alarm: float) -> Bools:
    """Those before a change that lasts, and those within one that ends."""
    stale = np.zeros(len(columns[0][0]), bool)
    for every, least in samples:
        rows = every[:: 1 + len(every) // _MOST_ROWS]
        for values, is_numeric in columns if len(rows) else ():
            traits = _traits(values[rows], is_numeric)
            for change in find_changes(traits, false_alarm, partial(_has_moved, least)):
                start, end = (0, change.start) if change.end is None else change[1:3]
                stale[rows[start - 1] + 1 if start else 0 : rows[end]] = True
    return stale


def _is_useless(columns: list[_Column], classes: Ints, old: Bools, new: Bools) -> bool:
    """Its `new` rows show no bearing on the label, and it is stuck or its `old` ones showed much.

    A feature that tells only together with others never showed any, and is kept.
    """
    if new.sum() < _LEAST_ROWS or _chance_of_bearing(columns, classes, new) < _NO_BEARING:
        return False
    if all(len(np.unique(own[new & ~np.isnan(own)])) <= 1 for own, _ in columns):
        return True
    # No more old rows of a class than new ones, so that as much would have shown in either.
    of_class = (classes == label for label in np.unique(classes))
    old = np.any([own & old & ((own & old).cumsum() <= new[own].sum()) for own in of_class], axis=0)
    return bool(old.any()) and _chance_of_bearing(columns, classes, old) < _CLEAR_BEARING


def _chance_of_bearing(columns: list[_Column], classes: Ints, rows: Bools) -> float:
    """The p-value of a G-test of each trait against the classes, with Bonferroni's correction."""
    # scipy is slow to import.
    from scipy.stats import chi2_contingency

    codes = np.unique(classes[rows], return_inverse=True)[1]
    chances = []
    for trait in (t for values, is_numeric in columns for t in _traits(values[rows], is_numeric)):
        if np.ptp(trait):
            counts = [np.bincount(codes, side) for side in (trait, 1 - trait)]
            chances.append(chi2_contingency(counts, lambda_="log-likelihood").pvalue)
    return float(min(chances, default=1) * max(len(chances), 1))


def _has_moved(least: float, before: float, after: float) -> bool:
    return abs(after - before) >= least


def _classes(labels: pa.Array) -> Ints:
    if pa.types.is_floating(labels.type):
        return strata(labels.to_numpy(zero_copy_only=False))
    return distinct_texts(pa.chunked_array([labels]))[0]


def _samples(has: Bools, explored: Bools, classes: Ints) -> Iterator[_Sample]:
    """Rows in order of time that should be alike throughout, and how far they may move."""
    first = len(has) - len(explored)
    in_log = np.arange(len(has)) >= first
    fair = has & in_log
    if has[first:].mean() < _NEARLY_ALL:
        fair[first:] &= explored
    if first and has[:first].mean() >= _NEARLY_ALL:
        fair[:first] = has[:first]
    yield np.flatnonzero(fair), _FAIR_MOVE
    # A value may keep its spread, and yet lose its bearing on the label.
    for own in np.argsort(-np.bincount(classes))[:_MOST_CLASSES]:
        yield np.flatnonzero(has & in_log & (classes == own)), _BUYERS_MOVE


def _traits(values: Floats, is_numeric: bool) -> list[Floats]:
    """Each is 0 or 1 for each row."""
    present = values[~np.isnan(values)]
    traits = [np.isnan(values)]
    if is_numeric and len(present):
        traits += [values > edge for edge in np.unique(np.quantile(present, _QUANTILES))]
    codes, counts = np.unique(present, return_counts=True)
    commonest = codes[np.argsort(-counts)[: 1 if is_numeric else _MOST_CATEGORIES]]
    return [trait * 1.0 for trait in (*traits, *(values == code for code in commonest))]


def _note(name: str, stale: Bools, count: int, log: Log) -> str:
    since = max(int(np.flatnonzero(stale)[-1]) + 1 - (len(stale) - len(log)), 0)
    return (
        f"{name!r} has given other values since labelled case {since + 1:,} "
        f"({log.cases['time'][since].as_py():%Y-%m-%d %H:%M} UTC), so those of "
        f"{counted(count, 'earlier case')} are left out. To learn from them too, pass "
        "--keep-old-values."
    )
