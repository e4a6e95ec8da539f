"""A log over time, and alarms for what has changed in it or was never as in validation."""

from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from cwcf_ray.core.arrays import Floats
from cwcf_ray.core.errors import CwcfError
from cwcf_ray.core.text import counted, percent
from cwcf_ray.data.log.reading import Log
from cwcf_ray.data.prepare.new_rows import read_batches
from cwcf_ray.problem.problem import ProblemSpec
from cwcf_ray.serving.cases.limits import Limits
from cwcf_ray.serving.evaluation.blanks import Reading
from cwcf_ray.serving.evaluation.drift import Bins, drift_warnings
from cwcf_ray.serving.policy import Policy
from cwcf_ray.serving.watching.changes import Change, find_changes
from cwcf_ray.serving.watching.series import Kind, Series, all_series, own_costs, own_orders

# The chance that a log in which nothing changes raises any alarm, at most.
_FALSE_ALARM = 0.01
# A share must move by this much, and an amount by this share of itself.
_LEAST_MOVE = 0.1
# These matter even while they are rare: it is enough to double or halve, and to move this much.
_RARE, _LEAST_RARE_MOVE = ("blanks", "failures", "answers"), 0.01
_MOST_PERIODS, _LEAST_PERIOD, _MOST_TOLD = 10, 100, 12
# With more than this share of cases under other limits, validation's purchases are no guide.
_FEW = 0.02


class Alarm(NamedTuple):
    kind: Kind
    name: str | None
    # Its first case, counted from 1 among those that are watched, and its last if it has ended.
    first_case: int
    last_case: int | None
    since: datetime
    before: float
    after: float
    text: str


class Period(NamedTuple):
    since: datetime
    cases: int
    # Means over the cases. The first is the policy's own.
    cost: float
    explore_cost: float
    explored: float
    referred: float
    # Each class's share or, without classes, the answers' "mean".
    answers: dict[str, float]
    # By priced feature: the share of cases that ordered it, and of its orders that gave nothing.
    ordered: dict[str, float]
    empty: dict[str, float | None]
    failed: dict[str, float | None]


@dataclass(frozen=True)
class Watched:
    # The policy whose cases these are.
    fingerprint: str
    whole: Period
    periods: list[Period]
    alarms: list[Alarm]
    # The first alarms' texts, and how the cases before them differ from validation's.
    warnings: list[str]
    # Which cases were left out.
    notes: list[str]


def watch(policy: Policy, log: Log) -> Watched:
    """Each policy buys in its own way, so only one's cases count: this one's, or the latest's."""
    log, spec, notes = log.for_features(policy.columns), policy.agent.spec, []
    writers = log.cases["policy"]
    has_written = pc.any(pc.equal(writers, policy.fingerprint)).as_py()
    fingerprint = policy.fingerprint if has_written else writers[-1].as_py()
    log = log.take(pc.equal(writers, fingerprint).to_numpy())
    _check_answers(policy, log)
    if not has_written:
        notes.append(
            f"This policy, {policy.fingerprint}, wrote none of the log. The figures are those of "
            f"the latest that did, {fingerprint}. To evaluate this one, give --labels."
        )
    if len(log) < len(writers):
        notes.append(f"Left out {counted(len(writers) - len(log), 'case')} of other policies.")
    values = np.vstack([batch.values for batch in read_batches(log.values, spec.schema)])
    alarms = _alarms(spec, log, values)
    warnings = [alarm.text for alarm in alarms[:_MOST_TOLD]]
    if len(alarms) > _MOST_TOLD:
        warnings.append(f"There are {len(alarms) - _MOST_TOLD} more alarms of drift.")
    if has_written:
        calm = np.arange(min((alarm.first_case - 1 for alarm in alarms), default=len(log)))
        warnings += _unlike_validation(policy, log.take(calm), values[calm]) if len(calm) else ()
    count = min(_MOST_PERIODS, max(len(log) // _LEAST_PERIOD, 1))
    periods = [_period(spec, log.take(rows)) for rows in np.array_split(np.arange(len(log)), count)]
    return Watched(fingerprint, _period(spec, log), periods, alarms, warnings, notes)


def _check_answers(policy: Policy, log: Log) -> None:
    labels = log.cases["label"]
    has_numbers = pa.types.is_floating(labels.type) and labels[0].as_py() not in policy.classes
    if has_numbers == bool(policy.classes):
        logged, own = ("numbers", "classes") if has_numbers else ("classes", "numbers")
        raise CwcfError(
            f"The log {log.name} has answers that are {logged}, and this policy's are {own}. "
            "Keep a log for each task."
        )


def _alarms(spec: ProblemSpec, log: Log, values: Floats) -> list[Alarm]:
    """Causes come before their effects: what was received, and then what the policy did."""
    most_series = 4 * (len(spec.schema.columns) + len(spec.prices)) + 2
    found: list[tuple[Series, Change]] = []
    told: set[tuple[Kind, str | None]] = set()
    for series in all_series(spec, log, values):
        is_told = {("values", series.name), ("values", series.other)} & told
        if is_told and series.kind in ("values", "relation"):
            continue
        traits: list[Any] = list(series.traits.values())
        for change in find_changes(traits, _FALSE_ALARM / most_series, partial(_matters, series)):
            found.append((series, change))
            told.add((series.kind, series.name))
    feature_of = {c: name for name, columns in log.features.items() for c in columns}

    def may_follow(series: Series) -> bool:
        names = (series.name, series.other) if series.kind in ("values", "relation") else ()
        return any(("purchases", feature_of.get(name or "")) in told for name in names)

    def rank(pair: tuple[Series, Change]) -> tuple[bool, bool, float]:
        series, change = pair
        return may_follow(series), series.kind in ("purchases", "cost", "answers"), -change.score

    return [_alarm(log, s, change, may_follow(s)) for s, change in sorted(found, key=rank)]


def _matters(series: Series, before: float, after: float) -> bool:
    move = abs(after - before)
    if series.unit is not None:
        return move >= _LEAST_MOVE * before
    rarer = min(before, after, 1 - before, 1 - after)
    return move >= _LEAST_MOVE or (series.kind in _RARE and move >= max(rarer, _LEAST_RARE_MOVE))


def _alarm(log: Log, series: Series, change: Change, may_follow: bool) -> Alarm:
    def case(row: int) -> str:
        return f"case {row + 1:,} ({log.cases['time'][row].as_py():%Y-%m-%d %H:%M} UTC)"

    first = int(series.rows[change.start])
    last = None if change.end is None else int(series.rows[change.end - 1])
    before, after = (mean * (series.unit or 1) for mean in (change.before, change.after))
    how = f"{percent(after)} {list(series.traits)[change.trait]}, against {percent(before)}"
    if series.unit is not None:
        how = f"its mean is {after:.4g}, against {before:.4g}"
    text = f"{series.subject} drifted since {case(first)}: {how} before."
    if last is not None:
        text = f"{series.subject} drifted from {case(first)} to {case(last)}: {how} otherwise."
    text += " Other cases now buy it, which may be why." * may_follow
    since = log.cases["time"][first].as_py()
    ending = None if last is None else last + 1
    return Alarm(series.kind, series.name, first + 1, ending, since, before, after, text)


def _unlike_validation(policy: Policy, log: Log, values: Floats) -> Iterator[str]:
    """What was wrong from the first case on is no change within the log."""
    spec, orders = policy.agent.spec, own_orders(log) & ~log.failed
    priced, none = ~spec.prices.free, np.zeros(len(spec.prices), bool)
    expected = spec.prices.gone | spec.of_features("missing_is_unavailable")
    limited = ((log.known & priced) | ((log.failed | log.unavailable) & ~expected)).any(axis=1)
    limited |= log.cases["hard_budget"].fill_null(-1).to_numpy() != (spec.hard_budget or -1)
    limited |= log.cases["weight"].is_valid().to_numpy() | ~np.isnan(log.prices()).all(axis=1)
    bins = Bins.of(spec, policy.facts, values, orders)
    withheld = [
        name for name, own in zip(log.features, log.unavailable.T, strict=True) if own.all()
    ]
    reading = Reading(priced, none, priced, np.zeros(len(none)), {})
    seen = (orders | log.known).mean(axis=0)
    limits, is_limited = Limits.of(policy, withheld), bool(limited.mean() > _FEW)
    return drift_warnings(limits, policy.facts, bins, reading, own_costs(log), seen, is_limited)


def _period(spec: ProblemSpec, log: Log) -> Period:
    def mean(field: str) -> float:
        return float(log.cases[field].to_numpy().mean())

    def by_feature(part: Any, whole: Any) -> dict[str, Any]:
        counts = zip(
            log.features, part.sum(axis=0), whole.sum(axis=0), spec.prices.free, strict=True
        )
        return {name: float(n / of) if of else None for name, n, of, free in counts if not free}

    labels, orders = log.cases["label"], log.bought | log.failed
    if spec.task.classes:
        counts = {str(each["values"]): each["counts"].as_py() for each in labels.value_counts()}
        shares = dict.fromkeys(map(str, spec.task.classes), 0) | counts
        answers = {name: count / len(log) for name, count in shares.items()}
    else:
        answers = {"mean": mean("label")}
    return Period(
        since=log.cases["time"][0].as_py(),
        cases=len(log),
        cost=float(own_costs(log).mean()),
        explore_cost=mean("explore_cost"),
        explored=mean("explored"),
        referred=mean("referred"),
        answers=answers,
        ordered=by_feature(own_orders(log), np.ones_like(orders)),
        empty=by_feature(log.empty & log.bought, orders),
        failed=by_feature(log.failed, orders),
    )
