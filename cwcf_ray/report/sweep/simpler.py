"""Whether a simpler policy does as well as the recommended one, in plain words."""

from collections.abc import Sequence

from cwcf_ray.core.text import counted, rounded
from cwcf_ray.report.error_scale import ErrorScale
from cwcf_ray.report.sweep.profile import Profile, in_words
from cwcf_ray.report.table import TextTable
from cwcf_ray.results.alternatives import Alternative, buys_everything
from cwcf_ray.results.findings import Findings
from cwcf_ray.results.frontier import NOTHING, PROTOCOL, RIVALS, Point, of_method

_NAMES = {
    NOTHING: "buying nothing",
    PROTOCOL: "the one-page protocol",
    "subset": "a fixed set of features",
    "waterfall": "a fixed order",
}
_COSTS = {-1: "costs less", 1: "costs more"}


def simpler_answer(findings: Findings, others: Sequence[Alternative]) -> tuple[str, str]:
    """A word, and the rest of the answer."""
    simpler = [other for other in others if other.is_simpler]
    if not simpler:
        return "No.", "Nothing is simpler than this."
    if equal := [_name(other.point) for other in simpler if other.does_as_well]:
        cases = counted(findings.problem.rows[2], "test case")
        verb = "does" if len(equal) == 1 else "do"
        return "Possibly.", f"As far as {cases} can tell, {in_words(equal)} {verb} as well."
    reason = "makes more mistakes or costs more"
    if findings.problem.loss_unit is not None:
        reason = "costs more in all, with its mistakes"
    untried = "" if of_method(findings.points, *RIVALS) else " No fixed set or order was tried."
    return "No.", f"Each simpler policy that was tried clearly {reason}.{untried}"


def simpler_table(findings: Findings, others: Sequence[Alternative]) -> TextTable:
    """The recommended policy is its first row."""
    scale, rows = ErrorScale.of(findings.problem), []
    verdicts = [(findings.recommendation.point, "Recommended")]
    for point, verdict in verdicts + [(other.point, _verdict(other)) for other in others]:
        profile = Profile(point)
        cost, error = profile.scores.cost.value, profile.scores.error.value
        total = [rounded(cost + scale.scaled(error))] if scale.kind == "amount" else []
        rows.append([profile.name, rounded(cost), scale.text(error), *total, verdict])
    total = ["Total"] if scale.kind == "amount" else []
    against = "Against the recommended"
    headers = ["Policy", "Cost", scale.name, *total, against]
    return TextTable("", headers, rows, words=["Policy", against])


def _name(point: Point) -> str:
    return "buying everything" if buys_everything(point) else _NAMES[point.method]


def _verdict(other: Alternative) -> str:
    if (total := other.total) is not None:
        if not total.excludes_zero:
            return "No clear difference in the total"
        return (
            f"Costs {rounded(abs(total.value), 2)} {'more' if total.value > 0 else 'less'} in all"
        )
    cost = _COSTS.get(other.dearer)
    if not other.error.excludes_zero:
        return f"No clear difference in mistakes; {cost}" if cost else "No clear difference"
    is_worse = other.error.value > 0
    mistakes = "More mistakes" if is_worse else "Fewer mistakes"
    if other.point.trial.problem.is_regression:
        mistakes = "Larger misses" if is_worse else "Smaller misses"
    return (
        f"{mistakes}, {'and' if is_worse == (other.dearer > 0) else 'but'} {cost}"
        if cost
        else mistakes
    )
