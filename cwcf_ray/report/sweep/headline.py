"""The answer in plain words, and what the user should be wary of."""

import shlex
from collections.abc import Iterator

from cwcf_ray.core.text import joined, rounded
from cwcf_ray.report.wording import method_name, percent, percent_range, signed, signed_range
from cwcf_ray.results.comparison import judge
from cwcf_ray.results.findings import Findings
from cwcf_ray.results.frontier import NOTHING, Point, of_method
from cwcf_ray.settings.baselines import OWN_MODEL

_REASONS = {
    "total": "it has the least total of mistakes and prices",
    "budget": "no policy within the mean budget is clearly better",
    "knee": "it is the cheapest whose error is about as low as any",
}
_VERDICTS = {
    "ahead": "Buying adaptively is ahead of {}: it",
    "behind": "Buying adaptively is behind {}: it",
    "unclear": "No difference from {} can be detected: buying adaptively",
}
_RIVAL_NAMES = {
    "subset": "the fixed subset",
    "waterfall": "the waterfall",
    NOTHING: "buying nothing",
}
# Warn when more than this share of purchases find nothing.
_MISSING_SHARE = 0.05


def headline(findings: Findings) -> list[str]:
    """Sentences: the recommended policy first, then its rival, the verdict and the reason."""
    comparison, best = findings.recommendation.comparison, findings.recommendation.point
    interval = percent_range(best.result.test.accuracy)
    lines = [f"{_subject(findings, best)} {_result(findings, best, f' (95% interval {interval})')}"]
    references = *of_method(findings.points, OWN_MODEL), findings.points[-1]
    for other in dict.fromkeys((comparison.adaptive, comparison.rival, *references)):
        if other is not None and other is not best:
            lines.append(f"{_subject(findings, other)} {_result(findings, other)}")
    lines += _verdict(findings)
    return [*lines, _recommendation(findings)]


def command(findings: Findings, point: Point) -> str | None:
    """The command that puts a point's policy to work."""
    if point.result.policy is None:
        return None
    path = shlex.quote(findings.folder.location(point.result.policy))
    return f"cwcf predict {path} new-rows.csv --out predictions.csv"


def warnings(findings: Findings) -> list[str]:
    return [*_unfinished(findings), *_neglected_classes(findings), *_missing(findings)]


def baseline_notes(findings: Findings) -> list[str]:
    notes = (f"{method_name(t.method)}: {note}" for t in findings.trials for note in t.notes)
    return list(dict.fromkeys(notes))


def _recommendation(findings: Findings) -> str:
    comparison, best = findings.recommendation.comparison, findings.recommendation.point
    name = _RIVAL_NAMES.get(best.method, method_name(best.method))
    if best.is_adaptive:
        name = f"the adaptive policy for {_made_for(best)}"
    reason = _REASONS[findings.recommendation.reason]
    if comparison.adaptive not in (None, best):
        reason += ", and buying adaptively is not clearly ahead"
    return f"Recommended: {name}. On validation rows {reason}. These figures are from test rows."


def _made_for(point: Point) -> str:
    result = point.result
    if result.mean_budget is not None:
        return f"a mean budget of {result.mean_budget:g}"
    return f"λ = {result.lam:g}"


def _subject(findings: Findings, point: Point) -> str:
    problem = findings.problem
    if point.method == NOTHING:
        return f"Buying nothing, and always answering “{problem.classes[problem.constant_answer]}”,"
    if point.method == "subset":
        return f"The best fixed subset, of {point.result.detail},"
    if point.method == "waterfall":
        return f"The best waterfall, which buys {point.result.detail} in a fixed order,"
    return "Buying adaptively" if point.is_adaptive else method_name(point.method)


def _result(findings: Findings, point: Point, interval: str = "") -> str:
    problem, test = findings.problem, point.result.test
    text = f"gets {percent(test.accuracy.value)} accuracy{interval}"
    if not problem.plain_loss and problem.loss_unit is None:
        text += f" and a weighted error of {rounded(test.error.value)}"
    if point.method != NOTHING:
        text += f" at a mean cost of {rounded(test.cost.value)}"
        if problem.full_cost:
            text += f", {test.cost.value / problem.full_cost:.0%} of the full cost"
    if problem.loss_unit is None:
        return f"{text}."
    total = test.error.value * problem.loss_unit + test.cost.value
    return f"{text}. With its mistakes, a row costs {rounded(total)} in total."


def _verdict(findings: Findings) -> Iterator[str]:
    comparison = findings.recommendation.comparison
    difference = comparison.difference
    if difference is None or comparison.rival is None:
        return
    scale, measure = 1.0, f"the objective at {comparison.goal}"
    if findings.recommendation.reason == "total":
        scale, measure = findings.problem.loss_unit or 1.0, "a row's total"
    elif comparison.goal.mean_budget is not None:
        measure = f"error within {comparison.goal}"
    verdict = _VERDICTS[judge(difference)].format(_RIVAL_NAMES[comparison.rival.method])
    yield (
        f"{verdict} changes {measure} by {signed(difference.value * scale)} "
        f"(paired 95% interval {signed_range(difference, scale)})."
    )
    elsewhere = [str(c.goal) for c in findings.comparisons if c.verdict == "ahead"]
    if elsewhere and comparison.verdict != "ahead":
        yield f"Buying adaptively is ahead at {joined(elsewhere)}."


def _unfinished(findings: Findings) -> Iterator[str]:
    if findings.unfinished:
        yield (
            f"The run is unfinished: there are no results for {joined(findings.unfinished)}. "
            "Run the same sweep again to resume it."
        )


def _neglected_classes(findings: Findings) -> Iterator[str]:
    classes, best = findings.problem.classes, findings.recommendation.point
    advice = "If those rows matter, set --class-weights balanced or --mistakes."
    if never := best.result.test.never_predicted:
        names = joined([f"“{classes[k]}”" for k in never])
        yield (
            f"The recommended policy never predicts {names} on the test rows, so its accuracy "
            f"flatters it. {advice if findings.problem.plain_loss else ''}"
        ).strip()
    # A policy that buys nothing is plainly constant, and needs no warning.
    others = [
        c
        for c in findings.comparisons
        if c.adaptive and c.adaptive is not best
        if c.adaptive.result.test.purchases and c.adaptive.result.test.never_predicted
    ]
    if others:
        goals = joined([str(comparison.goal) for comparison in others])
        yield f"At {goals}, the adaptive policy never predicts some class."


def _missing(findings: Findings) -> Iterator[str]:
    habits = findings.recommendation.point.result.habits
    if habits.missing_share > _MISSING_SHARE:
        worst = max(habits.features, key=lambda use: use.share * use.missing_share)
        name = findings.problem.features[worst.feature].name
        yield (
            f"{percent(habits.missing_share)} of the recommended policy's purchases came back "
            f"missing, most often “{name}”. If a blank means that nobody ordered it, live data "
            "will differ: see --unavailable."
        )
