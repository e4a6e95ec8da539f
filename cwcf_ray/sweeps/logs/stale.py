"""The values that a feature gave while it was otherwise than it is now, as before a vendor broke.

A policy that learned from those would go on paying for what the feature no longer tells.
"""

from collections.abc import Iterator
from functools import partial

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


def find_stale(
    spec: ProblemSpec, values: Floats, empty: Bools, labels: pa.Array, log: Log
) -> tuple[Bools, list[str]]:
    """Rows x features, and what to tell the user. Any first table's rows come before the log's."""
    has = ~spec.blank(values, np.ones(len(spec.prices), bool)) | empty
    first, stale, notes = len(values) - len(log), np.zeros_like(has), []
    explored, classes = log.cases["explored"].to_numpy(), _classes(labels)
    for at in np.flatnonzero(~spec.prices.free):
        feature, samples = spec.prices.features[at], [*_samples(has[:, at], explored, classes)]
        false_alarm = _FALSE_ALARM / len(spec.schema.columns) / len(samples)
        for rows, least in samples:
            rows = rows[:: 1 + len(rows) // _MOST_ROWS]
            for column in feature.columns if len(rows) else ():
                is_numeric = spec.schema.columns[column].kind == "numeric"
                traits = _traits(values[rows, column], is_numeric)
                for change in find_changes(traits, false_alarm, partial(_has_moved, least)):
                    start, end = (0, change.start) if change.end is None else change[1:3]
                    stale[rows[start] if start else 0 : rows[end], at] = True
        if (stale[:, at] & has[:, at]).any():
            notes.append(_note(feature.name, stale[:, at], has[:, at], first, log))
    return stale, notes


def _has_moved(least: float, before: float, after: float) -> bool:
    return abs(after - before) >= least


def _classes(labels: pa.Array) -> Ints:
    if pa.types.is_floating(labels.type):
        return strata(labels.to_numpy(zero_copy_only=False))
    return distinct_texts(pa.chunked_array([labels]))[0]


def _samples(has: Bools, explored: Bools, classes: Ints) -> Iterator[tuple[Ints, float]]:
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


def _note(name: str, stale: Bools, has: Bools, first: int, log: Log) -> str:
    since = max(int(np.flatnonzero(stale)[-1]) + 1 - first, 0)
    time, count = log.cases["time"][since].as_py(), int((stale & has).sum())
    return (
        f"{name!r} has given other values since labelled case {since + 1:,} "
        f"({time:%Y-%m-%d %H:%M} UTC), so {counted(count, 'earlier one')} were left out, and drawn "
        "from those of today. To learn from them all, pass --keep-old-values."
    )
