"""Pickles of a `SweepResult`."""

from typing import Any


def upgrade_sweep_result(state: dict[str, Any]) -> dict[str, Any]:
    """f3cbdc5 and 37f562f held a `RunFolder`, and f3cbdc5 kept all else in a summary."""
    state = {"subgroups": [], **state}
    if folder := state.pop("_folder", None):
        state["folder"] = folder.uri
    if old := state.pop("_summary", None):
        state |= {"_rows": old.rows, "headline": " ".join(old.headline), "warnings": old.warnings}
    return state
