"""The frontier to choose from: its distinct policies, and a name for each."""

from collections import Counter
from collections.abc import Iterable, Sequence

from cwcf_ray.report.sweep.profile import Profile
from cwcf_ray.results.analysis.alternatives import likeness, simplicity
from cwcf_ray.results.analysis.run import Analysis
from cwcf_ray.results.selection.frontier import NOTHING, Point, pareto

_MOST_ON_FRONTIER = 30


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
        distinct.setdefault(likeness(point), point)
    return sorted(distinct.values(), key=lambda p: (p.live.cost.value, -p.live.error.value))


def names(points: Sequence[Point]) -> list[str]:
    """Any that would still be the same are told apart, as in "Fixed set of 3 features (no. 2)"."""
    own = [Profile(point).name for point in points]
    counts = Counter(own)
    return [name if counts[name] == 1 else f"{name} (no. {n})" for n, name in enumerate(own, 1)]
