"""J, the objective that every policy is trained for and judged by."""

from collections.abc import Mapping
from statistics import fmean
from typing import TypeVar

from cwcf_ray.core.arrays import Floats

Amount = TypeVar("Amount", float, Floats)
# What every training trial reports: its validation J, averaged over its λ.
OBJECTIVE = "validation_objective"


def objective(error: Amount, cost: Amount, lam: float, largest_price: float) -> Amount:
    """Of one row, of each row, or of their means. Lower is better."""
    return error + lam * cost / largest_price


def metric_name(lam: float, score: str) -> str:
    """The name under which a trial reports one of a λ's validation scores."""
    return f"lambda_{lam:g}/validation_{score}"


def mean_objective(metrics: Mapping[str, float]) -> float:
    """Over the λ that a trial's metrics have."""
    return fmean(value for name, value in metrics.items() if name.endswith(f"/{OBJECTIVE}"))


def validation_report(lam: float, largest_price: float, **scores: float) -> dict[str, float]:
    """`scores`, which include the error and the cost, and their J, under those names."""
    scores["objective"] = objective(scores["error"], scores["cost"], lam, largest_price)
    return {metric_name(lam, name): score for name, score in scores.items()}
