"""What the blanks of past records mean for the recommended policy."""

from typing import NamedTuple

from cwcf_ray.problem.objective import objective
from cwcf_ray.results.metrics.past_orders import Unexplored
from cwcf_ray.results.metrics.readings import OtherReading
from cwcf_ray.results.selection.comparison import Recommendation
from cwcf_ray.results.selection.frontier import Point
from cwcf_ray.results.trials.records import is_saved, read_record, write_record
from cwcf_ray.settings.base import Frozen
from cwcf_ray.storage.folder import RunFolder

_KEY = "blanks"
# With less of the error than this in its region, an order is worth no sample at any price.
_LEAST_SHARE = 0.05


class BlankFindings(Frozen):
    """It takes the rows to find these, so a run keeps them."""

    # The point that they are of.
    trial: str
    index: int | None
    other_reading: OtherReading
    # For each of `PastOrders.unexplored`, the part of the test error that its rows make,
    # less what their best answers would.
    errors: tuple[float, ...]


class Untried(NamedTuple):
    region: Unexplored
    # The region's share of the policy's error. None if the run was left unfinished.
    error_share: float | None
    is_worth_trying: bool


def write_findings(folder: RunFolder, findings: BlankFindings) -> None:
    write_record(folder, _KEY, findings)


def read_findings(folder: RunFolder, point: Point) -> BlankFindings | None:
    """An unfinished run may have none, or those of a point that it recommended before."""
    found = read_record(folder, _KEY, BlankFindings) if is_saved(folder, _KEY) else None
    return found if found and (found.trial, found.index) == (point.trial.key, point.index) else None


def untried_orders(best: Recommendation, findings: BlankFindings | None) -> list[Untried]:
    """The most promising first. One is worth trying if ending the error there would pay for it."""
    problem, adaptive = best.point.trial.problem, best.comparison.adaptive
    every = problem.past_orders.unexplored if problem.past_orders else ()
    # Repricing can make a feature free, or take it away.
    regions = [r for r in every if not ((f := problem.features[r.feature]).is_free or f.gone)]
    regions = [region for region in regions if region.recorded < region.rows]
    if findings is None:
        return [Untried(region, None, False) for region in regions]
    errors = dict(zip(every, findings.errors, strict=True))
    whole = best.point.error("on_ordering") - best.point.live.least_error
    # Under a mean budget, money is worth what the λ that meets the budget says.
    lam = best.comparison.goal.lam or (adaptive and adaptive.result.lam) or 0.0

    def cost(region: Unexplored) -> float:
        return problem.features[region.feature].cost * region.rows / problem.rows[0]

    def judged(region: Unexplored) -> Untried:
        share = min(errors[region] / (whole or 1), 1)
        pays = objective(-errors[region], cost(region), lam, problem.largest_price) < 0
        return Untried(region, share, pays and share >= _LEAST_SHARE)

    untried = map(judged, regions)
    return sorted(
        untried, key=lambda u: (not u.is_worth_trying, -errors[u.region] / cost(u.region))
    )
