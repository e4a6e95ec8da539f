"""What both recipes measure on validation rows."""

import numpy as np
from scipy.optimize import minimize_scalar
from scipy.special import log_softmax, softmax

from cwcf_ray.core.arrays import Floats, Ints, Labels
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
    spec: ProblemSpec, rows: Rows, lam: float, predictions: Labels, costs: Floats, purchases: Ints
) -> Metrics:
    return validation_report(
        lam,
        spec.prices.largest,
        error=float(spec.losses(rows, predictions).mean()),
        accuracy=spec.target.accuracy(rows, predictions),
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


def fit_temperature(
    logits: Floats, labels: Ints, offsets: Floats | float = 0.0, counts: Floats | float = 1.0
) -> float:
    """The T for which softmax(logits / T + offsets) gives the labels most likelihood."""

    def surprise(log_temperature: float) -> float:
        log_p = log_softmax(logits / np.exp(log_temperature) + offsets, axis=1)
        total = (counts * log_p[np.arange(len(labels)), labels]).sum()
        # The last term is a prior: a few rows that are all right must not send T to zero.
        return float(-total + 2 * log_temperature**2)

    return float(np.exp(minimize_scalar(surprise, bounds=(-2, 2), method="bounded").x))


def fit_probabilities(
    logits: Floats, labels: Ints, offsets: Floats, counts: Floats
) -> tuple[float, Floats]:
    """A temperature, and a bias for each class that brings its mean probability to its share."""
    seen = np.bincount(labels, counts, len(offsets))
    bias: Floats = np.zeros(len(offsets))
    for _ in range(3):
        temperature = fit_temperature(logits, labels, offsets + bias, counts)
        for _ in range(3):
            expected = counts @ softmax(logits / temperature + offsets + bias, axis=1)
            # A few imagined rows keep a class that is hardly seen from moving far.
            bias = bias + np.log((seen + 5) / (expected + 5))
    return temperature, bias
