"""Policies before format 4 don't say where training saw blanks, but their files show it.

They keep the reading that they learned there. Any other blank tells nothing.
"""

from typing import Any

import numpy as np

from cwcf_ray.core.arrays import Arrays, Bools, Floats
from cwcf_ray.trees.stand_ins import stand_in_ranks


def upgrade_blanks(body: dict[str, Any], arrays: Arrays) -> tuple[dict[str, Any], Arrays]:
    """The `arrays` already hold today's trees."""
    columns = body["table"]["columns"]
    profiles = body["facts"].get("profiles") or [None] * len(columns)
    fills = {name: array for name, array in arrays.items() if name.endswith("fills")}
    saw_gaps, are_results = _saw_gaps(body, [*fills.values()]), np.zeros(len(columns), bool)
    for feature in body["features"]:
        own = list(feature["columns"])
        is_marked = all(columns[at]["missing_is_unavailable"] for at in own)
        are_results[own] = feature["cost"] > 0 and not is_marked and saw_gaps[own].all()

    added: dict[str, Any] = {}
    if fills:
        # Every stage learned from the same rows.
        each = columns, profiles, next(iter(fills.values())), stand_in_ranks(len(columns)).T
        stand_ins = np.column_stack([*map(_stand_ins, *each)]).astype(np.float32)
        stand_ins[:, saw_gaps] = np.nan
        added = {name.replace("fills", "stand_ins"): stand_ins for name in fills}
    if body["kind"] == "protocol":
        added["needs_reply"] = ~saw_gaps[arrays["columns"]]
    marked = [
        column | {"blank_is_result": is_result}
        for column, is_result in zip(columns, are_results.tolist(), strict=True)
    ]
    return body | {"table": body["table"] | {"columns": marked}}, {**arrays, **added}


def _saw_gaps(body: dict[str, Any], fills: list[Floats]) -> Bools:
    codes, profiles = body["encoding"], body["facts"].get("profiles")
    if fills:
        return np.isnan(fills[0])
    if any(code["form"] != "raw" for code in codes):
        return np.array([code["flags_missing"] for code in codes])
    # Of a protocol, only the validation rows are known, and in a pickled case not even those.
    return np.array([p["counts"][-1] > 0 for p in profiles] if profiles else [True] * len(codes))


def _stand_ins(column: dict[str, Any], profile: Any, median: float, ranks: Floats) -> Any:
    """The column's quantiles, as far as the validation rows' histogram gives them."""
    counts = np.array(profile["counts"][:-1] if profile else [])
    if column["kind"] == "categorical":
        # The first bin is that of unseen categories, whose code is -1.
        counts = counts if counts.any() else np.array([0, *[1] * len(column["categories"])])
        return np.searchsorted(counts.cumsum(), ranks * counts.sum()) - 1.0
    low, high = (median if end is None else end for end in (column["low"], column["high"]))
    if not counts.any():
        return np.interp(ranks, [0, 0.5, 1], [low, median, high])
    edges, shares = [low, *profile["edges"], high], counts / counts.sum()
    # The edges are deciles, so what a bin holds beyond a tenth lies right on its upper edge.
    starts = shares.cumsum() - shares
    knots = np.column_stack([starts, starts + np.minimum(shares, 0.1)]).ravel()
    return np.interp(ranks, np.maximum.accumulate(knots), np.repeat(edges, 2)[1:-1])
