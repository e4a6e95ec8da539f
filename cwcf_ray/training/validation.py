"""What both recipes measure on validation rows."""

import numpy as np

from cwcf_ray.core.arrays import Floats, Ints, Records
from cwcf_ray.data.dataset import Rows
from cwcf_ray.problem.objective import validation_report
from cwcf_ray.problem.problem import Problem, ProblemSpec
from cwcf_ray.training.parts import Metrics


def validation_sample(problem: Problem, most: int) -> Rows:
    rows = problem.data.validation
    if len(rows) <= most:
        return rows
    return rows.take(np.sort(np.random.default_rng(0).choice(len(rows), most, replace=False)))


def validation_metrics(
    spec: ProblemSpec, rows: Rows, lam: float, verdicts: Records, costs: Floats, purchases: Ints
) -> Metrics:
    """`verdicts` are from `DecisionRule.settle`."""
    return validation_report(
        lam,
        spec.prices.largest,
        error=float(spec.rule.losses(rows, verdicts["answer"], verdicts["referred"]).mean()),
        accuracy=spec.task.accuracy(rows, verdicts["answer"]),
        cost=float(costs.mean()),
        purchases=float(purchases.mean()),
    )


def initial_value_metrics(predicting: Floats, buying: Floats) -> Metrics:
    """From one state's values. Illegal purchases are infinite, and are left out."""
    metrics = {"initial_value/predict_best": float(predicting.max())}
    legal = buying[np.isfinite(buying)]
    if len(legal):
        metrics["initial_value/buy_best"] = float(legal.max())
        metrics["initial_value/buy_worst"] = float(legal.min())
    return metrics
