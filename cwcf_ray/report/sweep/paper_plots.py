"""The analyses of the costly-features paper, drawn for this run."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any, TypeVar

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from cwcf_ray.core.text import for_terminal
from cwcf_ray.problem.objective import metric_name
from cwcf_ray.report.plots import COLOURS, label_percent, panels, plain_ticks
from cwcf_ray.report.sweep.frontier_plot import faintness, label_quality, quality
from cwcf_ray.results.analysis.run import Analysis
from cwcf_ray.results.selection.choice import Goal
from cwcf_ray.results.selection.comparison import Comparison
from cwcf_ray.results.selection.frontier import Point, named_values, of_method, of_recipes
from cwcf_ray.results.trials.records import TrialResult

Item = TypeVar("Item")
_INITIAL_VALUES = {
    "predict_best": "Answering now",
    "buy_best": "Best purchase",
    "buy_worst": "Worst purchase",
}


def against_lambda(analysis: Analysis) -> Figure | None:
    chosen = _chosen(analysis)
    if not chosen:
        return None
    every = [p for p in of_recipes(analysis.points) if p.result.mean_budget is None]
    figure, (left, right) = panels(2, sharex=True)
    for points, style, alpha in ((every, "o", faintness(every)), ([p for _, p in chosen], "o-", 1)):
        lambdas = [point.result.lam or 0 for point in points]
        accuracies = [point.result.test.accuracy.value for point in points]
        left.plot(lambdas, accuracies, style, color=COLOURS[0], alpha=alpha)
        right.plot(lambdas, [p.cost("test") for p in points], style, color=COLOURS[0], alpha=alpha)
    ticks = [comparison.goal.lam for comparison, _ in chosen]
    for axes in (left, right):
        if min(ticks) > 0:
            axes.set_xscale("log")
        else:
            axes.set_xscale("symlog", linthresh=min(filter(None, ticks), default=1))
        axes.set_xticks(_spaced(ticks, 6))
        axes.set_xlabel("λ")
        plain_ticks(axes)
    label_percent(left, f"Test {analysis.problem.words.task.score_name.lower()}")
    right.set_ylabel("Mean cost")
    return figure


def training_against_test(analysis: Analysis) -> Figure | None:
    points = [point for _, point in _chosen(analysis)]
    if not points:
        return None
    figure, (axes,) = panels(1)
    costs = [point.cost("test") for point in points]
    trained = [point.result.train_accuracy for point in points]
    tested = [point.result.test.accuracy.value for point in points]
    axes.plot(costs, trained, "o-", color=COLOURS[1], label="Policy, training rows")
    axes.plot(costs, tested, "o-", color=COLOURS[0], label="Policy, test rows")
    for network in of_method(analysis.points, "network")[:1]:
        result = network.result
        for accuracy, colour, rows in (
            (result.train_accuracy, COLOURS[1], "training"),
            (result.test.accuracy.value, COLOURS[0], "test"),
        ):
            axes.axhline(accuracy, color=colour, linestyle=":", label=f"Network, {rows} rows")
    axes.set_xlabel("Mean cost")
    label_percent(axes, analysis.problem.words.task.score_name)
    figure.legend(loc="outside right center")
    return figure


def purchase_histograms(analysis: Analysis) -> Figure | None:
    chosen = _spaced(_chosen(analysis), 4)
    if not chosen:
        return None
    figure, grid = panels(len(chosen), height=2.6)
    for axes, (comparison, point) in zip(grid, chosen, strict=True):
        counts = np.array(point.result.usage.histogram)
        edges = np.arange(len(counts) + 1) - 0.5
        axes.stairs(counts / counts.sum(), edges, fill=True, color=COLOURS[0])
        axes.set_title(str(comparison.goal), fontsize=10)
        axes.set_xlabel("Features bought")
        axes.xaxis.set_major_locator(MaxNLocator(5, integer=True, min_n_ticks=1))
        label_percent(axes, "Test rows" if axes is grid[0] else "")
    return figure


def learning_curves(analysis: Analysis) -> Figure | None:
    figure, (reward, length, accuracy) = panels(3, height=3.4)
    for colour, (comparison, point) in zip(COLOURS, _spaced(_chosen(analysis), 5), strict=False):
        for axes, name, sign in (
            (reward, "objective", -1),
            (length, "purchases", 1),
            (accuracy, "accuracy", 1),
        ):
            metric = metric_name(comparison.goal.lam, name)
            _draw_history(axes, point.trial, metric, sign, color=colour, label=str(comparison.goal))
            axes.xaxis.set_major_locator(MaxNLocator(4))
    if not reward.lines:
        return None
    reward.set_ylabel("Mean reward (−J)")
    length.set_ylabel("Features bought")
    label_percent(accuracy, analysis.problem.words.task.score_name)
    figure.legend(*reward.get_legend_handles_labels(), loc="outside lower center", ncols=5)
    return figure


def initial_values(analysis: Analysis) -> Figure | None:
    point = analysis.recommendation.comparison.adaptive
    if point is None:
        return None
    figure, (axes,) = panels(1, height=2.8)
    for colour, (name, label) in zip(COLOURS, _INITIAL_VALUES.items(), strict=False):
        _draw_history(axes, point.trial, f"initial_value/{name}", color=colour, label=label)
    if not axes.lines:
        return None
    axes.set_ylabel("Value")
    figure.legend(loc="outside right center")
    return figure


def swept_settings(analysis: Analysis) -> Figure | None:
    """A curve for each swept setting, such as a network size, through its means over seeds.

    In a search, it goes through the setting's best sample for each λ.
    """
    curves: defaultdict[str, dict[float, list[Point]]] = defaultdict(dict)
    for point in of_recipes(analysis.points):
        if (lam := point.result.own_lambda) is not None:
            curve = curves[named_values(point.trial.variant) or point.method]
            curve.setdefault(lam, []).append(point)
    if len(curves) < 2:
        return None
    figure, (axes,) = panels(1, height=3.6)
    for index, (variant, by_lambda) in enumerate(curves.items()):
        chosen = [_best_sample(points, lam) for lam, points in by_lambda.items()]
        costs = [np.mean([p.cost("test") for p in seeds]) for seeds in chosen]
        means = [np.mean([quality(p).value for p in seeds]) for seeds in chosen]
        lap, colour = divmod(index, len(COLOURS))
        style = ("o-", "s--", "^:")[lap % 3]
        axes.plot(costs, means, style, color=COLOURS[colour], label=for_terminal(variant)[:50])
    axes.set_xlabel("Mean cost")
    label_quality(axes, analysis.problem)
    figure.legend(loc="outside right center")
    return figure


def _best_sample(points: list[Point], lam: float) -> list[Point]:
    best = Goal(lam).best(points)
    return [point for point in points if best and point.sample == best.sample]


def _chosen(analysis: Analysis) -> list[tuple[Comparison, Point]]:
    """The recipe's point for each λ, from the largest."""
    return [
        (c, c.adaptive) for c in analysis.comparisons if c.adaptive and c.goal.mean_budget is None
    ]


def _draw_history(axes: Axes, trial: TrialResult, name: str, sign: int = 1, **style: Any) -> None:
    if entries := [entry for entry in trial.history if name in entry and "update" in entry]:
        axes.plot([e["update"] for e in entries], [sign * e[name] for e in entries], ".-", **style)
    axes.set_xlabel("Updates")


def _spaced(items: Sequence[Item], most: int) -> list[Item]:
    places = np.linspace(0, len(items) - 1, min(most, len(items))).round().astype(int)
    return [items[place] for place in places]
