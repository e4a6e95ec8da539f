"""Which run a page is of, so that a printout can be traced to it."""

from datetime import date
from pathlib import PurePosixPath

from cwcf_ray.agents.policy_file import fingerprint
from cwcf_ray.results.analysis.run import Analysis
from cwcf_ray.results.selection.frontier import Point


def origin(analysis: Analysis, point: Point, made: date | None = None) -> str:
    """The folder's name, the day, and the policy's fingerprint, which its service shows too."""
    folder, file = analysis.folder, point.result.policy
    name = PurePosixPath(folder.location().partition("?")[0]).name
    parts = [f"Run “{name}”", f"made on {made}" if made else f"page written on {date.today()}"]
    if file and folder.exists(file):
        parts.append(f"policy {fingerprint(folder.read(file))}")
    return " · ".join(parts)
