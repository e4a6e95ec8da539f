"""The frontier, with its baselines and intervals."""

import itertools
from collections.abc import Sequence

from matplotlib.axes import Axes
from matplotlib.figure import Figure

from cwcf_ray.core.text import for_terminal
from cwcf_ray.intervals import Estimate
from cwcf_ray.report.plots import COLOURS, label_percent, panels
from cwcf_ray.report.sweep.methods import method_name
from cwcf_ray.results.analysis.run import Analysis
from cwcf_ray.results.selection.frontier import (
    NOTHING,
    PROTOCOL,
    REFERENCES,
    RUNNING,
    Point,
    of_method,
    of_recipes,
    pareto,
)
from cwcf_ray.results.trials.records import ProblemFacts
from cwcf_ray.settings.baselines import OWN_MODEL

_RECIPE_COLOURS = (COLOURS[0], COLOURS[5], "black")
_OUTSIDE_STYLES = ((COLOURS[3], "h"), (COLOURS[2], "p"), (COLOURS[5], "<"), ("black", ">"))
_STYLES = {
    "subset": (COLOURS[1], "s"),
    "waterfall": (COLOURS[4], "P"),
    "cegb": (COLOURS[2], "^"),
    "linear": (COLOURS[3], "v"),
    "network": (COLOURS[6], "D"),
    "adapt-gbrt": ("#882255", "d"),
    "budget-prune": ("#332288", "H"),
    OWN_MODEL: ("black", "*"),
    PROTOCOL: (COLOURS[2], "*"),
    NOTHING: (COLOURS[6], "X"),
}


def frontier_plot(analysis: Analysis) -> Figure:
    """Everything on the left, and on the right the region where the choice is made."""
    figure, (whole, close) = panels(2, height=4.4, width_ratios=(2, 3))
    recipes = dict.fromkeys(point.method for point in of_recipes(analysis.points))
    colours = zip(recipes, itertools.cycle(_RECIPE_COLOURS))
    styles = {recipe: (colour, "o") for recipe, colour in colours} | _STYLES
    agents = dict.fromkeys(point.method for point in analysis.points if point.is_outside)
    styles |= zip(agents, itertools.cycle(_OUTSIDE_STYLES))
    styles |= {RUNNING: ("black", "D")} if analysis.running else {}
    for axes in (whole, close):
        for method, style in styles.items():
            _draw_method(axes, method, of_method(analysis.points, method), *style)
        best = analysis.recommendation.point
        ring = {"s": 190, "facecolors": "none", "edgecolors": "black", "zorder": 5}
        axes.scatter(best.cost("test"), quality(best).value, label="Recommended", **ring)  # type: ignore[arg-type]
        if (past := analysis.past_orders) and not analysis.running:
            line = {"color": "black", "linestyle": "--", "linewidth": 1}
            axes.axvline(past.cost.value, label="Cost of today's practice", **line)  # type: ignore[arg-type]
        axes.set_xlabel("Mean cost of a test row")
        label_quality(axes, analysis.problem)
    close.set_ylabel("")
    _zoom(close, analysis)
    whole.set_title("All points", fontsize=10)
    close.set_title("Around the recommended policy", fontsize=10)
    figure.suptitle(for_terminal(analysis.problem.name)[:80], fontweight="bold")
    figure.legend(*whole.get_legend_handles_labels(), loc="outside lower center", ncols=4)
    return figure


def _draw_method(
    axes: Axes, method: str, points: Sequence[Point], colour: str, marker: str
) -> None:
    """A line, with intervals, through the points that validation chose; the others are faint."""
    if not points:
        return
    front = pareto(points) or points
    others = [point for point in points if point not in front]
    axes.plot(*_places(others), marker, color=colour, alpha=faintness(others), markeredgewidth=0)
    costs, qualities = [p.result.test.cost for p in front], [quality(p) for p in front]
    axes.errorbar(
        *_places(front),
        xerr=[[e.value - e.low for e in costs], [e.high - e.value for e in costs]],
        yerr=[[e.value - e.low for e in qualities], [e.high - e.value for e in qualities]],
        color=colour,
        alpha=0.35,
        linestyle="none",
        elinewidth=1,
    )
    axes.plot(
        *_places(front),
        marker=marker,
        color=colour,
        linestyle="-" if len(front) > 1 else "none",
        linewidth=2 if front[0].is_adaptive else 1.2,
        zorder=4 if front[0].is_adaptive else 3,
        label=_label(front[0]),
    )
    if method in REFERENCES:
        axes.axhline(quality(front[0]).value, color=colour, linestyle=":", linewidth=1)


def _label(point: Point) -> str:
    if point.is_running:
        return "Running policy"
    return point.method if point.is_outside else method_name(point.method)


def faintness(points: Sequence[Point]) -> float:
    """The opacity of points that were not chosen. A search can have thousands."""
    return min(0.3, max(0.04, 30 / (len(points) or 1)))


def _places(points: Sequence[Point]) -> tuple[list[float], list[float]]:
    return [point.cost("test") for point in points], [quality(point).value for point in points]


def _zoom(axes: Axes, analysis: Analysis) -> None:
    comparison = analysis.recommendation.comparison
    core = [
        p for p in (comparison.winner, comparison.adaptive, comparison.rival, analysis.running) if p
    ]
    reach = 1.6 * max(point.cost("test") for point in core)
    if not reach:
        return
    # A search's poor samples would stretch the axis.
    shown = [*pareto(analysis.points), *(p for p in analysis.points if p.sample is None)]
    near = [point for point in shown if 0.15 * reach <= point.cost("test") <= reach]
    estimates = [quality(point) for point in [*core, *near]]
    low, high = min(e.low for e in estimates), max(e.high for e in estimates)
    margin = 0.05 * (high - low) + 1e-9
    axes.set_xlim(0, reach)
    axes.set_ylim(low - margin, high + margin)


def quality(point: Point) -> Estimate:
    """What the vertical axis shows: test accuracy or, when mistakes differ, test error."""
    test = point.result.test
    return test.accuracy if point.trial.problem.plain_loss else test.error


def label_quality(axes: Axes, problem: ProblemFacts) -> None:
    if problem.plain_loss:
        label_percent(axes, f"Test {problem.words.task.score_name.lower()}")
    else:
        axes.set_ylabel(problem.words.task.error_axis)
