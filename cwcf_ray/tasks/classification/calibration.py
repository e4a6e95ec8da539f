"""Temperature scaling, on held-out rows."""

import numpy as np
from scipy.optimize import minimize_scalar
from scipy.special import log_softmax, softmax

from cwcf_ray.core.arrays import Floats, Ints


def fit_temperature(
    logits: Floats, labels: Ints, offsets: Floats | float = 0.0, counts: Floats | float = 1.0
) -> float:
    """The T for which softmax(logits / T + offsets) gives the labels most likelihood."""

    def log_loss(log_temperature: float) -> float:
        log_p = log_softmax(logits / np.exp(log_temperature) + offsets, axis=1)
        total = (counts * log_p[np.arange(len(labels)), labels]).sum()
        # The last term is a prior: a few rows that are all right must not send T to zero.
        return float(-total + 2 * log_temperature**2)

    return float(np.exp(minimize_scalar(log_loss, bounds=(-2, 2), method="bounded").x))


def fit_temperature_and_bias(
    logits: Floats, labels: Ints, offsets: Floats, counts: Floats
) -> tuple[float, Floats | float]:
    """A temperature, and a bias for each class that brings its mean probability to its share."""
    if not offsets.any():
        # With equal weights the answer must stay the likeliest class, which a bias could upset.
        return fit_temperature(logits, labels, counts=counts), 0.0
    seen = np.bincount(labels, counts, len(offsets))
    bias: Floats = np.zeros(len(offsets))
    for _ in range(3):
        temperature = fit_temperature(logits, labels, offsets + bias, counts)
        for _ in range(3):
            expected = counts @ softmax(logits / temperature + offsets + bias, axis=1)
            # A few imagined rows keep a class that is hardly seen from moving far.
            bias = bias + np.log((seen + 5) / (expected + 5))
    return temperature, bias
