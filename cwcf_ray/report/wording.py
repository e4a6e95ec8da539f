"""Figures and methods as a reader sees them."""

import math

from cwcf_ray.results.intervals import Estimate

METHOD_NAMES = {
    "fast": "Adaptive (fast recipe)",
    "paper": "Adaptive (paper recipe)",
    "subset": "Fixed subset",
    "cegb": "CEGB",
    "linear": "Linear Q",
    "network": "Network on all features",
    "nothing": "Buying nothing",
}


def method_name(method: str) -> str:
    return METHOD_NAMES.get(method, method)


def number(value: float, digits: int = 3) -> str:
    """At least `digits` significant digits, with no exponent unless it is tiny."""
    if abs(value) < 1e-7:
        return f"{value:.{digits}g}"
    return f"{value:,.{max(0, digits - 1 - math.floor(math.log10(abs(value))))}f}"


def percent(share: float | None) -> str:
    return "–" if share is None else f"{share:.{_percent_places(share)}%}"


def percent_range(estimate: Estimate) -> str:
    places = max(_percent_places(estimate.low), _percent_places(estimate.high))
    return f"{100 * estimate.low:.{places}f}–{estimate.high:.{places}%}"


def _percent_places(share: float) -> int:
    # A rare class lives in the last percent.
    return 2 if 0 < min(share, 1 - share) < 0.01 else 1


def number_range(estimate: Estimate, scale: float = 1.0) -> str:
    return f"{number(estimate.low * scale)}–{number(estimate.high * scale)}"


def signed(value: float) -> str:
    return ("+" if value > 0 else "") + number(value, 2)


def signed_range(estimate: Estimate, scale: float = 1.0) -> str:
    return f"{signed(estimate.low * scale)} to {signed(estimate.high * scale)}"


def listed(names: list[str], most: int = 5) -> str:
    more = f" and {len(names) - most} more" if len(names) > most else ""
    return ", ".join(names[:most]) + more
