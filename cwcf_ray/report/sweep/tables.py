"""Tables of text, which the terminal and the report both show."""

import itertools
import statistics
from collections.abc import Callable, Mapping

from cwcf_ray.baselines.registry import BASELINES, RIVAL_COLUMNS
from cwcf_ray.core.tables import TextTable
from cwcf_ray.core.text import counted, in_words, percent, rounded, signed
from cwcf_ray.report.sweep.methods import method_name
from cwcf_ray.results.analysis.cross_validation import CrossValidated
from cwcf_ray.results.analysis.run import Analysis
from cwcf_ray.results.analysis.search import ranked_samples
from cwcf_ray.results.metrics.scores import Scores, Waiting
from cwcf_ray.results.selection.choice import Goal
from cwcf_ray.results.selection.comparison import (
    Comparison,
    best_of_baseline,
    judge,
    paired_difference,
)
from cwcf_ray.results.selection.frontier import (
    NOTHING,
    PROTOCOL,
    RIVALS,
    Point,
    is_recipe,
    named_values,
    of_method,
    of_recipes,
)
from cwcf_ray.results.trials.records import TrialResult

_MOST_SAMPLES = 10
_TOLERANCE = 0.02


def adaptive_table(analysis: Analysis) -> TextTable:
    """The recipe's chosen policy for each λ or budget."""
    rows, words = [], analysis.problem.words
    for run in _runs(analysis, lambda c: [c.adaptive]):
        comparison, is_best = run[0], any(c.adaptive is analysis.recommendation.point for c in run)
        point, lam = comparison.adaptive, comparison.goal.lam
        if point is None:
            continue
        test = point.result.test
        rows.append(
            {
                "λ": _span([c.goal for c in run], is_best),
                "Settings": point.variant,
                **_scores(analysis, test, with_error=words.task.is_weighted),
                "Cost's interval": test.cost.number_range,
                "J": _objective(point, lam),
                "Seeds' J": _spread([seed.objective("test", lam) for seed in comparison.seeds]),
                "On ordering": _on_ordering(point),
                **words.cells(test),
                **_waiting(test.waiting),
            }
        )
    largest = analysis.problem.largest_price
    notes = [
        "Test rows, for the policies that validation rows chose.",
        f"J = error + λ · cost{'' if largest == 1 else f' / {largest:g}'}; lower is better.",
        *words.task.cell_notes(),
    ]
    if any(c.goal.mean_budget is not None for c in analysis.comparisons):
        notes.append("Under a mean budget (≤), J is the error.")
    if any(row["Seeds' J"] for row in rows):
        notes.append("Seeds' J is the mean ± the standard deviation over seeds.")
    if any(row["On ordering"] for row in rows):
        score = words.task.score_noun
        notes.append(f"On ordering: the {score} and cost when gaps aren't known beforehand.")
    return _by_goal("Buying adaptively", rows, notes)


def _scores(
    analysis: Analysis, scores: Scores | CrossValidated, *, with_error: bool = False
) -> dict[str, str]:
    return {
        analysis.problem.words.task.score_name: percent(scores.accuracy.value),
        "95% interval": scores.accuracy.percent_range,
        "Error": rounded(scores.error.value) if with_error else "",
        "Cost": rounded(scores.cost.value),
    }


def _waiting(waiting: Waiting | None) -> dict[str, str]:
    latency = waiting and waiting.largest_latency
    return {
        "Most rounds": str(waiting.largest_rounds) if waiting else "",
        "Most latency": "" if latency is None else f"{latency:,g}",
    }


def _on_ordering(point: Point) -> str:
    text = f"{percent(point.live.accuracy.value)} at {rounded(point.live.cost.value)}"
    return text if point.result.on_ordering else ""


def peers_table(analysis: Analysis) -> TextTable:
    """The peers' chosen points for each λ or budget, and the paired comparison."""
    rows = []
    best = analysis.recommendation.comparison
    for run in _runs(analysis, lambda c: [c.adaptive, c.rival]):
        comparison = run[0]
        goal, rival, difference = comparison.goal, comparison.rival, comparison.difference
        row = {"Better rival": rival.method if rival else ""}
        for method, header in RIVAL_COLUMNS.items():
            row[header] = _objective(best_of_baseline(analysis.points, method, goal), goal.lam)
        row["Adaptive J less rival's"] = signed(difference.value) if difference else ""
        row["Paired 95% interval"] = difference.signed_range() if difference else ""
        row["Adaptive is"] = comparison.verdict or ""
        row["On ordering"] = judge(comparison.on_ordering) if comparison.on_ordering else ""
        if any(row.values()):
            is_best = any(c is best for c in run) and best.winner is best.rival
            rows.append({"λ": _span([c.goal for c in run], is_best), **row})
    unclear = any(comparison.verdict == "unclear" for comparison in analysis.comparisons)
    notes = ["Unclear: no difference can be detected."] if unclear else []
    if all(of_method(analysis.points, method) for method in RIVALS):
        notes.insert(0, "Validation rows chose the better rival: the subset or the waterfall.")
    compared = [c for c in analysis.comparisons if c.adaptive and c.rival]
    runs = itertools.groupby(compared, lambda c: (c.winner is c.rival, c.goal.mean_budget))
    if lost := [_span([c.goal for c in run]) for (is_lost, _), run in runs if is_lost]:
        notes.append(f"The rival is chosen over buying adaptively at {in_words(lost)}.")
    return _by_goal("Against the peers", rows, notes)


def search_table(analysis: Analysis) -> TextTable:
    """A search's best samples, for each λ or each set of them that is trained at once."""
    ranked = ranked_samples(analysis.trials)
    every = [sample for samples in ranked.values() for sample in samples]
    names = dict.fromkeys(name for sample in every for name in sample.trials[0].drawn)
    rows = [
        {
            "λ": f"{max(lambdas):g}" + (f"–{min(lambdas):g}" if len(lambdas) > 1 else ""),
            "Sample": str(sample.trials[0].sample),
            "Settings": named_values(sample.trials[0].variant),
            **{name: _setting(sample.trials[0].drawn.get(name, "")) for name in names},
            "Trained": f"{sample.trained:.0%}",
            "Validation J": rounded(sample.objective),
        }
        for lambdas, samples in ranked.items()
        for sample in samples[: max(1, _MOST_SAMPLES // len(ranked))]
    ]
    notes = ["Validation J is the mean over a sample's λ and seeds."]
    if stopped := sum(sample.was_stopped for sample in every):
        notes.append(f"The scheduler stopped {stopped:,} of {counted(len(every), 'sample')}.")
    if len(rows) < len(every):
        notes.append("These are the best; frontier.csv has them all.")
    return TextTable.of("The search", rows, *notes)


def _setting(value: object) -> str:
    return f"{value:.3g}" if isinstance(value, float) else str(value)


def outside_table(analysis: Analysis) -> TextTable:
    """Each agent that was trained elsewhere, against the recipe's best point for its λ."""
    rows = []
    for point in (point for point in analysis.points if point.is_outside and not point.is_running):
        lam = point.result.lam or 0.0
        chosen = (c.adaptive for c in analysis.comparisons if c.goal == Goal(lam))
        adaptive = next(chosen, Goal(lam).best(of_recipes(analysis.points)))
        gap = adaptive and paired_difference(analysis.folder, adaptive, point, lam)
        rows.append(
            {
                "λ": f"{lam:g}",
                "Method": point.method,
                "Seed": str(point.trial.seed),
                **_scores(analysis, point.result.test),
                "J": _objective(point, lam),
                "Adaptive J": _objective(adaptive, lam),
                "Adaptive is": judge(gap) if gap else "",
            }
        )
    return TextTable.of("Agents trained elsewhere", rows, "On the same test rows, paired.")


def _by_goal(title: str, rows: list[dict[str, str]], notes: list[str]) -> TextTable:
    if any(row["λ"].startswith("*") for row in rows):
        notes = [*notes, "* is recommended."]
    if any("–" in row["λ"] for row in rows):
        notes = [*notes, "A range of λ gave the same results, and its J is at the first."]
    return TextTable.of(title, rows, *notes)


def _runs(
    analysis: Analysis, points: Callable[[Comparison], list[Point | None]]
) -> list[list[Comparison]]:
    """Neighbouring λ whose `points` are the same, so that each is shown once."""

    def same(comparison: Comparison) -> object:
        behaviours = [point and point.behaviour for point in points(comparison)]
        return comparison.goal.mean_budget, behaviours

    return [list(run) for _, run in itertools.groupby(analysis.comparisons, same)]


def _span(goals: list[Goal], recommended: bool = False) -> str:
    return "* " * recommended + "–".join(dict.fromkeys(map(_short, (goals[0], goals[-1]))))


def _objective(point: Point | None, lam: float) -> str:
    return rounded(point.objective("test", lam)) if point else ""


def references_table(analysis: Analysis) -> TextTable:
    """Buying nothing, and each baseline at its least validation error."""
    rows = []
    for method in (NOTHING, *BASELINES, PROTOCOL):
        if point := Goal().best(p for p in of_method(analysis.points, method) if not p.is_replaced):
            detail = f" ({point.result.detail})" if point.result.detail else ""
            cells = _scores(analysis, point.result.test, with_error=not analysis.problem.plain_loss)
            rows.append({"Method": method_name(method) + detail, **cells})
    return TextTable.of(f"Baselines at their {analysis.problem.words.task.at_best}", rows)


def classes_table(point: Point) -> TextTable:
    missing = point.result.usage.missing_share
    notes = [f"{percent(missing)} of purchases came back missing."] if missing else []
    return point.trial.problem.words.task.class_table(point.result.test, notes)


def cross_validation_table(analysis: Analysis) -> TextTable:
    """The recipe for each λ or budget, beside its peers, and then what has no λ."""
    entries = analysis.cross_validation
    mixed = len({entry.recipe_version for entry in entries}) > 1

    def objective(method: str, like: CrossValidated) -> str:
        same = (
            e for e in entries if (e.goal, e.recipe_version) == (like.goal, like.recipe_version)
        )
        return next((rounded(e.objective.value) for e in same if e.goal and e.method == method), "")

    def same(entry: CrossValidated) -> object:
        budget = entry.goal and entry.goal.mean_budget
        return entry.method, entry.recipe_version, budget, entry.error, entry.cost

    shown = (entry for entry in entries if is_recipe(entry.method) or entry.goal is None)
    runs = (list(run) for _, run in itertools.groupby(shown, same))
    rows = [
        {
            "λ": _span([e.goal for e in run if e.goal]) if entry.goal else entry.method,
            "Settings": f"version={entry.recipe_version}" if mixed else "",
            **_scores(analysis, entry),
            "J": objective(entry.method, entry),
            **{header: objective(name, entry) for name, header in RIVAL_COLUMNS.items()},
            "Adaptive is": "" if entry.difference is None else judge(entry.difference),
        }
        for run in runs
        for entry in run[:1]
    ]
    count = max((entry.count for entry in entries), default=0)
    note = f"Means over {count} held-out folds, each with its own training and choices."
    return _by_goal("Cross-validation", rows, [note])


def _short(goal: Goal) -> str:
    return f"{goal.lam:g}" if goal.mean_budget is None else f"≤ {goal.mean_budget:g}"


def _spread(values: list[float]) -> str:
    if len(values) < 2:
        return ""
    return f"{rounded(statistics.mean(values))} ± {rounded(statistics.stdev(values), 1)}"


def converged_at(trial: TrialResult) -> Mapping[str, float] | None:
    """The first evaluation whose mean objective over λ is within 2% of the trial's best."""
    scored = []
    for entry in trial.history:
        values = [v for name, v in entry.items() if name.endswith("/validation_objective")]
        if values:
            scored.append((statistics.mean(values), entry))
    best = min((objective for objective, _ in scored), default=0.0)
    most = best + abs(best) * _TOLERANCE
    return next((entry for objective, entry in scored if objective <= most), None)


def convergence_table(analysis: Analysis) -> TextTable:
    rows = []
    chosen = {c.adaptive.trial.key for c in analysis.comparisons if c.adaptive}
    for trial in analysis.trials:
        if trial.outside or (trial.sample is not None and trial.key not in chosen):
            continue
        last, converged = trial.history[-1] if trial.history else {}, converged_at(trial) or {}
        rows.append(
            [
                trial.key,
                rounded(trial.seconds or last.get("seconds", 0.0), 2),
                _count(last.get("update")),
                _count(last.get("transitions")),
                rounded(converged["seconds"], 2) if "seconds" in converged else "",
                _count(converged.get("transitions")),
            ]
        )
    headers = ["Trial", "Seconds", "Updates", "Transitions"]
    caps = {t.resolved["cap_seconds"] for t in analysis.trials if "cap_seconds" in t.resolved}
    note = f"A trial has converged once its validation J is within {_TOLERANCE:.0%} of its best."
    if any(trial.sample is not None for trial in analysis.trials):
        note += " Of the search's samples, only the chosen ones are listed."
    if caps:
        note += f" Baselines' seconds are CPU seconds, capped at about {max(caps):g} each."
    return TextTable(
        "Time and transitions",
        [*headers, "Seconds to converge", "Transitions to converge"],
        rows,
        note,
    )


def _count(value: float | None) -> str:
    return "" if value is None else f"{value:,.0f}"
