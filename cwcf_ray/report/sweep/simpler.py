"""Whether a simpler policy does as well as the recommended one, in plain words."""

from collections.abc import Sequence
from dataclasses import replace

from cwcf_ray.core.tables import TextTable
from cwcf_ray.core.text import counted, in_words, rounded
from cwcf_ray.report.sweep.methods import EXTRAPOLATED, names_of
from cwcf_ray.report.sweep.profile import Profile
from cwcf_ray.results.analysis.alternatives import Alternative, buys_everything, buys_nothing
from cwcf_ray.results.analysis.difference import Difference
from cwcf_ray.results.analysis.run import Analysis
from cwcf_ray.results.selection.frontier import RIVALS, Point, of_method

PAIRED = (
    "A difference is from the recommended policy on the same test cases, with its likely range. "
    "So it can be clear even where two policies' own ranges overlap."
)
_AGAINST = "Against the recommended"


def simpler_answer(analysis: Analysis, others: Sequence[Alternative]) -> tuple[str, str]:
    """A word, and the rest of the answer."""
    simpler = [other for other in others if other.is_simpler]
    if not simpler:
        return "No.", "Nothing is simpler than this."
    if equal := [other for other in simpler if other.difference.does_as_well]:
        cases = counted(analysis.problem.rows[2], "test case")
        names = list(dict.fromkeys(kind_of(other.point) for other in equal))
        verb = "does" if len(names) == 1 else "do"
        answer = f"As far as {cases} can tell, {in_words(names)} {verb} as well."
        return "Possibly.", answer + _cheapest(analysis, equal, names)
    if trade := next((other for other in simpler if other.difference.is_trade), None):
        has = _gains_and_losses(trade.difference)
        return "It depends.", f"{kind_of(trade.point).capitalize()} has {has}."
    faults = list(dict.fromkeys(f for other in simpler for f in other.difference.having(1)))
    reason = " or ".join(filter(None, (", ".join(faults[:-1]), *faults[-1:])))
    untried = "" if of_method(analysis.points, *RIVALS) else " No fixed set or order was tried."
    return "No.", f"Each simpler policy compared with it clearly has {reason}.{untried}"


def simpler_table(analysis: Analysis, others: Sequence[Alternative]) -> TextTable:
    """The recommended policy is its first row."""
    points = [analysis.recommendation.point, *(other.point for other in others)]
    rows = [_row(analysis, point) for point in points]
    notes = [f"{Profile(p).name}: {EXTRAPOLATED}" for p in points if p.is_extrapolated]
    table = TextTable.of("", rows, *notes, words=["Policy", _AGAINST])
    return replace(table, dispensable=[h for h in table.headers if h.startswith("Difference")])


def verdict(difference: Difference) -> str:
    """How a policy stands to the recommended one."""
    if any(gap.sign for gap in difference.gaps):
        said = _gains_and_losses(difference)
        return said[0].upper() + said[1:]
    nouns = " or ".join(gap.metric.noun for gap in difference.gaps)
    others = [f"; {phrase}" for sign in (1, -1) for phrase in difference.having(sign)]
    return f"No clear difference in {nouns}{''.join(others)}"


def against_recommended(analysis: Analysis, point: Point) -> str:
    """Its verdict, and each difference that this rests on."""
    difference = analysis.difference(point)
    said = verdict(difference)
    gaps = "; ".join(f"{gap.metric.noun} {gap.text}" for gap in difference.gaps)
    return (
        f"Against the recommended policy: {said[0].lower()}{said[1:]}. "
        f"Difference on the same cases: {gaps}."
    )


def kind_of(point: Point) -> str:
    if buys_nothing(point):
        return "referring every case" if point.live.refers_all else "buying nothing"
    return "buying everything" if buys_everything(point) else names_of(point).kind


def _row(analysis: Analysis, point: Point) -> dict[str, str]:
    problem, live, is_best = analysis.problem, point.live, point is analysis.recommendation.point
    figures = {"Cost": rounded(live.cost.value)} | {m.name: m.text(live) for m in problem.metrics}
    if problem.loss_unit is not None:
        figures["Total"] = rounded(live.cost.value + problem.loss_unit * live.error.value)
    gaps = analysis.difference(point).gaps
    return {
        "Policy": Profile(point).name,
        **figures,
        **{f"Difference in {gap.metric.noun}": "" if is_best else gap.text for gap in gaps},
        _AGAINST: "Recommended" if is_best else verdict(analysis.difference(point)),
    }


def _gains_and_losses(difference: Difference) -> str:
    """What the leading figure shows comes first."""
    first = next(gap.sign for gap in difference.gaps if gap.sign)
    return ", but ".join(filter(None, (in_words(difference.having(s)) for s in (first, -first))))


def _cheapest(analysis: Analysis, equal: Sequence[Alternative], names: Sequence[str]) -> str:
    cheaper = [other.point for other in equal if other.difference.dearer < 0]
    if not cheaper:
        return ""
    point = min(cheaper, key=lambda point: point.cost("on_ordering"))
    own, best = (rounded(p.cost("on_ordering")) for p in (point, analysis.recommendation.point))
    subject = "It" if len(names) == 1 else kind_of(point).capitalize()
    return f" {subject} also costs less: {own} against {best}."
