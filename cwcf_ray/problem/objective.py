"""J, the objective that every policy is trained for and judged by."""

from typing import TypeVar

from cwcf_ray.core.arrays import Floats

Amount = TypeVar("Amount", float, Floats)


def objective(error: Amount, cost: Amount, lam: float, largest_price: float) -> Amount:
    """Of one row, of each row, or of their means. Lower is better."""
    return error + lam * cost / largest_price


def metric_name(lam: float, score: str) -> str:
    """The name under which a trial reports one of a λ's validation scores."""
    return f"lambda_{lam:g}/validation_{score}"


def validation_report(lam: float, largest_price: float, **scores: float) -> dict[str, float]:
    """`scores`, which include the error and the cost, and their J, under those names."""
    scores["objective"] = objective(scores["error"], scores["cost"], lam, largest_price)
    return {metric_name(lam, name): score for name, score in scores.items()}
