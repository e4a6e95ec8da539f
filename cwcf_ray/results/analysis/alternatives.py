"""Would something simpler do as well? Validation rows pick each rival, and test rows compare."""

from dataclasses import dataclass
from enum import IntEnum, auto

from cwcf_ray.results.analysis.difference import COST_SHARE, Difference
from cwcf_ray.results.analysis.run import Analysis
from cwcf_ray.results.selection.choice import ROUNDING, Goal
from cwcf_ray.results.selection.frontier import (
    NOTHING,
    PROTOCOL,
    REFERENCES,
    RIVALS,
    Point,
    of_method,
)

# The simplest first. Any other method is less simple than these.
_SIMPLICITY = (NOTHING, PROTOCOL, "subset", *REFERENCES, "waterfall")


@dataclass(frozen=True)
class Alternative:
    point: Point
    is_simpler: bool
    difference: Difference


class Advantage(IntEnum):
    """What a policy may have over the recommended one on test rows, from the most telling."""

    BETTER = auto()
    CHEAPER = auto()
    BETTER_BUT_DEARER = auto()
    PERHAPS_BETTER = auto()


def alternatives(analysis: Analysis) -> list[Alternative]:
    """The usual ones and any challenger, so that whatever is spoken of is in one table."""
    best = analysis.recommendation.point
    points = filter(None, (*_usual(analysis), challenger(analysis)))
    # A simpler policy that does just what the recommended one does is worth knowing of.
    distinct = {(simplicity(point), likeness(point)): point for point in points}
    distinct.pop((simplicity(best), likeness(best)), None)
    return [
        Alternative(point, simplicity(point) < simplicity(best), analysis.difference(point))
        for point in distinct.values()
    ]


def challenger(analysis: Analysis) -> Point | None:
    """Of the policies that validation rows picked, the one with the most telling advantage."""
    best = analysis.recommendation
    picks = [p for c in (*analysis.comparisons, best.comparison) for p in (c.adaptive, c.rival)]
    others = [p for p in (*_usual(analysis), *picks) if p and likeness(p) != likeness(best.point)]
    if (budget := best.comparison.goal.mean_budget) is not None:
        most = max(budget * ROUNDING, best.point.cost("on_ordering"))
        others = [point for point in others if point.cost("on_ordering") <= most]
    found = {point: own for point in others if (own := advantage(analysis, point))}
    return min(found, key=lambda point: (found[point], point.cost("on_ordering")), default=None)


def advantage(analysis: Analysis, point: Point) -> Advantage | None:
    difference, best = analysis.difference(point), analysis.recommendation
    signs, is_knee = {gap.sign for gap in difference.gaps}, best.reason == "knee"
    if not difference.does_as_well:
        is_only_dearer = -1 in signs and 1 not in signs and not difference.misses_floor
        return Advantage.BETTER_BUT_DEARER if is_only_dearer and is_knee else None
    if -1 in signs:
        return Advantage.BETTER
    if difference.dearer < 0:
        return Advantage.CHEAPER
    gaps = [gap.estimate.value for gap in difference.gaps]
    is_dearer = is_knee and point.cost("on_ordering") > best.point.cost("on_ordering")
    is_ahead = min(gaps) < -1e-9 and max(gaps) <= 0 and not is_dearer
    return Advantage.PERHAPS_BETTER if is_ahead else None


def likeness(point: Point) -> object:
    """Equal for points that a reader can't tell apart, such as two that refer every case."""
    refers_all, features = point.live.refers_all, point.trial.problem.features
    is_blind = buys_nothing(point) and (refers_all or not any(f.is_free for f in features))
    return (NOTHING, refers_all) if is_blind else point.behaviour


def _usual(analysis: Analysis) -> list[Point]:
    """Each kind of policy at its best for the same money, or for the total, and both extremes."""
    comparison, best = analysis.recommendation.comparison, analysis.recommendation.point
    goal = comparison.goal
    if analysis.recommendation.reason == "knee":
        goal = Goal(mean_budget=(1 + COST_SHARE) * best.cost("validation"))
    methods = (method for method in RIVALS if method != best.method)
    rivals = (goal.best(of_method(analysis.points, method)) for method in methods)
    ends = buying_everything(analysis), _buying_nothing(analysis)
    return list(filter(None, (analysis.protocol, *rivals, comparison.adaptive, *ends)))


def _buying_nothing(analysis: Analysis) -> Point | None:
    """The best use of the free features, if there are any, and otherwise one answer for all."""
    usable = (point for point in analysis.points if point.result.policy)
    return Goal().best([analysis.points[-1], *filter(buys_nothing, usable)])


def buys_nothing(point: Point) -> bool:
    """A protocol is always spoken of as one, even if it asks only about free features."""
    result = point.result
    return point.method != PROTOCOL and not (result.validation.purchases or result.test.purchases)


def buying_everything(analysis: Analysis) -> Point | None:
    points = of_method(analysis.points, "subset", *REFERENCES)
    return Goal().best(point for point in points if buys_everything(point))


def buys_everything(point: Point) -> bool:
    priced = sum(not (f.is_free or f.gone) for f in point.trial.problem.features)
    buys_each = len(point.result.usage.features) == priced and not point.barred
    return point.method in ("subset", *REFERENCES) and buys_each


def simplicity(point: Point) -> int:
    """Lower is simpler."""
    if buys_nothing(point):
        return 0
    return _SIMPLICITY.index(point.method) if point.method in _SIMPLICITY else len(_SIMPLICITY)
