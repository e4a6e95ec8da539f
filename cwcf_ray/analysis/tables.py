"""Tables of text, which the terminal and the report both show."""

import statistics
from dataclasses import dataclass

from cwcf_ray.analysis.comparison import Comparison
from cwcf_ray.analysis.findings import Findings
from cwcf_ray.analysis.frontier import Point, Target, of_method
from cwcf_ray.analysis.records import ProblemFacts
from cwcf_ray.analysis.wording import (
    method_name,
    number,
    number_range,
    percent,
    percent_range,
    signed,
    signed_range,
)

_MOST_CLASSES = 30


@dataclass(frozen=True)
class Table:
    title: str
    headers: list[str]
    rows: list[list[str]]
    note: str = ""


def targets_table(findings: Findings, wide: bool) -> Table:
    """A row for each λ or budget. The narrow form fits 80 columns."""
    rows = [_target_row(findings, c, wide) for c in findings.comparisons]
    headers = [name for name in (rows[0] if rows else ()) if any(row[name] for row in rows)]
    notes = ["Test rows, for the policies that validation rows chose."]
    notes.append(f"J = error + λ · cost / {findings.problem.largest_price:g}; lower is better.")
    if any(c.target.mean_budget is not None for c in findings.comparisons):
        notes.append("Under a mean budget (≤), J is the error.")
    if "Seeds' J" in headers:
        notes.append("Seeds' J is the mean ± the standard deviation over seeds.")
    if any(row["λ"].startswith("*") for row in rows):
        notes.append("* marks the recommended row.")
    cells = [[row[name] for name in headers] for row in rows]
    return Table("Buying adaptively", headers, cells, " ".join(notes))


def _target_row(findings: Findings, comparison: Comparison, wide: bool) -> dict[str, str]:
    target, adaptive, subset = comparison.target, comparison.adaptive, comparison.subset
    problem, difference = findings.problem, comparison.difference
    recommended = findings.recommendation.comparison
    marked = comparison is recommended or (adaptive is not None and adaptive is recommended.winner)

    def objective(point: Point | None) -> str:
        return number(point.objective("test", target.lam)) if point else ""

    seeds = [point.objective("test", target.lam) for point in comparison.seeds]
    test = adaptive.result.test if adaptive else None
    return {
        "λ": ("* " if marked else "") + _short(target),
        "Settings": adaptive.variant if adaptive else "",
        "Accuracy": percent(test.accuracy.value) if test else "",
        "95% interval": percent_range(test.accuracy) if test else "",
        "Error": number(test.error.value) if test and not problem.plain_loss else "",
        "Cost": number(test.cost.value) if test else "",
        "Cost's interval": number_range(test.cost) if test and wide else "",
        "J": objective(adaptive),
        "Seeds' J": _spread(seeds),
        "Fixed subset": _brief(subset) if subset and wide else "",
        "Subset's J": objective(subset),
        "CEGB's J": objective(target.best(of_method(findings.points, "cegb"))),
        "Linear J": objective(target.best(of_method(findings.points, "linear"))),
        "J less subset's": (
            f"{signed(difference.value)} ({signed_range(difference)})"
            if difference and wide
            else ""
        ),
        "Against subset": comparison.verdict or "",
    }


def references_table(findings: Findings) -> Table:
    """Buying nothing, and each baseline at its least validation error."""
    rows = []
    for method in ("nothing", "subset", "cegb", "linear", "network"):
        if point := Target().best(of_method(findings.points, method)):
            test = point.result.test
            detail = f" ({point.result.detail})" if point.result.detail else ""
            error = [] if findings.problem.plain_loss else [number(test.error.value)]
            accuracy = [percent(test.accuracy.value), percent_range(test.accuracy)]
            rows.append([method_name(method) + detail, *accuracy, *error, number(test.cost.value)])
    error = [] if findings.problem.plain_loss else ["Error"]
    headers = ["Method", "Accuracy", "95% interval", *error, "Cost"]
    return Table("Baselines at their most accurate", headers, rows)


def classes_table(problem: ProblemFacts, point: Point) -> Table:
    test = point.result.test
    recall, precision = test.recall, test.precision
    shown = shown_classes(point)
    rows = [
        [
            problem.classes[k],
            f"{sum(test.confusion[k]):,}",
            percent(recall[k]),
            percent(precision[k]),
        ]
        for k in shown
    ]
    notes = []
    if test.pr_auc is not None and problem.positive is not None:
        notes.append(f"PR-AUC for “{problem.classes[problem.positive]}”: {test.pr_auc:.3f}.")
    if point.result.habits.missing_share:
        notes.append(
            f"{percent(point.result.habits.missing_share)} of purchases came back missing."
        )
    if len(shown) < len(problem.classes):
        notes.append(f"The {len(shown)} classes with most mistakes; frontier.csv has them all.")
    return Table("Each class", ["Class", "Test rows", "Recall", "Precision"], rows, " ".join(notes))


def shown_classes(point: Point) -> list[int]:
    """All the classes or, of many, those with the most mistakes."""
    mistakes = [sum(row) - row[k] for k, row in enumerate(point.result.test.confusion)]
    return sorted(sorted(range(len(mistakes)), key=lambda k: -mistakes[k])[:_MOST_CLASSES])


def cross_validation_table(findings: Findings) -> Table:
    rows = []
    for entry in findings.cross_validation:
        verdict = ""
        if entry.difference is not None:
            leads = "ahead" if entry.difference.value < 0 else "behind"
            verdict = leads if entry.difference.excludes_zero else "no difference"
        target = _short(entry.target) if entry.target else ""
        accuracy = [percent(entry.accuracy.value), percent_range(entry.accuracy)]
        objective = number(entry.objective.value) if entry.target else ""
        rows.append([target, entry.method, *accuracy, number(entry.cost.value), objective, verdict])
    count = max((entry.count for entry in findings.cross_validation), default=0)
    return Table(
        "Cross-validation",
        ["λ", "Method", "Accuracy", "95% interval", "Cost", "J", "Against subset"],
        rows,
        f"Means over {count} held-out folds, each with its own training and choices.",
    )


def _short(target: Target) -> str:
    return f"{target.lam:g}" if target.mean_budget is None else f"≤ {target.mean_budget:g}"


def _brief(point: Point) -> str:
    return f"{percent(point.result.test.accuracy.value)} at {number(point.cost('test'))}"


def _spread(values: list[float]) -> str:
    if len(values) < 2:
        return ""
    return f"{number(statistics.mean(values))} ± {number(statistics.stdev(values), 1)}"
