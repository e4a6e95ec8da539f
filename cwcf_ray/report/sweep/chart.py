"""The chart of policies to choose from: its axes, and markers that never cover each other."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from matplotlib.ticker import MaxNLocator

from cwcf_ray.core.arrays import Floats
from cwcf_ray.results.metrics.past_orders import PastOrders
from cwcf_ray.results.selection.frontier import Point
from cwcf_ray.tasks.wording import Metric

# An axis has a square-root scale if half the points lie within this share of it.
_CROWDED = 0.2
# The axis starts at the cheapest point that buys anything, if that is beyond this share of it.
_FAR = 0.5
# In rem, as chart.css has them: the least width of a narrow chart and of a wide one, its height,
# a marker with its margin, and a tick's character.
_NARROW, _WIDE, _HEIGHT, _MARKER, _CHARACTER = 13.0, 26.0, 17.0, 1.4, 0.5
Spot = tuple[float, float]
Tick = tuple[float, str]


class Place(NamedTuple):
    """In percent of the chart, from its left and its bottom."""

    x: float
    y: float
    # The figure's interval.
    low: float
    high: float
    # Where its marker is, on a narrow chart and on a wide one.
    narrow: Spot
    wide: Spot


class Chart(NamedTuple):
    name: str
    # Whether small figures are spread out. `is_stretched` says so of small costs.
    is_tall: bool
    # None for a point that is off the chart.
    places: list[Place | None]
    across: list[Tick]
    up: list[Tick]
    is_stretched: bool
    # The place of what today's practice costs, if the rows are past records.
    practice: float | None


def chart(
    points: list[Point], recommended: int, metric: Metric, past: PastOrders | None = None
) -> Chart:
    costs, scale = np.array([point.live.cost.value for point in points]), metric.scale
    figures = filter(None, (metric.estimate(point.live) for point in points))
    heights = np.array([[scale.scaled(e) for e in (e.value, e.low, e.high)] for e in figures])
    least = float(costs[costs > 0].min(initial=np.inf))
    # Buying nothing is left off if it would crowd all the others into a corner.
    start = 0.97 * least if (costs > 0).sum() > 2 and least > _FAR * costs.max() else 0.0
    start = start if costs[recommended] else 0.0
    today = [past.cost.value] if past else []
    start = min([start, *(0.97 * cost for cost in today)])
    shown = np.flatnonzero(costs >= start).tolist()
    widest = 1.03 * max([float(costs.max()), *today]) or 1.0
    is_stretched = not start and 0 < np.median(costs) < _CROWDED * widest
    power = 0.5 if is_stretched else 1
    across = _square_ticks(widest)
    if not is_stretched:
        across = list(MaxNLocator(6, steps=[1, 2, 5, 10]).tick_values(start, widest))
    lowest, highest = heights[shown].min(), heights[shown].max()
    up = list(MaxNLocator(5, steps=[1, 2, 5, 10]).tick_values(lowest, highest + 1e-9))
    bottom, top = up[0], up[-1]
    is_tall = bottom == 0 and 0 < np.median(heights[shown, 0]) < _CROWDED * top
    if is_tall:
        up = [tick for tick in dict.fromkeys(_square_ticks(top)) if tick <= top]

    def x(cost: float) -> float:
        return round(100 * float((cost - start) / (widest - start)) ** power, 2)

    def y(height: float) -> float:
        return round(100 * float((height - bottom) / (top - bottom)) ** (0.5 if is_tall else 1), 2)

    shown.sort(key=lambda at: at != recommended)
    spots = [(x(costs[at]), y(heights[at, 0])) for at in shown]
    places: list[Place | None] = [None] * len(points)
    for at, narrow, wide in zip(shown, _apart(spots, _NARROW), _apart(spots, _WIDE), strict=True):
        if narrow and wide:
            value, low, high = map(y, heights[at])
            places[at] = Place(x(costs[at]), value, low, high, narrow, wide)
    return Chart(
        metric.name,
        bool(is_tall),
        places,
        _legible([(x(t), f"{t:,.10g}") for t in dict.fromkeys(across) if start <= t <= widest]),
        [(y(t), f"{100 * t:.6g}%" if scale.is_share else f"{t:,.10g}") for t in up],
        bool(is_stretched),
        x(today[0]) if today else None,
    )


def _square_ticks(most: float) -> list[float]:
    return [float(f"{most * share**2:.1g}") for share in (0, 0.1, 0.2, 0.4, 0.6, 0.8, 0.95)]


def _apart(spots: Sequence[Spot], width: float) -> list[Spot | None]:
    """Each keeps its place unless an earlier one is there, and then takes the nearest free one."""
    in_rem = np.array([width, _HEIGHT]) / 100
    free = np.mgrid[0:101, 0:101].reshape(2, -1).T.astype(float)

    def is_clear(of: Spot, places: Floats) -> np.ndarray:
        return np.asarray((abs(places - of) * in_rem).max(axis=1) >= _MARKER)

    found: dict[int, Spot] = {}
    for at, spot in enumerate(spots):
        if is_clear(spot, np.reshape([*found.values()], (-1, 2))).all():
            found[at], free = spot, free[is_clear(spot, free)]
    for at, spot in enumerate(spots):
        if at not in found and len(free):
            x, y = free[(((free - spot) * in_rem) ** 2).sum(axis=1).argmin()].tolist()
            found[at], free = (x, y), free[is_clear((x, y), free)]
    return [found.get(at) for at in range(len(spots))]


def _legible(ticks: list[Tick]) -> list[Tick]:
    """Without those whose label would run into the one before on a narrow chart."""
    kept = ticks[:1]
    for place, label in ticks[1:]:
        room = (place - kept[-1][0]) / 100 * _NARROW
        if room >= _CHARACTER * (len(label + kept[-1][1]) / 2 + 1):
            kept.append((place, label))
    return kept
