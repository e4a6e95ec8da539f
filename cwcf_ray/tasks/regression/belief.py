"""A belief about a number: a mean and a variance in standard scores, and its interval."""

import math
from statistics import NormalDist
from typing import Self

import numpy as np

from cwcf_ray.core.arrays import Floats, Labels
from cwcf_ray.data.dataset import Rows
from cwcf_ray.settings.base import Frozen

# The columns of a belief. A predictor gives the mean, and the logarithm of the variance.
MEAN, VARIANCE = range(2)
LOG_VARIANCE_RANGE = (-20.0, 10.0)


class Scale(Frozen):
    """Of the training rows' labels."""

    mean: float
    deviation: float
    # If none is negative, then nor is any answer or any end of an interval.
    has_negatives: bool

    @classmethod
    def of(cls, rows: Rows) -> Self:
        mean = np.average(rows.labels, weights=rows.weights)
        deviation = np.sqrt(np.average((rows.labels - mean) ** 2, weights=rows.weights))
        return cls(mean=mean, deviation=deviation or 1, has_negatives=bool(rows.labels.min() < 0))

    def standard(self, numbers: Labels) -> Floats:
        return (numbers - self.mean) / self.deviation

    def numbers(self, scores: Floats) -> Floats:
        """The inverse of `standard`."""
        numbers = self.mean + self.deviation * scores.astype(np.float64)
        return numbers if self.has_negatives else np.maximum(numbers, 0)


def from_outputs(outputs: Floats) -> Floats:
    variance = np.exp(outputs[..., VARIANCE:].clip(*LOG_VARIANCE_RANGE))
    return np.concatenate([outputs[..., :VARIANCE], variance], axis=-1)


def reach(coverage: float) -> float:
    """How many standard deviations an interval reaches to each side."""
    return NormalDist().inv_cdf((1 + coverage) / 2)


def stretched(beliefs: Floats, stretch: float, shift: Floats | float = 0.0) -> Floats:
    """With each standard deviation times `stretch`, and each mean moved by `shift` of them."""
    mean, variance = beliefs[..., MEAN, None], beliefs[..., VARIANCE, None]
    return np.concatenate([mean + shift * np.sqrt(variance), stretch**2 * variance], axis=-1)


def fit_stretch(beliefs: Floats, scores: Floats, coverage: float) -> float:
    """With it, intervals cover their share of rows like these, which must be held out."""
    return _bound(np.abs(_residuals(beliefs, scores)), coverage) / reach(coverage)


def fit_stretch_and_shift(beliefs: Floats, scores: Floats, coverage: float) -> tuple[float, float]:
    """Likewise, and each end is missed as often as the other, however skewed the label is."""
    residuals, share = _residuals(beliefs, scores), (1 + coverage) / 2
    below, above = _bound(-residuals, share), _bound(residuals, share)
    return (above + below) / 2 / reach(coverage), (above - below) / 2


def _residuals(beliefs: Floats, scores: Floats) -> Floats:
    return (scores - beliefs[:, MEAN]) / np.sqrt(beliefs[:, VARIANCE])


def _bound(residuals: Floats, share: float) -> float:
    """Split conformal prediction: a new one is within this with a chance of at least `share`.

    Too few rows give only their largest. It is above zero, so that an interval holds its answer.
    """
    rank = min(len(residuals), math.ceil((len(residuals) + 1) * share - 1e-9))
    # The margin keeps rounding from shutting out the many rows that may tie with this one.
    return max(0.0, float(np.sort(residuals)[rank - 1])) * 1.0001 + 1e-3
