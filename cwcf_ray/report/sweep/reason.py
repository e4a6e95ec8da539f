"""Why a policy is recommended, for the terminal and the report alike. It names no λ or J."""

from collections.abc import Iterator

from cwcf_ray.core.text import percent, rounded
from cwcf_ray.report.sweep.methods import names_of
from cwcf_ray.results.analysis.alternatives import alternatives, buys_everything
from cwcf_ray.results.analysis.run import Analysis
from cwcf_ray.results.selection.choice import ROUNDING
from cwcf_ray.results.selection.comparison import Recommendation, paired_difference
from cwcf_ray.results.selection.frontier import Point

_AIMS = {
    "total": "for the least total of {mistakes} and prices",
    "budget": "for the least error within the mean budget of {budget:,.10g}",
    "knee": "as the cheapest with about the least error on them",
}


def reason(analysis: Analysis) -> str:
    """What validation rows showed, and where the tables, which are of test rows, differ."""
    best = analysis.recommendation
    aim = _AIMS[best.reason].format(
        budget=best.comparison.goal.mean_budget, mistakes=analysis.problem.words.task.mistakes
    )
    return " ".join([f"Validation rows chose it, {aim}.", *_contest(best), *_dissent(analysis)])


def _contest(best: Recommendation) -> Iterator[str]:
    adaptive, rival, lam = best.comparison.adaptive, best.comparison.rival, best.comparison.goal.lam
    if adaptive is None or rival is None:
        return
    other = rival if best.point is adaptive else best.point
    leads = other.objective("validation", lam) < adaptive.objective("validation", lam) - 1e-12
    if best.point is not adaptive:
        yield (
            "On those rows it did better than buying adaptively."
            if leads
            else "It is simpler, and on those rows buying adaptively was not clearly ahead."
        )
    elif leads:
        name = names_of(rival).rival
        yield f"On those rows {name} led, but by no more than luck and tuning on them explain."


def _dissent(analysis: Analysis) -> Iterator[str]:
    best = analysis.recommendation
    shown = [p for c in (*analysis.comparisons, best.comparison) for p in (c.adaptive, c.rival)]
    shown += [other.point for other in alternatives(analysis)]
    others = [point for point in dict.fromkeys(shown) if point and point is not best.point]
    lam = best.comparison.goal.lam
    if better := [point for point in others if _does_better(best, point)]:
        point, verb = min(better, key=lambda p: p.objective("on_ordering", lam)), "does better"
    elif best.reason == "knee" and (dearer := [p for p in others if _errs_less(analysis, p)]):
        point, verb = min(dearer, key=lambda p: p.cost("on_ordering")), "errs less"
    else:
        return
    score = analysis.problem.words.task.score_phrase.format(percent(point.live.accuracy.value))
    cost = rounded(point.live.cost.value)
    name = _name(point, best.point)
    yield f"On test rows, which choose nothing, {name} {verb}: it {score} at a mean cost of {cost}."
    if better and not paired_difference(analysis.folder, point, best.point, lam).excludes_zero:
        yield "That lead may be luck."


def _name(point: Point, best: Point) -> str:
    if point.is_adaptive:
        return "another adaptive policy" if best.is_adaptive else "buying adaptively"
    return "buying everything" if buys_everything(point) else names_of(point).rival


def _does_better(best: Recommendation, point: Point) -> bool:
    """On test rows, by what the recommended policy was chosen for."""
    goal, own, other = best.comparison.goal, best.point.live, point.live
    if point.objective("on_ordering", goal.lam) >= best.point.objective("on_ordering", goal.lam):
        return False
    if goal.mean_budget is not None:
        return other.cost.value <= max(goal.mean_budget * ROUNDING, own.cost.value)
    if best.reason == "total" or point in (best.comparison.adaptive, best.comparison.rival):
        return True
    return other.error.value <= own.error.value and other.cost.value <= own.cost.value


def _errs_less(analysis: Analysis, point: Point) -> bool:
    """Clearly, on test rows."""
    best = analysis.recommendation.point
    if point.error("test") >= best.error("test"):
        return False
    return paired_difference(analysis.folder, point, best, 0.0).excludes_zero
