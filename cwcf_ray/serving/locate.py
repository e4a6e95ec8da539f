"""From what a user names, a file or a sweep's folder, to one policy's bytes."""

import csv
import io
import logging
import math
import os
from pathlib import Path
from typing import NamedTuple

from cwcf_ray.core.errors import CwcfError
from cwcf_ray.core.text import from_cell
from cwcf_ray.settings.base import check_amount
from cwcf_ray.storage.folder import RunFolder

_FRONTIER = "frontier.csv"
_log = logging.getLogger("cwcf_ray")


class _Point(NamedTuple):
    policy: str
    lam: float | None
    error: float
    cost: float
    largest_price: float
    recommended: bool


def read_policy(
    source: str | os.PathLike[str], *, lam: float | None = None, mean_budget: float | None = None
) -> tuple[bytes, str]:
    """A policy file's content, and its location to show to the user."""
    lam, mean_budget = check_amount("λ", lam), check_amount("mean budget", mean_budget)
    if lam is not None and mean_budget is not None:
        raise CwcfError("Give either a λ or a mean budget, not both.")
    sweep = RunFolder(source)
    if sweep.exists(_FRONTIER):
        name = _choose(_read_points(sweep), lam, mean_budget, sweep).policy
        _log.info("Chose the policy %s", sweep.location(name))
        return sweep.read(name), sweep.location(name)
    if not sweep.exists():
        raise CwcfError(f"There is no policy file or sweep's folder at {sweep}.")
    if sweep.list() or (sweep.is_local and Path(sweep.uri).is_dir()):
        raise CwcfError(
            f"{sweep} has no {_FRONTIER}. If it is an unfinished sweep, `cwcf report` writes one."
        )
    if lam is not None or mean_budget is not None:
        raise CwcfError(f"{sweep} is one policy. A λ or a mean budget chooses in a sweep's folder.")
    return sweep.read(""), sweep.location()


def _read_points(sweep: RunFolder) -> list[_Point]:
    content = sweep.read(_FRONTIER)
    try:
        points = [
            _Point(
                policy=from_cell(row["policy"]),
                lam=float(row["lambda"]) if row["lambda"] else None,
                error=float(row["validation_error"]),
                cost=float(row["validation_cost"]),
                largest_price=float(row["largest_price"]),
                recommended=row["recommended"].lower() == "true",
            )
            for row in csv.DictReader(io.StringIO(content.decode("utf-8-sig")), restval="")
            if row["policy"]
        ]
    except (KeyError, ValueError, csv.Error) as error:
        where = sweep.location(_FRONTIER)
        raise CwcfError(f"{where} is damaged. `cwcf report` writes it again.") from error
    if not points:
        raise CwcfError(f"The sweep in {sweep} has no finished policy.")
    return points


def _choose(
    points: list[_Point], lam: float | None, mean_budget: float | None, sweep: RunFolder
) -> _Point:
    if lam is not None:
        return _best_for(points, lam)
    if mean_budget is not None:
        return _best_within(points, mean_budget)
    recommended = [point for point in points if point.recommended or len(points) == 1]
    if not recommended:
        raise CwcfError(f"The sweep in {sweep} recommends no policy. Give a λ or a mean budget.")
    return recommended[0]


def _best_for(points: list[_Point], lam: float) -> _Point:
    made_for_it = [p for p in points if p.lam is not None and math.isclose(p.lam, lam)]
    best = min(made_for_it or points, key=lambda p: p.error + lam * p.cost / p.largest_price)
    if not made_for_it:
        _log.warning("No policy was trained for λ %g. The best for it is %s.", lam, best.policy)
    return best


def _best_within(points: list[_Point], mean_budget: float) -> _Point:
    # A cost that was copied from frontier.csv, or summed in another order, still fits.
    within = [point for point in points if point.cost <= mean_budget * (1 + 1e-9)]
    if not within:
        nearest = min(points, key=lambda point: (point.cost, point.error))
        raise CwcfError(
            f"No policy keeps to a mean budget of {mean_budget:g}. The nearest is "
            f"{nearest.policy}, whose validation cost is {nearest.cost:.10g}."
        )
    return min(within, key=lambda point: (point.error, point.cost))
