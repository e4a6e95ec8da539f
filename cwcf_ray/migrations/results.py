"""A sweep's results in formats 1 to 5. Each field that they lack has a default."""

import csv
import io
import math
from typing import Any


def upgrade_record(stored: dict[str, Any]) -> dict[str, Any]:
    if stored["version"] < 5:
        upgrade = _upgrade_trial if stored["kind"] == "TrialResult" else _upgrade_fold
        upgrade(stored["result"])
    if stored["version"] < 6 and stored["kind"] == "TrialResult":
        stored["result"]["keeps_earlier_choice"] = True
    if stored["kind"] == "TrialResult" and "equal_mistakes" not in stored["result"]["problem"]:
        stored["result"]["problem"]["equal_mistakes"] = _counts_mistakes_alike(stored["result"])
    return stored


def agreed_on_mistakes(trials: list[Any]) -> list[Any]:
    """An old trial that made no mistake seems to count them alike, though the others show not."""
    if len({trial.problem.equal_mistakes for trial in trials}) < 2:
        return trials
    unequal = {"equal_mistakes": False}
    return [t.model_copy(update={"problem": t.problem.model_copy(update=unequal)}) for t in trials]


def _counts_mistakes_alike(trial: dict[str, Any]) -> bool:
    """Under a floor or referral: is each error a plain count of the mistakes that it covers?"""
    problem = trial["problem"]
    floor = problem.get("floor")

    def is_count(scores: dict[str, Any]) -> bool:
        rows, error = sum(count for *_, count in scores["cells"]), scores["error"]
        wrong = [(true, count) for true, told, count in scores["cells"] if true != told]
        if referrals := scores.get("referrals"):
            rows -= sum(referred for referred, _ in referrals["by_class"])
            error = referrals["error_on_rest"] or {"value": 0}
            wrong = [(true, count) for true, (_, count) in enumerate(referrals["by_class"])]
        counted = sum(count for true, count in wrong if not floor or true != floor["label"])
        return math.isclose(error["value"] * rows, counted, rel_tol=1e-5)

    if not (floor or (problem["nothing"]["test"].get("referrals") or {}).get("by_class")):
        return bool(problem["plain_loss"])
    points = *trial["points"], problem["nothing"]
    return all(is_count(point[split]) for point in points for split in ("validation", "test"))


def _upgrade_trial(trial: dict[str, Any]) -> None:
    """A point once sketched its first decisions, which the protocol now gives."""
    for point in (*trial["points"], trial["problem"]["nothing"]):
        point["habits"].pop("tree", None)


def _upgrade_fold(fold: dict[str, Any]) -> None:
    """A fold that names no rival had only the fixed subset."""
    scores = [((score["lam"], score["mean_budget"]), score) for score in fold["scores"]]
    subset = {goal: score["objective"] for goal, score in scores if score["method"] == "subset"}
    for goal, score in scores:
        score.setdefault("rival_objective", subset.get(goal))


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
