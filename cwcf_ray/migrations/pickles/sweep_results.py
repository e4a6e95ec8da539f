"""Pickles of a `SweepResult`."""

from typing import Any


def upgrade_sweep_result(state: dict[str, Any]) -> dict[str, Any]:
    """f3cbdc5 and 37f562f held a `RunFolder`, and f3cbdc5 kept all else in a summary."""
    state = {"subgroups": [], **state}
    if folder := state.pop("_folder", None):
        state["folder"] = folder.uri
    if old := state.pop("_summary", None):
        state |= {"_rows": old.rows, "headline": " ".join(old.headline), "warnings": old.warnings}
    return state if "_page" in state else state | {"_page": _page(state)}


def _page(state: dict[str, Any]) -> dict[str, Any]:
    """Neither had a page for a notebook, so it is made of what they did keep."""
    lines: dict[str, list[tuple[float, float]]] = {}
    ringed = {}
    for row in sorted(state["_rows"], key=lambda row: row["test_cost"]):
        place = row["test_cost"], row["test_error"]
        if row["on_method_frontier"]:
            lines.setdefault(row["method"], []).append(place)
        if row["recommended"]:
            ringed["Recommended"] = place
    axes = {"x": "Mean cost of a test case", "y": "Error", "is_share": False}
    return {
        "title": "A sweep",
        "lines": [state["headline"]],
        "warnings": state["warnings"],
        "chart": axes | {"lines": lines, "ringed": ringed},
    }
