"""Whether a simpler policy does as well as the recommended one, in plain words."""

from collections.abc import Sequence

from cwcf_ray.core.tables import TextTable
from cwcf_ray.core.text import counted, in_words, rounded
from cwcf_ray.report.sweep.methods import EXTRAPOLATED, names_of
from cwcf_ray.report.sweep.profile import Profile
from cwcf_ray.results.analysis.alternatives import Alternative, buys_everything, buys_nothing
from cwcf_ray.results.analysis.run import Analysis
from cwcf_ray.results.selection.frontier import RIVALS, Point, of_method

_COSTS = {-1: "costs less", 1: "costs more"}


def simpler_answer(analysis: Analysis, others: Sequence[Alternative]) -> tuple[str, str]:
    """A word, and the rest of the answer."""
    simpler = [other for other in others if other.is_simpler]
    if not simpler:
        return "No.", "Nothing is simpler than this."
    if equal := [other for other in simpler if other.does_as_well]:
        cases = counted(analysis.problem.rows[2], "test case")
        names = list(dict.fromkeys(_name(other.point) for other in equal))
        verb = "does" if len(names) == 1 else "do"
        answer = f"As far as {cases} can tell, {in_words(names)} {verb} as well."
        return "Possibly.", answer + _cheapest(analysis, equal, names)
    mistakes = analysis.problem.words.task.mistakes
    reason = f"makes more {mistakes} or costs more"
    if analysis.problem.loss_unit is not None:
        reason = f"costs more in all, with its {mistakes}"
    untried = "" if of_method(analysis.points, *RIVALS) else " No fixed set or order was tried."
    return "No.", f"Each simpler policy that was tried clearly {reason}.{untried}"


def simpler_table(analysis: Analysis, others: Sequence[Alternative]) -> TextTable:
    """The recommended policy is its first row."""
    scale, unit, against = (
        analysis.problem.scale,
        analysis.problem.loss_unit,
        "Against the recommended",
    )
    verdicts = {analysis.recommendation.point: "Recommended"}
    verdicts |= {other.point: _verdict(other) for other in others}
    rows = [
        {
            "Policy": Profile(point).name,
            "Cost": rounded(cost := point.live.cost.value),
            scale.name: scale.text(error := point.live.error.value),
            "Total": "" if unit is None else rounded(cost + unit * error),
            against: verdict,
        }
        for point, verdict in verdicts.items()
    ]
    notes = (f"{Profile(p).name}: {EXTRAPOLATED}" for p in verdicts if p.is_extrapolated)
    return TextTable.of("", rows, *notes, words=["Policy", against])


def _cheapest(analysis: Analysis, equal: Sequence[Alternative], names: Sequence[str]) -> str:
    cheaper = [other.point for other in equal if other.dearer < 0]
    if not cheaper or analysis.problem.loss_unit is not None:
        return ""
    point = min(cheaper, key=lambda point: point.cost("on_ordering"))
    own, best = (rounded(p.cost("on_ordering")) for p in (point, analysis.recommendation.point))
    subject = "It" if len(names) == 1 else _name(point).capitalize()
    return f" {subject} also costs less: {own} against {best}."


def _name(point: Point) -> str:
    if buys_nothing(point):
        return "referring every case" if point.live.refers_all else "buying nothing"
    return "buying everything" if buys_everything(point) else names_of(point).kind


def _verdict(other: Alternative) -> str:
    if (total := other.total) is not None:
        if not total.excludes_zero:
            return "No clear difference in the total"
        return (
            f"Costs {rounded(abs(total.value), 2)} {'more' if total.value > 0 else 'less'} in all"
        )
    cost = _COSTS.get(other.dearer)
    noun, more, less = other.point.trial.problem.words.task.comparison
    if not other.error.excludes_zero:
        return f"No clear difference in {noun}; {cost}" if cost else "No clear difference"
    is_worse = other.error.value > 0
    mistakes = f"{more if is_worse else less} {noun}"
    return (
        f"{mistakes}, {'and' if is_worse == (other.dearer > 0) else 'but'} {cost}"
        if cost
        else mistakes
    )
