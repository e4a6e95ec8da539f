"""A sweep's results in formats 1 to 4. Each field that they lack has a default."""

import csv
import io
from typing import Any


def upgrade_record(stored: dict[str, Any]) -> dict[str, Any]:
    """Before format 5, a point sketched its first decisions, which the protocol now gives."""
    if stored["version"] < 5 and stored["kind"] == "TrialResult":
        trial = stored["result"]
        for point in (*trial["points"], trial["problem"]["nothing"]):
            point["habits"].pop("tree", None)
    return stored


def index_from_frontier_csv(content: bytes) -> list[dict[str, Any]]:
    """A sweep that was reported before policies.json existed lists its policies only here."""
    figures = ("validation_error", "validation_cost", "largest_price")
    return [
        {
            "policy": row["policy"],
            "lam": row["lambda"] or None,
            "recommended": row["recommended"].lower() == "true",
            **{name: row[name] for name in figures},
        }
        for row in csv.DictReader(io.StringIO(content.decode("utf-8-sig")), restval="")
        if row["policy"]
    ]
