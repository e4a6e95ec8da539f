"""A number as the target: squared error, and a belief that is a mean and a variance."""

import math
from statistics import NormalDist
from typing import Self

import numpy as np

from cwcf_ray.core.arrays import Floats, Labels
from cwcf_ray.data.dataset import Rows
from cwcf_ray.problem.target import Assessment, Target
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


class Regression(Target):
    """Labels and answers are in the label's own unit. Beliefs and losses are in standard scores.

    So the error is the mean squared error over the training rows' variance.
    """

    outputs = 2
    answer_type = np.float64

    def __init__(self, scale: Scale, coverage: float, unit: float | None = None) -> None:
        self.scale, self.coverage, self.unit = scale, coverage, unit
        # How many standard deviations an interval reaches to each side.
        self._reach = NormalDist().inv_cdf((1 + coverage) / 2)

    def losses(self, rows: Rows, answers: Labels) -> Floats:
        return rows.weighted(((answers - rows.labels) / self.scale.deviation) ** 2)

    def prior(self, rows: Rows) -> Floats:
        own = Scale.of(rows)
        variance = (own.deviation / self.scale.deviation) ** 2
        return np.array([(own.mean - self.scale.mean) / self.scale.deviation, variance])

    def belief(self, outputs: Floats) -> Floats:
        belief = outputs.copy()
        belief[..., VARIANCE] = np.exp(outputs[..., VARIANCE].clip(*LOG_VARIANCE_RANGE))
        return belief

    def risks(self, beliefs: Floats) -> Floats:
        """Only one answer is worth giving: the mean."""
        return beliefs[..., VARIANCE, None]

    def sampling_weights(self, rows: Rows) -> Floats:
        return np.ones(len(rows))

    def assess(self, outputs: Floats) -> Assessment:
        belief = self.belief(outputs)
        entropy = np.log(belief[..., VARIANCE]) / 2
        return Assessment(belief, self.risks(belief), entropy, np.ones_like(entropy))

    def answers(self, assessment: Assessment) -> Labels:
        return self.decide(assessment.belief)

    def decide(self, beliefs: Floats) -> Labels:
        return self.scale.numbers(beliefs[..., MEAN])

    def fall_in_loss(self, before: Floats, after: Floats, taught: Floats) -> Floats:
        truth = taught[..., MEAN]
        return (truth - before[..., MEAN]) ** 2 - (truth - after[..., MEAN]) ** 2

    def accuracy(self, rows: Rows, answers: Labels) -> float:
        """The share of the variance that is explained."""
        return 1 - float(self.losses(rows, answers).mean())

    def intervals(self, beliefs: Floats) -> Floats:
        """Each belief's central interval, in the label's unit: its low end and its high end."""
        reach = self._reach * np.sqrt(beliefs[..., VARIANCE, None].astype(np.float64))
        return self.scale.numbers(beliefs[..., MEAN, None] + reach * np.array([-1, 1]))

    def stretched(self, beliefs: Floats, stretch: float, shift: Floats | float) -> Floats:
        """With each standard deviation times `stretch`, and each mean moved by `shift` of them."""
        mean, variance = beliefs[..., MEAN], beliefs[..., VARIANCE]
        return np.stack([mean + shift * np.sqrt(variance), stretch**2 * variance], axis=-1)

    def fit_stretch(self, beliefs: Floats, labels: Labels) -> float:
        """With it, intervals cover their share of rows like these, which must be held out."""
        return _bound(np.abs(self._misses(beliefs, labels)), self.coverage) / self._reach

    def fit_stretch_and_shift(self, beliefs: Floats, labels: Labels) -> tuple[float, float]:
        """Likewise, and each end is missed as often as the other, however skewed the label is."""
        misses, share = self._misses(beliefs, labels), (1 + self.coverage) / 2
        below, above = _bound(-misses, share), _bound(misses, share)
        return (above + below) / 2 / self._reach, (above - below) / 2

    def _misses(self, beliefs: Floats, labels: Labels) -> Floats:
        return (self.scale.standard(labels) - beliefs[:, MEAN]) / np.sqrt(beliefs[:, VARIANCE])


def _bound(misses: Floats, share: float) -> float:
    """Split conformal prediction: a new miss is within this with a chance of at least `share`.

    Too few rows give only their largest. It is above zero, so that an interval holds its answer.
    """
    rank = min(len(misses), math.ceil((len(misses) + 1) * share - 1e-9))
    # The margin keeps rounding from shutting out the many rows that may tie with this one.
    return max(0.0, float(np.sort(misses)[rank - 1])) * 1.0001 + 1e-3
