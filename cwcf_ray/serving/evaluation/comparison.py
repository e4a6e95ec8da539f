"""One policy against another on the same rows: the paired differences, and a verdict."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from operator import attrgetter
from typing import Literal, NamedTuple, TypeAlias

import numpy as np

from cwcf_ray.core.arrays import Floats
from cwcf_ray.core.errors import CwcfError
from cwcf_ray.core.text import listed
from cwcf_ray.data.dataset import Rows
from cwcf_ray.decision.floor import RecallFloor
from cwcf_ray.intervals import Estimate, mean_interval
from cwcf_ray.problem.prices import PriceList
from cwcf_ray.problem.problem import ProblemSpec
from cwcf_ray.results.metrics.scores import Scores
from cwcf_ray.serving.evaluation.amounts import Amounts, Z
from cwcf_ray.serving.evaluation.result import Evaluation, Scored

Verdict: TypeAlias = Literal["better", "worse", "trade-off", "same", "unclear"]
Side: TypeAlias = Literal["lower", "higher", "level", "unclear"]
# A figure is level if its whole interval is within this share of the other policy's.
_MARGIN = 0.05
# An interval must reach this share of a difference to show it four times in five.
_POWER = Z / (Z + 0.84)


class Difference(NamedTuple):
    """In one figure: the first policy's less the other's."""

    other: float
    estimate: Estimate

    @property
    def side(self) -> Side:
        found = self.estimate
        if found.excludes_zero:
            return "lower" if found.value < 0 else "higher"
        return "level" if max(-found.low, found.high) <= _MARGIN * self.other else "unclear"


class Needed(NamedTuple):
    """What would settle an unclear verdict, if the difference is as it seems."""

    figure: str
    # Labelled cases in all: at today's exploration, if there is any, and with every value known.
    cases: int | None
    complete_cases: int
    # The share to explore of only as many cases as now, if any would do.
    explore: float | None


class Shortfall(NamedTuple):
    """The policy that wins on error and cost finds less than the floor asks, and than its rival."""

    recall: Estimate
    rivals: float
    floor: float


@dataclass(frozen=True)
class Comparison:
    # "error", "cost" and, if they share a unit, "total".
    differences: dict[str, Difference]
    verdict: Verdict
    needed: Needed | None
    shortfall: Shortfall | None
    warnings: list[str]


def check_comparable(own: ProblemSpec, other: ProblemSpec) -> None:
    if own.task.classes == other.task.classes and own.task.name != other.task.name:
        raise CwcfError(f"The two policies can't be compared: only one has {own.task.flag}.")
    if own.task.classes != other.task.classes:
        one, two = (listed(s.task.classes, 8) or "a number" for s in (own, other))
        raise CwcfError(
            f"The two policies can't be compared: one answers {one}, and the other {two}."
        )


def compare(own: Evaluation, other: Evaluation) -> Comparison:
    """The first policy's prices and costs of mistakes count for both."""
    spec, rows, _, unit, *_ = own.scored
    _, *places = np.intersect1d(own.scored.at, other.scored.at, return_indices=True)
    pairs = list(zip((own.scored, other.scored), places, strict=True))
    losses = [_losses(spec, scored).take(at) for scored, at in pairs]
    costs = [_costs(spec.prices, scored).take(at) for scored, at in pairs]
    figures = {"error": losses, "cost": costs}
    if unit is not None:
        figures["total"] = [cost.plus(loss, unit) for cost, loss in zip(costs, losses, strict=True)]
    rows = rows.take(places[0])
    gaps = {name: first.plus(second, -1) for name, (first, second) in figures.items()}
    unseen = _unseen(losses, spec.task.least_losses(rows)) * any(
        gap.draws.any() for gap in gaps.values()
    )
    least = {"error": unseen, "cost": 0, "total": unseen * (unit or 0)}
    drawn = {name: _intervals(gap, rows, least[name]) for name, gap in gaps.items()}
    differences = {
        name: Difference(figures[name][1].value, gap.widened(drawn[name]))
        for name, gap in gaps.items()
    }
    verdict, needed, shortfall = _verdict(differences), None, None
    if verdict in ("better", "worse") and (floor := spec.rule.floor):
        winner, loser = (own, other) if verdict == "better" else (other, own)
        if shortfall := _shortfall(floor, winner.scores, loser.scores):
            is_sure = shortfall.recall.high < min(floor.recall, shortfall.rivals)
            verdict = "trade-off" if is_sure else "unclear"
    elif verdict == "unclear":
        unclear = [name for name in ("error", "cost") if differences[name].side == "unclear"]
        name = "total" if "total" in differences else (*unclear, "error")[0]
        chance = own.exploration and own.exploration.chance
        needed = _needed(name, gaps[name], drawn[name], chance)
    return Comparison(differences, verdict, needed, shortfall, list(_warnings(spec, other.scored)))


def _losses(spec: ProblemSpec, scored: Scored) -> Amounts:
    return scored.amounts(lambda outcomes: outcomes.losses(spec, scored.rows))


def _costs(prices: PriceList, scored: Scored) -> Amounts:
    """At these `prices`, if they can be put on its purchases."""
    own = scored.spec.prices
    if _repriced(prices, own) and _can_charge(prices, scored):
        return scored.amounts(lambda outcomes: outcomes.at_prices(own, prices).costs)
    return scored.amounts(lambda outcomes: outcomes.costs)


def _can_charge(prices: PriceList, scored: Scored) -> bool:
    """Real charges, and the rows' own prices, hold whatever the list."""
    own = scored.spec.prices
    is_by_row = prices.cost_columns or own.cost_columns or scored.has_own_prices
    return prices.can_charge(own) and not is_by_row


def _repriced(prices: PriceList, own: PriceList) -> list[str]:
    of = attrgetter("cost", "group", "discounted_cost", "cost_column")
    now = {f.name: of(f) for f in prices.features}
    return [f.name for f in own.features if now.get(f.name) != of(f)]


def _unseen(losses: list[Amounts], least: Floats | float) -> float:
    """What a few usual mistakes add to the error. By luck, the rows may hold none that differs.

    It is the reach of Wilson's interval for a share of nothing.
    """
    every = np.concatenate([own.draws[0] - least for own in losses])
    return Z**2 * (float(every[every > 0].mean()) if every.any() else 1) / len(losses[0].misses)


def _intervals(gap: Amounts, rows: Rows, least: float) -> list[Estimate]:
    """Each draw's, reaching at `least` so far on each side."""
    found = (mean_interval(draw, rows.groups, rows.weights) for draw in gap.draws)
    return [
        Estimate(value=e.value, low=min(e.low, e.value - least), high=max(e.high, e.value + least))
        for e in found
    ]


def _verdict(differences: dict[str, Difference]) -> Verdict:
    if not any(d.estimate.low or d.estimate.high for d in differences.values()):
        return "same"
    deciding = [differences["total"]] if "total" in differences else differences.values()
    sides = {difference.side for difference in deciding} - {"level"}
    if "unclear" in sides or not sides:
        return "unclear"
    return "trade-off" if len(sides) > 1 else "better" if "lower" in sides else "worse"


def _shortfall(floor: RecallFloor, winner: Scores, loser: Scores) -> Shortfall | None:
    """The error leaves out the misses that a floor limits, so missing more can look like a gain."""
    at = floor.label
    own, rival = (scores.class_share(at, scores.confusion[at][at]) for scores in (winner, loser))
    if own and rival and own.value < min(floor.recall, rival.value):
        return Shortfall(own, rival.value, floor.recall)
    return None


def _needed(name: str, gap: Amounts, drawn: list[Estimate], chance: float | None) -> Needed | None:
    """`chance` is a log's of exploring. Each part of the variance falls as the cases grow."""
    count, allowed = len(gap.misses), (_POWER * gap.value) ** 2
    if not allowed:
        return None
    reaches = [e.high - e.value if gap.value < 0 else e.value - e.low for e in drawn]
    complete = float(np.mean(reaches)) ** 2
    # What the unknown values add with one case explored for each that isn't, and with today's odds.
    unknown, odds = Z**2 * gap.variances.sum() / count**2, (1 - chance) / chance if chance else 0
    if odds:
        unknown = max(unknown * (1 + 1 / odds), (Z * gap.standard_error) ** 2 / odds)
    today = gap.doubt**2 + unknown * odds
    explore = unknown / (unknown + allowed - complete) if unknown and complete < allowed else None
    return Needed(
        figure=name,
        cases=None if unknown and not chance else _round_up(count * (complete + today) / allowed),
        complete_cases=_round_up(count * complete / allowed),
        explore=explore and math.ceil(100 * explore) / 100,
    )


def _round_up(cases: float) -> int:
    """To two digits."""
    step = 10 ** max(len(str(int(cases))) - 2, 0)
    return int(math.ceil(cases / step) * step)


def _warnings(own: ProblemSpec, scored: Scored) -> Iterator[str]:
    other = scored.spec
    if names := _repriced(own.prices, other.prices):
        can_charge = _can_charge(own.prices, scored)
        how = "both are charged the first's" if can_charge else "each is charged its own"
        yield f"The two policies have different prices for {listed(names)}, and {how}."
    if not own.rule.counts_like(other.rule):
        yield (
            "The two policies were trained for different costs of mistakes, floors or referrals, "
            "and both are judged by the first's."
        )
