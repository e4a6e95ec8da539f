"""The rows of frontier.csv and cross_validation.csv. docs/results.md defines their columns."""

from cwcf_ray.core.tables import Row
from cwcf_ray.intervals import Estimate
from cwcf_ray.results.analysis.run import Analysis
from cwcf_ray.results.metrics.scores import Waiting
from cwcf_ray.results.selection.comparison import least_total
from cwcf_ray.results.selection.frontier import NOTHING, Point, named_values, of_method, pareto
from cwcf_ray.results.trials.records import Split

_SPLITS: tuple[Split, ...] = ("validation", "test")
_MEANS = ("accuracy", "error", "cost")
_WAITING = tuple(Waiting.model_fields)


def frontier_rows(analysis: Analysis) -> list[Row]:
    points, words = analysis.points, analysis.problem.words
    methods = {point.method for point in points}
    marks: dict[str, set[Point | None]] = {
        "on_method_frontier": {p for m in methods for p in pareto(of_method(points, m))},
        "chosen": {p for c in analysis.comparisons for p in (c.adaptive, c.rival)},
        "least_total": {least_total(points)},
        "recommended": {analysis.recommendation.point},
    }
    frontier = set(pareto(points))
    return [
        {
            "method": point.method,
            "lambda": point.result.lam,
            "seed": None if point.method == NOTHING else point.trial.seed,
            "validation_accuracy": point.result.validation.accuracy.value,
            "validation_cost": point.cost("validation"),
            "test_accuracy": point.result.test.accuracy.value,
            "test_cost": point.cost("test"),
            "on_frontier": point in frontier,
            "policy": point.result.policy,
            "mean_budget": point.result.mean_budget,
            "variant": _settings(point) or None,
            "detail": point.result.detail or None,
            **{name: point in marked for name, marked in marks.items()},
            **_figures(point),
            "recipe_version": point.trial.recipe_version if point.is_adaptive else None,
            "sample": point.sample,
            "stopped_at": point.trial.stopped_at if point.is_adaptive else None,
            **words.columns(point.result.test),
            **{f"test_{n}": getattr(point.result.test.waiting, n, None) for n in _WAITING},
            **words.task.columns(point.result.test),
            **{
                f"on_ordering_{name}": point.result.on_ordering and getattr(point.live, name).value
                for name in _MEANS
            },
        }
        for point in points
    ]


def _settings(point: Point) -> str:
    return named_values(point.trial.variant | point.trial.drawn) if point.is_adaptive else ""


def _figures(point: Point) -> Row:
    result, problem = point.result, point.trial.problem
    lam, unit, test = result.lam, problem.loss_unit, result.test
    row: Row = {}
    for split in _SPLITS:
        error = row[f"{split}_error"] = point.error(split)
        row[f"{split}_objective"] = None if lam is None else point.objective(split, lam)
        row[f"{split}_total"] = None if unit is None else error * unit + point.cost(split)
    for name in _MEANS:
        row |= _bounds(f"test_{name}", getattr(test, name))
    row |= {
        "test_largest_cost": test.largest_cost,
        "test_purchases": test.purchases,
        "test_missing_share": result.usage.missing_share,
        "test_pr_auc": test.pr_auc,
        "train_accuracy": result.train_accuracy,
        "largest_price": problem.largest_price,
    }
    for label, _, recall, precision in test.of_each(problem.classes):
        row |= {f"test_recall_{label}": recall, f"test_precision_{label}": precision}
    return row


def cross_validation_rows(analysis: Analysis) -> list[Row]:
    rows = []
    for entry in analysis.cross_validation:
        goal = entry.goal
        row: Row = {
            "method": entry.method,
            "lambda": goal.lam if goal and goal.mean_budget is None else None,
            "mean_budget": goal.mean_budget if goal else None,
            "folds": entry.count,
        }
        for name in (*_MEANS, "objective", "difference"):
            estimate = getattr(entry, name)
            row |= {name: estimate.value if estimate else None, **_bounds(name, estimate)}
        rows.append(row | {"recipe_version": entry.recipe_version})
    return rows


def _bounds(name: str, estimate: Estimate | None) -> Row:
    low, high = (estimate.low, estimate.high) if estimate else (None, None)
    return {f"{name}_low": low, f"{name}_high": high}
