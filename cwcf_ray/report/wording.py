"""Figures and methods as a reader sees them."""

from cwcf_ray.baselines.baseline import BASELINES
from cwcf_ray.core.text import rounded
from cwcf_ray.results.frontier import NOTHING, Point
from cwcf_ray.results.intervals import Estimate

_RIVAL_NAMES = {
    "subset": "the fixed subset",
    "waterfall": "the waterfall",
    NOTHING: "buying nothing",
}


def method_name(method: str) -> str:
    if method in BASELINES:
        return BASELINES[method].title
    return "Buying nothing" if method == NOTHING else f"Adaptive ({method} recipe)"


def rival_name(point: Point) -> str:
    return _RIVAL_NAMES.get(point.method, method_name(point.method))


def made_for(point: Point) -> str:
    result = point.result
    if result.mean_budget is not None:
        return f"a mean budget of {result.mean_budget:g}"
    return f"λ = {result.lam:g}"


def percent(share: float | None) -> str:
    return "–" if share is None else f"{share:.{_percent_places(share)}%}"


def percent_range(estimate: Estimate) -> str:
    places = max(_percent_places(estimate.low), _percent_places(estimate.high))
    return f"{100 * estimate.low:.{places}f}–{estimate.high:.{places}%}"


def _percent_places(share: float) -> int:
    # A rare class lives in the last percent.
    return 2 if 0 < min(share, 1 - share) < 0.01 else 1


def number_range(estimate: Estimate) -> str:
    return f"{rounded(estimate.low)}–{rounded(estimate.high)}"


def signed(value: float) -> str:
    return ("+" if value > 0 else "") + rounded(value, 2)


def signed_range(estimate: Estimate, scale: float = 1.0) -> str:
    return f"{signed(estimate.low * scale)} to {signed(estimate.high * scale)}"
