"""How a policy does in each subgroup of rows, and which differences are beyond chance."""

import io
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from scipy.special import stdtr

from cwcf_ray.core import formats
from cwcf_ray.core.arrays import Floats, Ints, Labels
from cwcf_ray.data.dataset import Subgroups
from cwcf_ray.intervals import Estimate, mean_interval, share_interval, standard_error
from cwcf_ray.results.metrics.live_estimate import RowResults
from cwcf_ray.results.trials.records import arrays_name, write_arrays
from cwcf_ray.storage.folder import RunFolder
from cwcf_ray.tasks.task import Task

RECALL, WRONG = "recall", "wrong"
_KEY = "subgroups"
_FILE = arrays_name(_KEY)
# The chance that anything at all is pointed out, if no subgroup truly differs.
_FALSE_ALARM = 0.05


class Measure(NamedTuple):
    # Cost, error, wrong, referred, or `Task.right_measure`.
    kind: str
    # For recall, the class.
    label: int | None = None


@dataclass(frozen=True)
class Figure:
    estimate: Estimate
    # The same mean over the rows outside the subgroup, if there are any.
    rest: float | None
    beyond_chance: bool


@dataclass(frozen=True)
class Subgroup:
    column: str
    name: str
    rows: int
    # It lacks the recall of a class that has no row here.
    figures: dict[Measure, Figure]


class Members(NamedTuple):
    """Each row's label and subgroups."""

    labels: Labels
    columns: Sequence[Subgroups]


class _Series(NamedTuple):
    """A measure's value in each row that counts for it."""

    measure: Measure
    rows: Ints
    values: Floats
    is_share: bool = True
    # The most that its mean can be.
    top: float = 1.0
    weights: Floats | None = None
    # And the least.
    bottom: float = 0.0


def break_down(members: Members, results: RowResults, task: type[Task]) -> list[Subgroup]:
    """Each subgroup is tested against the rest, with Bonferroni's correction for all the tests."""
    series, found, tests = list(_series(members.labels, results, task)), {}, 0
    for column in members.columns:
        for one in series:
            codes = column.codes[one.rows]
            groups = None if results.groups is None else results.groups[one.rows]
            present = np.unique(codes).tolist()
            # A reader is shown either the wrong answers or the error.
            if one.measure.kind != WRONG:
                # Of two subgroups, each is the other's rest.
                tests += len(present) if len(present) > 2 else len(present) - 1
            for code in present:
                found[column.column, code, one.measure] = _compare(one, codes == code, groups)

    def figures(column: str, code: int) -> Iterator[tuple[Measure, Figure]]:
        for one in series:
            if (key := (column, code, one.measure)) in found:
                estimate, rest, chance = found[key]
                yield one.measure, Figure(estimate, rest, chance < _FALSE_ALARM / max(tests, 1))

    return [
        Subgroup(c.column, name, int((c.codes == code).sum()), dict(figures(c.column, code)))
        for c in members.columns
        for code, name in enumerate(c.names)
    ]


def _series(labels: Labels, results: RowResults, task: type[Task]) -> Iterator[_Series]:
    every = np.arange(len(labels))
    yield _Series(Measure("cost"), every, results.costs, False, math.inf)
    is_share, bottom = task.has_bounded_loss, -math.inf if task.has_gains else 0.0
    yield _Series(
        Measure("error"), every, results.losses, is_share, math.inf, results.weights, bottom
    )
    if results.right is not None and task.right_measure == RECALL:
        yield _Series(Measure(WRONG), every, results.each(WRONG))
    if results.referred is not None:
        yield _Series(Measure("referred"), every, results.each("referred"))
    if results.right is not None and task.right_measure != RECALL:
        yield _Series(Measure(task.right_measure), every, results.right * 1.0)
    elif results.right is not None:
        for label in np.unique(labels).tolist():
            rows = np.flatnonzero(labels == label)
            yield _Series(Measure(RECALL, label), rows, results.right[rows] * 1.0)


def _compare(series: _Series, inside: Any, groups: Ints | None) -> tuple[Estimate, Any, float]:
    """The subgroup's estimate, the rest's mean, and the p-value of their difference."""
    values = series.values
    sides = [(values[at], None if groups is None else groups[at]) for at in (inside, ~inside)]
    (own, _), (rest, _) = sides
    interval = share_interval if series.is_share else mean_interval
    weights = None if series.weights is None else series.weights[inside]
    ends = series.bottom, series.top
    estimate = _in_range(interval(*sides[0], weights).clipped(series.bottom), *ends)
    if not len(rest):
        return estimate, None, 1.0
    errors, freedom = zip(*(standard_error(*side) for side in sides), strict=True)
    # Welch's error is too small for a small subgroup that by luck has no rare value, and the
    # pooled one for a small subgroup that has one.
    pooled = standard_error(values, groups)[0] * len(values) / math.sqrt(len(own) * len(rest))
    error, gap = max(math.hypot(*errors), pooled), abs(own.mean() - rest.mean())
    is_testable = error > 0 and min(freedom) > 0
    chance = 2 * float(stdtr(min(freedom), -gap / error)) if is_testable else 1.0
    return estimate, float(np.clip(rest.mean(), *ends)), chance


def _in_range(estimate: Estimate, bottom: float, top: float) -> Estimate:
    """A mean that was corrected for blanks may pass a bound. Its interval moves back with it."""
    value = min(max(estimate.value, bottom), top)
    low, high = (end + (value - estimate.value) for end in (estimate.low, estimate.high))
    return Estimate(value=value, low=min(low, value), high=high).clipped(bottom, top)


def write_members(folder: RunFolder, members: Members) -> None:
    """Keep the test rows' subgroups, if there are any, so that a report needs no data."""
    arrays = {"version": np.array(formats.SUBGROUPS.version), "labels": members.labels}
    for at, (column, names, codes) in enumerate(members.columns):
        arrays |= {f"names.{at}": np.array([column, *names]), f"codes.{at}": codes}
    if members.columns:
        write_arrays(folder, _KEY, arrays)


def read_members(folder: RunFolder) -> Members | None:
    if not folder.exists(_FILE):
        return None
    advice = "Run the same sweep again with --subgroup."
    with (
        formats.SUBGROUPS.reading(folder.location(_FILE), advice) as checked,
        np.load(io.BytesIO(folder.read(_FILE)), allow_pickle=False) as stored,
    ):
        arrays, columns = checked(stored), []
        for at in range(sum(name.startswith("codes.") for name in arrays)):
            column, *names = arrays[f"names.{at}"].tolist()
            columns.append(Subgroups(column, tuple(names), arrays[f"codes.{at}"]))
        return Members(arrays["labels"], columns)
