"""Score a saved policy on a file of new labelled rows, and notice drift."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from cwcf_ray.agents.rollout import Outcomes, play
from cwcf_ray.core.arrays import Bools, Floats, Ints, Labels
from cwcf_ray.core.errors import CwcfError
from cwcf_ray.core.text import counted
from cwcf_ray.data.dataset import Rows
from cwcf_ray.data.prepare.labels import is_labelled
from cwcf_ray.data.prepare.new_rows import NewRows
from cwcf_ray.data.prepare.subgroups import read_subgroups
from cwcf_ray.problem.episodes import STOP
from cwcf_ray.results.analysis.subgroups import Members, Subgroup, break_down
from cwcf_ray.results.metrics.live_estimate import RowResults
from cwcf_ray.results.metrics.missing_values import (
    can_read_gaps,
    is_clearly_worse,
    play_on_ordering,
)
from cwcf_ray.results.metrics.scores import Scores, score_rows
from cwcf_ray.serving.cases.limits import Limits
from cwcf_ray.serving.cases.table import table_decisions
from cwcf_ray.serving.files.batches import BatchedFile, Spread
from cwcf_ray.serving.files.drift import DriftWatch, Shift, cost_drifted
from cwcf_ray.serving.policy import Policy
from cwcf_ray.settings.problem import FileSettings

_MOST_SHIFTS_NAMED = 8


@dataclass(frozen=True)
class LabelledFile:
    source: str
    settings: FileSettings
    label: str
    weight: str | None = None
    # Only the rows in which each of these columns holds its text.
    where: dict[str, str] = field(default_factory=dict)
    # The columns to break the scores down by.
    subgroups: Sequence[str] = ()


@dataclass(frozen=True)
class Evaluation:
    rows: int
    scores: Scores
    # Feature -> the share of rows that bought it.
    bought: dict[str, float]
    warnings: list[str]
    # With gaps found only on ordering, if any priced value is unavailable.
    on_ordering: Scores | None = None
    subgroups: Sequence[Subgroup] = ()


class _Played(NamedTuple):
    """What is kept of a batch's labelled rows."""

    labels: Labels
    weights: Floats
    # Of the subgroups' columns.
    cells: list[pa.Array]
    outcomes: Outcomes
    # With gaps found only on ordering, if it has any.
    ordered: Outcomes | None
    bins: list[Ints]
    seen: Ints
    flagged: int
    unlabelled: int


def evaluate(
    policy: Policy, file: LabelledFile, limits: Limits, spread: Spread | None = None
) -> Evaluation:
    """Values are read a batch at a time. Only each row's outcome is kept."""
    spec = policy.agent.spec
    batches = BatchedFile(
        file.source,
        file.settings,
        policy.agent,
        keep=[*file.where, *file.subgroups],
        label=(file.label, spec.task.label_reader()),
        weight=file.weight,
        optional=limits.withheld_columns,
    )
    warnings: list[str] = []
    parts = list(batches.map(partial(_play, policy, file, limits), warnings, spread))
    watch = DriftWatch(spec.schema, policy.facts)
    for part in parts:
        watch.add(part.bins)
    seen = np.sum([part.seen for part in parts], axis=0)
    flagged, unlabelled = sum(p.flagged for p in parts), sum(p.unlabelled for p in parts)

    outcomes = Outcomes.join([part.outcomes for part in parts])
    weight = np.concatenate([part.weights for part in parts])
    if not (count := len(weight)):
        conditions = " and ".join(f"{name} is {text!r}" for name, text in file.where.items())
        selected = f" where {conditions}" if conditions else ""
        raise CwcfError(f"{file.source} has no labelled rows{selected}.")
    if not weight.any():
        raise CwcfError(f"Every weight in {file.weight!r} is zero.")
    labels = np.concatenate([part.labels for part in parts])
    rows = Rows(np.zeros((count, 0)), labels, weight / weight.mean())
    if file.weight is not None and policy.facts.weight_unit:
        mean_weight = float(weight.mean()) / policy.facts.weight_unit
        spec = replace(spec, rule=spec.rule.with_weights_divided(mean_weight))
    scores = score_rows(spec, rows, outcomes)
    bought = {name: float(n / count) for name, n in zip(policy.prices, seen, strict=True) if n}
    warnings += _cost_warnings(policy, limits, outcomes.costs)
    warnings += _shift_warnings(policy, limits, watch.shifts(), seen)
    if flagged:
        warnings.append(
            f"{counted(flagged, 'row')} bought an unseen category or a value far out of range."
        )
    if unlabelled:
        warnings.append(f"Left out {counted(unlabelled, 'row')} with no label.")
    warnings += [f"It never predicts {policy.classes[k]!r}." for k in scores.never_predicted]
    by_column = zip(file.subgroups, zip(*(p.cells for p in parts), strict=True), strict=True)
    columns = [read_subgroups(name, pieces, spec.schema) for name, pieces in by_column]
    each = RowResults.of(spec, rows, outcomes)
    subgroups = break_down(Members(rows.labels, columns), each, type(spec.task))
    if not any(part.ordered for part in parts):
        return Evaluation(count, scores, bought, warnings, subgroups=subgroups)
    found = Outcomes.join([part.ordered or part.outcomes for part in parts])
    if is_clearly_worse(spec, rows, found, outcomes):
        warnings.append(
            "It leans on being told which values are unavailable, and does clearly worse when it "
            "finds gaps only on ordering."
        )
    return Evaluation(count, scores, bought, warnings, score_rows(spec, rows, found), subgroups)


def _play(policy: Policy, file: LabelledFile, limits: Limits, batch: NewRows) -> _Played:
    assert batch.labels is not None
    spec, selected = policy.agent.spec, _selected(file, batch)
    kept = selected & is_labelled(batch.labels)
    rows = Rows(batch.values, batch.labels, batch.weights).take(np.flatnonzero(kept))
    limited = limits.withheld, limits.hard_budget
    outcomes, ordered = play(policy.agent, rows.values, *limited), None
    told = table_decisions(limits, rows.values, outcomes)
    if can_read_gaps(spec, rows.values):
        ordered = play_on_ordering(policy.agent, rows.values, *limited).outcomes
    return _Played(
        labels=rows.labels,
        weights=rows.weighted(np.ones(len(rows))),
        cells=[batch.kept[column].filter(kept) for column in file.subgroups],
        outcomes=outcomes,
        ordered=ordered,
        bins=DriftWatch(spec.schema, policy.facts).count(rows.values),
        seen=np.bincount(told.fetched[told.fetched != STOP], minlength=len(spec.prices)),
        flagged=int(told.odd.any(axis=1).sum()),
        unlabelled=int(selected.sum()) - len(rows),
    )


def _selected(file: LabelledFile, batch: NewRows) -> Bools:
    selected = np.ones(len(batch.values), bool)
    for column, text in file.where.items():
        cells = pc.utf8_trim_whitespace(batch.kept[column])
        if text.lower() in ("true", "false"):  # Each file format has its own capitals.
            cells, text = pc.utf8_lower(cells), text.lower()
        selected &= np.asarray(pc.equal(cells, text).fill_null(False))
    return selected


def _cost_warnings(policy: Policy, limits: Limits, costs: Floats) -> Iterator[str]:
    validation = policy.facts.validation
    limited = (
        limits.withheld != policy.agent.spec.prices.gone
    ).any() or limits.hard_budget != policy.budget()
    if validation and not limited and cost_drifted(validation, costs):
        yield (
            f"The cost has drifted: its mean is {costs.mean():.4g}, against "
            f"{validation.cost:.4g} on validation rows."
        )


def _shift_warnings(
    policy: Policy, limits: Limits, shifts: list[Shift], seen: Floats
) -> Iterator[str]:
    spec = policy.agent.spec
    feature_of = spec.prices.feature_of_column
    shifts = [shift for shift in shifts if not limits.withheld[feature_of[shift.column]]]
    shifts.sort(key=lambda shift: not seen[feature_of[shift.column]])
    for shift in shifts[:_MOST_SHIFTS_NAMED]:
        how = f"at least {shift.share_moved:.0%} of the rows have moved"
        if abs(shift.missing_now - shift.missing_before) > shift.share_moved / 2:
            how = f"{shift.missing_now:.0%} are missing, against {shift.missing_before:.0%}"
        unused = "" if seen[feature_of[shift.column]] else " No row bought it."
        name = spec.schema.columns[shift.column].name
        yield f"The values of {name!r} have drifted from validation's: {how}.{unused}"
    if len(shifts) > _MOST_SHIFTS_NAMED:
        yield f"{len(shifts) - _MOST_SHIFTS_NAMED} more columns have drifted."
