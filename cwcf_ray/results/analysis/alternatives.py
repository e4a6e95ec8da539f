"""Would something simpler do as well? Validation rows pick each rival, and test rows compare."""

from dataclasses import dataclass

from cwcf_ray.intervals import Estimate, mean_interval
from cwcf_ray.results.analysis.run import Analysis
from cwcf_ray.results.selection.choice import Goal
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
# A smaller difference in cost is not worth a word, however sure it is.
_COST_SHARE = 0.1


@dataclass(frozen=True)
class Alternative:
    point: Point
    is_simpler: bool
    # Its figures less the recommended policy's, paired over test rows.
    error: Estimate
    # Only if mistakes and prices share a unit.
    total: Estimate | None
    # 1 if it is clearly and materially dearer, -1 if cheaper, and otherwise 0.
    dearer: int

    @property
    def does_as_well(self) -> bool:
        """As far as the test rows can tell."""
        if self.total is not None:
            return self.total.low <= 0
        return self.error.low <= 0 and self.dearer <= 0


def alternatives(analysis: Analysis) -> list[Alternative]:
    """Each kind of policy at its best for the same money, or for the total, and both extremes."""
    comparison, best = analysis.recommendation.comparison, analysis.recommendation.point
    goal = comparison.goal
    if analysis.recommendation.reason == "knee":
        goal = Goal(mean_budget=(1 + _COST_SHARE) * best.cost("validation"))
    methods = (method for method in RIVALS if method != best.method)
    rivals = (goal.best(of_method(analysis.points, method)) for method in methods)
    ends = buying_everything(analysis), _buying_nothing(analysis)
    points = filter(None, (analysis.protocol, *rivals, comparison.adaptive, *ends))
    # A simpler policy that does just what the recommended one does is worth knowing of.
    distinct = {(simplicity(point), point.behaviour): point for point in points}
    distinct.pop((simplicity(best), best.behaviour), None)
    return [_compare(analysis, point, best) for point in distinct.values()]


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


def _compare(analysis: Analysis, point: Point, best: Point) -> Alternative:
    own, other = (each.rows(analysis.folder, "on_ordering") for each in (point, best))
    losses, costs = own.losses - other.losses, own.costs - other.costs
    unit = analysis.problem.loss_unit
    cost = mean_interval(costs, own.groups)
    is_material = cost.excludes_zero and abs(cost.value) > _COST_SHARE * other.costs.mean()
    return Alternative(
        point,
        simplicity(point) < simplicity(best),
        mean_interval(losses, own.groups),
        None if unit is None else mean_interval(unit * losses + costs, own.groups),
        (1 if cost.value > 0 else -1) if is_material else 0,
    )


def simplicity(point: Point) -> int:
    """Lower is simpler."""
    if buys_nothing(point):
        return 0
    return _SIMPLICITY.index(point.method) if point.method in _SIMPLICITY else len(_SIMPLICITY)
