"""The answer in plain words. It leads with the figure that live cases are likeliest to repeat."""

import shlex
from collections.abc import Iterable, Iterator

from cwcf_ray.core.text import counted, joined, percent, rounded, signed
from cwcf_ray.intervals import Estimate
from cwcf_ray.report.cautions import relies_on_unordered_values
from cwcf_ray.report.sweep.methods import EXTRAPOLATED, called, method_name, names_of
from cwcf_ray.report.sweep.profile import Profile
from cwcf_ray.report.sweep.reason import reason
from cwcf_ray.report.sweep.records import Records
from cwcf_ray.report.sweep.simpler import against_recommended
from cwcf_ray.report.waiting import waiting_sentences
from cwcf_ray.results.analysis.cross_validation import CrossValidated
from cwcf_ray.results.analysis.run import Analysis
from cwcf_ray.results.metrics.scores import Scores
from cwcf_ray.results.selection.choice import Goal
from cwcf_ray.results.selection.comparison import Comparison, judge, paired_difference
from cwcf_ray.results.selection.frontier import (
    NOTHING,
    ON_ORDERING,
    RECOMMENDED,
    Point,
    of_method,
    total_goal,
)
from cwcf_ray.results.selection.unspent import unspent
from cwcf_ray.results.trials.records import ProblemFacts, TrialResult
from cwcf_ray.settings.baselines import OWN_MODEL

_VERDICTS = {
    "ahead": "Buying adaptively is ahead of {}: it",
    "behind": "Buying adaptively is behind {}: it",
    "unclear": "No difference from {} can be detected: buying adaptively",
}
_AGAINST_RUNNING = {
    "ahead": "The recommended policy is ahead of it, and",
    "behind": "The recommended policy is behind it, and",
    "unclear": "No difference from it can be detected: the recommended policy",
}
_STANDINGS = {
    "ahead": "the recommended policy is ahead of it",
    "behind": "the recommended policy is behind it",
    "unclear": "neither is clearly ahead",
}
_ON_ORDERING = " when gaps are found only on ordering"
_OVER_FOLDS = " in cross-validation"


def headline(analysis: Analysis) -> list[str]:
    """Any folds' figure, then the recommended policy, its rival, the verdict and the reason."""
    comparison, best = analysis.recommendation.comparison, analysis.recommendation.point
    folds = list(over_folds(analysis))
    references = analysis.protocol, *of_method(analysis.points, OWN_MODEL), analysis.points[-1]
    points = filter(None, dict.fromkeys((best, comparison.adaptive, comparison.rival, *references)))
    lines = [_sentences(point, with_interval=point is best) for point in points]
    words = analysis.problem.words
    terms = words.floor_sentences, words.task.sentences, words.referral_sentences, waiting_sentences
    lines[0] = " ".join([lines[0], *(line for term in terms for line in term(best.live))])
    if records := Records.of(analysis):
        lines[1:1] = records.headline()
    if folds:
        count = counted(analysis.problem.rows[2], "test row")
        folds.append(f"The saved policies come from one split, whose {count} say less.")
    return [
        *folds,
        *lines,
        *against_running(analysis),
        *_verdict(analysis),
        _recommendation(analysis),
        *unspent_budgets(analysis),
    ]


def against_running(analysis: Analysis) -> Iterator[str]:
    """In a sweep on a log: the policy that wrote it, and whether the recommended one beats it."""
    if (running := analysis.running) is None:
        return
    problem = analysis.problem
    scores = running.live, running.result.test
    yield f"The running policy {_results(problem, *scores, with_interval=False)}"
    goal, gap = _from_running(analysis, running)
    scale = problem.loss_unit or 1
    measure = f"the objective at {goal}" if goal.lam else "the error"
    measure = "a row's total" if problem.loss_unit else measure
    yield (
        f"{_AGAINST_RUNNING[judge(gap)]} changes {measure} "
        f"by {signed(gap.value * scale)} (paired 95% interval {gap.signed_range(scale)})."
    )


def plainly_against_running(analysis: Analysis) -> str:
    """The same for the report's first screen, in its figures."""
    if (running := analysis.running) is None:
        return ""
    standing = _STANDINGS[judge(_from_running(analysis, running)[1])]
    return (
        f"The running policy has {Profile(running).figures}. "
        f"{against_recommended(analysis, running)} By the run's own goal, {standing}."
    )


def _from_running(analysis: Analysis, running: Point) -> tuple[Goal, Estimate]:
    best = analysis.recommendation
    goal = total_goal(analysis.problem) or best.comparison.goal
    return goal, paired_difference(analysis.folder, best.point, running, goal.lam)


def command(analysis: Analysis, policy: str = "") -> str:
    """The command that puts a policy's file to work, or else whichever the run recommends."""
    path = shlex.quote(analysis.folder.location(policy))
    return f"cwcf predict {path} new-rows.csv --out predictions.csv"


def trial_notes(trials: Iterable[TrialResult]) -> list[str]:
    return list(dict.fromkeys(f"{method_name(t.method)}: {n}" for t in trials for n in t.notes))


def baseline_notes(analysis: Analysis) -> list[str]:
    beyond = (
        f"{method_name(p.method)}: {EXTRAPOLATED}" for p in analysis.points if p.is_extrapolated
    )
    return list(dict.fromkeys([*trial_notes(analysis.trials), *beyond]))


def _recommendation(analysis: Analysis) -> str:
    best = analysis.recommendation.point
    name = called(best, "the adaptive policy")
    source = f"These figures are from {'held-out' if analysis.cross_validation else 'test'} rows"
    if relies_on_unordered_values(best.trial.problem, best.result):
        source += ", and may not hold for live cases: see the warning"
    return f"Recommended: {name}. {source}. {reason(analysis)}"


def unspent_budgets(analysis: Analysis) -> Iterator[str]:
    for each in analysis.comparisons:
        cost, why = each.winner.cost("validation"), each.winner.result.why_unspent
        yield from unspent(each.goal.mean_budget, cost, why)


def _latest(analysis: Analysis, method: str) -> list[CrossValidated]:
    """A method's means over two folds or more, for the latest version of the recipe."""
    latest = max((entry.recipe_version for entry in analysis.cross_validation), default=0)
    entries = (entry for entry in analysis.cross_validation if entry.recipe_version == latest)
    return [entry for entry in entries if entry.method == method and entry.count > 1]


def over_folds(analysis: Analysis) -> Iterator[str]:
    for subject, ordered, told in _folds(analysis):
        yield f"{subject} {_results(analysis.problem, ordered, told, with_interval=True)}"


def plainly_over_folds(analysis: Analysis) -> Iterator[str]:
    """The same for the report's first screen, in its measure."""
    problem = analysis.problem
    for subject, entry, _ in _folds(analysis):
        figure = problem.words.over_folds(problem.nothing.test, entry.error, entry.accuracy)
        yield f"{subject} has {figure}, at a cost of {rounded(entry.cost.value)}."


def _folds(analysis: Analysis) -> Iterator[tuple[str, CrossValidated, CrossValidated]]:
    """A sentence's subject, and the means with gaps found on ordering and with them known."""
    is_varied = any(trial.variant or trial.drawn for trial in analysis.trials)
    for told in _latest(analysis, RECOMMENDED):
        subject = (
            f"In cross-validation over {told.count} folds, the policy that a sweep recommends"
            f"{' without the varied or searched settings' if is_varied else ''}"
        )
        yield subject, next(iter(_latest(analysis, ON_ORDERING)), told), told


def _sentences(point: Point, *, with_interval: bool) -> str:
    subject, pays = names_of(point).subject, point.method != NOTHING
    if not pays and point.live.refers_all:
        subject = "Buying nothing, and referring every case,"
    scores = point.trial.problem, point.live, point.result.test
    return f"{subject} {_results(*scores, with_interval=with_interval, pays=pays)}"


def _results(
    problem: ProblemFacts,
    ordered: Scores | CrossValidated,
    told: Scores | CrossValidated,
    *,
    with_interval: bool,
    pays: bool = True,
) -> str:
    """With gaps found only on ordering and then, if that reads otherwise, with them known."""
    task = problem.words.task

    def result(scores: Scores | CrossValidated, interval: str = "", when: str = "") -> str:
        error, cost = scores.error.value, scores.cost.value
        text = task.score_phrase.format(percent(scores.accuracy.value)) + interval
        if task.is_weighted and problem.loss_unit is None:
            text += f" and a {task.error_name.lower()} of {rounded(error)}"
        if pays:
            text += f" at a mean cost of {rounded(cost)}"
            if problem.full_cost:
                text += f", {cost / problem.full_cost:.0%} of the full cost{',' if when else ''}"
        if problem.loss_unit is None:
            return f"{text}{when}."
        total = error * problem.loss_unit + cost
        return f"{text}{when}. With its {task.mistakes}, a row costs {rounded(total)} in total."

    interval = f" (95% interval {ordered.accuracy.percent_range})" if with_interval else ""
    if result(ordered) == result(told):
        return result(ordered, interval)
    return f"{result(ordered, interval, _ON_ORDERING)} Told of them beforehand, it {result(told)}"


def _verdict(analysis: Analysis) -> Iterator[str]:
    comparison = analysis.recommendation.comparison
    difference, how = _difference(analysis, comparison)
    if difference is None or comparison.rival is None:
        return
    scale, measure = 1.0, f"the objective at {comparison.goal}"
    if analysis.recommendation.reason == "total":
        scale, measure = analysis.problem.loss_unit or 1.0, "a row's total"
    elif comparison.goal.mean_budget is not None:
        measure = f"error within {comparison.goal}"
    rival = "each fold's better rival" if how == _OVER_FOLDS else names_of(comparison.rival).rival
    yield (
        f"{_VERDICTS[judge(difference)].format(rival)} changes {measure} by "
        f"{signed(difference.value * scale)}{how} "
        f"(paired 95% interval {difference.signed_range(scale)})."
    )
    others = ((c.goal, _difference(analysis, c)[0]) for c in analysis.comparisons)
    elsewhere = [str(goal) for goal, other in others if other and judge(other) == "ahead"]
    if elsewhere and judge(difference) != "ahead":
        yield f"Buying adaptively is ahead at {joined(elsewhere)}."


def _difference(analysis: Analysis, comparison: Comparison) -> tuple[Estimate | None, str]:
    """The best estimate of the recipe's objective less its rival's, and words for which it is."""
    adaptive = comparison.adaptive
    ordering = adaptive.result.on_ordering if adaptive else None
    # Folds compare with the gaps known, and train without the varied and searched settings.
    if adaptive and not adaptive.variant and not (ordering and ordering.is_clearly_worse):
        for entry in _latest(analysis, adaptive.method):
            if entry.goal == comparison.goal and entry.difference:
                return entry.difference, _OVER_FOLDS
    if comparison.on_ordering not in (None, comparison.difference):
        return comparison.on_ordering, _ON_ORDERING
    return comparison.difference, ""
