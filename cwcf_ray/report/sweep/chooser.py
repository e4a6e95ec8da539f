"""The frontier to choose from: its distinct policies, and their places on a chart."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
from matplotlib.ticker import MaxNLocator

from cwcf_ray.results.analysis.alternatives import simplicity
from cwcf_ray.results.analysis.run import Analysis
from cwcf_ray.results.metrics.past_orders import PastOrders
from cwcf_ray.results.selection.frontier import NOTHING, Point, pareto
from cwcf_ray.tasks.wording import ErrorScale

_MOST_ON_FRONTIER = 30
# Costs go on a square-root scale if half the points lie within this share of the axis.
_CROWDED = 0.2
# The axis starts at the cheapest point that buys anything, if that is beyond this share of it.
_FAR = 0.5


class Place(NamedTuple):
    """In percent of the chart, from its left and its bottom."""

    x: float
    y: float
    # The error's interval.
    low: float
    high: float


class Chart(NamedTuple):
    # None for a point that is off the chart.
    places: list[Place | None]
    # Each tick's place and label.
    across: list[tuple[float, str]]
    up: list[tuple[float, str]]
    is_stretched: bool
    # The place of what today's practice costs, if the rows are past records.
    practice: float | None


def choices(analysis: Analysis, named: Iterable[Point]) -> list[Point]:
    """Cheapest first: the frontier of what can be put to work, the recipe's picks, and `named`.

    Of points that do the same on every count, the recommended or else the simplest stands for all.
    """
    front = pareto(point for point in analysis.points if point.is_on_offer)
    front = front[:: 1 + len(front) // _MOST_ON_FRONTIER]
    picks = (comparison.adaptive for comparison in analysis.comparisons)
    others = (p for p in (*named, *front, *filter(None, picks)) if p.is_on_offer)
    distinct: dict[object, Point] = {}
    ranked = sorted(others, key=lambda point: (simplicity(point), point.method != NOTHING))
    for point in (analysis.recommendation.point, *ranked):
        distinct.setdefault(point.behaviour, point)
    return sorted(distinct.values(), key=lambda p: (p.live.cost.value, -p.live.error.value))


def chart(
    points: list[Point], recommended: int, scale: ErrorScale, past: PastOrders | None = None
) -> Chart:
    costs = np.array([point.live.cost.value for point in points])
    errors = [point.live.error for point in points]
    heights = np.array([[scale.scaled(e) for e in (e.value, e.low, e.high)] for e in errors])
    least = float(costs[costs > 0].min(initial=np.inf))
    # Buying nothing is left off if it would crowd all the others into a corner.
    start = 0.97 * least if (costs > 0).sum() > 2 and least > _FAR * costs.max() else 0.0
    start = start if costs[recommended] else 0.0
    today = [past.cost.value] if past else []
    start = min([start, *(0.97 * cost for cost in today)])
    shown = costs >= start
    widest = 1.03 * max([float(costs.max()), *today]) or 1.0
    is_stretched = not start and 0 < np.median(costs) < _CROWDED * widest
    power = 0.5 if is_stretched else 1
    across = [float(f"{widest * share**2:.1g}") for share in (0, 0.1, 0.2, 0.4, 0.6, 0.8, 0.95)]
    if not is_stretched:
        across = list(MaxNLocator(6, steps=[1, 2, 5, 10]).tick_values(start, widest))
    lowest, highest = heights[shown].min(), heights[shown].max()
    up = MaxNLocator(5, steps=[1, 2, 5, 10]).tick_values(lowest, highest + 1e-9)

    def x(cost: float) -> float:
        return round(100 * float((cost - start) / (widest - start)) ** power, 2)

    def y(height: float) -> float:
        return round(100 * float(height - up[0]) / float(up[-1] - up[0]), 2)

    return Chart(
        [
            Place(x(costs[at]), *map(y, own)) if shown[at] else None
            for at, own in enumerate(heights)
        ],
        [(x(tick), f"{tick:,.10g}") for tick in dict.fromkeys(across) if start <= tick <= widest],
        [(y(t), f"{100 * t:.6g}%" if scale.is_share else f"{t:,.10g}") for t in up],
        bool(is_stretched),
        x(today[0]) if today else None,
    )
