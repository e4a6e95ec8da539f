"""What past records ordered, and what they hardly ever did."""

from collections.abc import Iterator, Sequence

import numpy as np

from cwcf_ray.agents.kinds.protocol_words import amount, either
from cwcf_ray.agents.rollout import Outcomes
from cwcf_ray.core.arrays import Floats
from cwcf_ray.core.text import in_words
from cwcf_ray.data.dataset import Rows
from cwcf_ray.data.schema import Column
from cwcf_ray.intervals import Estimate, amount_interval
from cwcf_ray.problem.episodes import Episodes, round_in_order
from cwcf_ray.problem.problem import Problem, ProblemSpec
from cwcf_ray.problem.records.completion import unrecorded
from cwcf_ray.problem.states import States
from cwcf_ray.problem.support import Condition, Region
from cwcf_ray.results.metrics.usage import Usage, measure_usage
from cwcf_ray.settings.base import Frozen


class Unexplored(Frozen):
    feature: int
    # Such as "TSH is at most 0.006". It is empty for every case.
    where: str
    # Its training rows, and those of them that have the feature.
    rows: int
    recorded: int


class PastOrders(Frozen):
    # The features that have blanks which were read as not ordered.
    gappy: tuple[int, ...]
    # Today's practice, on the test rows.
    cost: Estimate
    usage: Usage
    # In the order of `Support.inside`.
    unexplored: tuple[Unexplored, ...]
    # A log's blanks are known to be unordered, and its orders to follow from its values.
    is_log: bool = False


def past_orders(problem: Problem) -> PastOrders | None:
    """None unless some blank was read as not ordered."""
    spec, data = problem.spec, problem.data
    if not (gappy := gappy_features(problem)):
        return None
    practice = _practice(spec, data.test)
    return PastOrders(
        gappy=gappy,
        is_log=data.test.empty is not None,
        cost=amount_interval(practice.costs, data.test.groups),
        usage=measure_usage(spec, data.test.values, practice, charges=data.test.charges),
        unexplored=tuple(
            Unexplored(feature=at, where=_where(problem, r), rows=r.rows, recorded=r.recorded)
            for at, feature in enumerate(spec.prices.features)
            for r in feature.unexplored
        ),
    )


def gappy_features(problem: Problem) -> tuple[int, ...]:
    spec, data = problem.spec, problem.data
    gappy = np.array([bool(feature.unrecorded) for feature in spec.prices.features])
    for rows in (data.validation, data.test):
        if rows.unrecorded is not None:
            gappy[spec.prices.feature_of_column[rows.unrecorded.any(axis=0)]] = True
    return tuple(np.flatnonzero(gappy).tolist())


def _practice(spec: ProblemSpec, rows: Rows) -> Outcomes:
    """It has no answers. A blank that is a result was paid for, and an unavailable one was not."""
    episodes = Episodes(States.start(spec.prices, spec.unavailable(rows.values)))
    states = episodes.states
    ordered = ~(states.known | states.unavailable | spec.prices.gone | unrecorded(spec, rows))
    # The records don't say what came first, so the most ordered pays its group's fee.
    episodes.step(round_in_order(np.argsort(-ordered.sum(axis=0), kind="stable"), ordered))
    return Outcomes.of(episodes, np.zeros(len(rows)), np.zeros((len(rows), 0))).charged(spec, rows)


def _where(problem: Problem, region: Region) -> str:
    columns, values = problem.spec.schema.columns, problem.data.train.values
    phrases = []
    for at in dict.fromkeys(condition.column for condition in region.conditions):
        own = [condition for condition in region.conditions if condition.column == at]
        column = columns[at]
        said = (
            _categories(column, own) if own[0].is_category else _range(column, own, values[:, at])
        )
        phrases.append(f"{column.name} is {' and '.join(said)}")
    return in_words(phrases)


def _categories(column: Column, conditions: Sequence[Condition]) -> Iterator[str]:
    named = [int(condition.value) for condition in conditions if condition.holds]
    others = [int(condition.value) for condition in conditions]
    yield either(column, named) if named else f"not {either(column, others)}"


def _range(column: Column, conditions: Sequence[Condition], values: Floats) -> Iterator[str]:
    """A blank is above nothing."""
    low = max((c.value for c in conditions if c.holds), default=-np.inf)
    high = min((c.value for c in conditions if not c.holds), default=np.inf)
    present = values[~np.isnan(values)]
    inside = present[(present > low) & (present <= high)]
    above, up_to = ("after", "no later than") if column.date_format else ("above", "at most")
    blank = " or blank" if low == -np.inf and len(present) < len(values) else ""
    if not len(inside) or len(inside) == len(present):
        yield "not blank" if len(inside) else "blank"
    elif inside.min() == inside.max():
        yield amount(column, _roundest(column, inside[0], np.nextafter(inside[0], np.inf))) + blank
    else:
        if len(lower := present[present <= low]):
            yield f"{above} {amount(column, _roundest(column, lower.max(), inside.min()))}"
        if len(higher := present[present > high]):
            yield f"{up_to} {amount(column, _roundest(column, inside.max(), higher.min()))}{blank}"


def _roundest(column: Column, low: float, high: float) -> float:
    """In the table's units, a short number from `low` up to below `high`."""
    low, high, offset = float(low), float(high), column.offset
    tried = low + offset, (low + high) / 2 + offset
    numbers = (float(f"{number:.{digits}g}") for digits in range(1, 18) for number in tried)
    return next((n for n in numbers if low <= float(np.float32(n - offset)) < high), tried[0])
