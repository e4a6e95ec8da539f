"""Why a policy is recommended, for the terminal and the report alike. It names no λ or J."""

from collections.abc import Iterator

from cwcf_ray.report.sweep.profile import Profile
from cwcf_ray.report.sweep.simpler import kind_of
from cwcf_ray.results.analysis.alternatives import Advantage, advantage, buys_everything, challenger
from cwcf_ray.results.analysis.run import Analysis
from cwcf_ray.results.selection.comparison import Recommendation

_AIMS = {
    "total": "for the least total of {mistakes} and prices",
    "budget": "for the least error within the mean budget of {budget:,.10g}",
    "knee": "as spending more gained little on them",
}
_VERBS = {
    Advantage.BETTER: "does better",
    Advantage.CHEAPER: "does about as well for less",
    Advantage.BETTER_BUT_DEARER: "does better for more",
    Advantage.PERHAPS_BETTER: "is ahead by what may be luck",
}


def reason(analysis: Analysis) -> str:
    """What validation rows showed, and where the tables, which are of test rows, differ."""
    return " ".join([why_chosen(analysis), *dissent(analysis)])


def why_chosen(analysis: Analysis) -> str:
    best = analysis.recommendation
    aim = _AIMS[best.reason].format(
        budget=best.comparison.goal.mean_budget, mistakes=analysis.problem.words.task.mistakes
    )
    if best.reason == "knee" and buys_everything(best.point):
        aim = "for the least error"
    return " ".join([f"Validation rows chose it, {aim}.", *_contest(best)])


def _contest(best: Recommendation) -> Iterator[str]:
    adaptive, rival, lam = best.comparison.adaptive, best.comparison.rival, best.comparison.goal.lam
    if adaptive is None or rival is None:
        return
    other = rival if best.point is adaptive else best.point
    leads = other.objective("validation", lam) < adaptive.objective("validation", lam) - 1e-12
    if best.point is not adaptive:
        yield (
            "On those rows it did better than buying case by case."
            if leads
            else "It is simpler, and on those rows buying case by case was not clearly ahead."
        )
    elif leads:
        name = kind_of(rival)
        yield f"On those rows {name} led, but by no more than luck and tuning on them explain."


def dissent(analysis: Analysis) -> Iterator[str]:
    point = challenger(analysis)
    if not (point and (own := advantage(analysis, point))):
        return
    best = analysis.recommendation.point
    name = "buying case by case" if point.is_adaptive else kind_of(point)
    if point.is_adaptive and best.is_adaptive:
        name = "another case-by-case policy"
    elif name == kind_of(best):
        name = name.replace("a ", "another ", 1)
    does = f"{_VERBS[own]}, with {Profile(point).figures}"
    yield f"On test rows, which choose nothing, {name} {does}."
