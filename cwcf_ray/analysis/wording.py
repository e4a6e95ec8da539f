"""Figures and methods as a reader sees them."""

import math

from cwcf_ray.analysis.intervals import Estimate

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
    if share is None:
        return "–"
    # A rare class lives in the last half percent.
    return f"{share:.2%}" if 0 < min(share, 1 - share) < 0.01 else f"{share:.1%}"


def percent_range(estimate: Estimate) -> str:
    return f"{percent(estimate.low)[:-1]}–{percent(estimate.high)}"


def number_range(estimate: Estimate, scale: float = 1.0) -> str:
    return f"{number(estimate.low * scale)}–{number(estimate.high * scale)}"


def signed(value: float) -> str:
    return ("+" if value > 0 else "") + number(value, 2)


def signed_range(estimate: Estimate, scale: float = 1.0) -> str:
    return f"{signed(estimate.low * scale)} to {signed(estimate.high * scale)}"


def listed(names: list[str], most: int = 5) -> str:
    more = f" and {len(names) - most} more" if len(names) > most else ""
    return ", ".join(names[:most]) + more
