"""A belief about a row's losses: each answer's regret, and then the least loss, as standard scores.

An answer's regret is its loss less the row's least. Only regrets decide, so whatever all of a row's
answers share is kept out of them.
"""

from typing import Self

import numpy as np

from cwcf_ray.core.arrays import Floats
from cwcf_ray.data.dataset import Rows
from cwcf_ray.settings.base import Frozen

# Both are in units of `LossScale.gap`, and stored policies depend on them. The planner counts on
# no less risk than the first. An answer that is worse by the second is e times less of a contender.
LEAST_RISK, SOFTNESS = 0.1, 0.3
# An answer is erratic if its regret varies so many times as much as the best single answer's.
_ERRATIC = 10
# An estimate is often off by this share of a deviation.
_BLUR = 0.02


def regrets(losses: Floats) -> Floats:
    over: Floats = losses - losses.min(axis=-1, keepdims=True)
    return over


class LossScale(Frozen):
    """Of the training rows. Each tuple is for the answers' regrets, and then the least loss."""

    means: tuple[float, ...]
    deviations: tuple[float, ...]
    # The best single answer's mean regret, which is all that purchases can save.
    gap: float
    # The least regret to expect of each answer, or 0 for no bound.
    bounds: tuple[float, ...]

    @classmethod
    def of(cls, rows: Rows) -> Self:
        parts = _parts(rows.labels)
        means = np.average(parts, 0, rows.weights)
        deviations = np.sqrt(np.average((parts - means) ** 2, 0, rows.weights))
        gap = min(means[:-1][means[:-1] > 0], default=1.0)
        # Each answer has its own scale, so that a hopeless one can't drown the contenders.
        deviations = deviations.clip(gap)
        bounds = _bounds(parts[:, :-1], means[:-1], deviations[:-1]).tolist()
        return cls(means=means.tolist(), deviations=deviations.tolist(), gap=gap, bounds=bounds)

    @property
    def single(self) -> int:
        """The best answer to give every row."""
        return int(self._means[:-1].argmin())

    @property
    def least_regrets(self) -> Floats:
        return np.array([bound or -np.inf for bound in self.bounds])

    def standard(self, losses: Floats) -> Floats:
        return (_parts(losses) - self._means) / self._deviations

    def regrets(self, beliefs: Floats) -> Floats:
        """In the user's unit, as are the losses. An estimate of one may be below zero."""
        own = self._means[:-1] + self._deviations[:-1] * beliefs[..., : len(self.means) - 1]
        return np.maximum(own, self.least_regrets)

    def losses(self, beliefs: Floats) -> Floats:
        """The inverse of `standard`, within the bounds."""
        least = self._means[-1:] + self._deviations[-1:] * beliefs[..., -1:]
        return self.regrets(beliefs) + least

    @property
    def _means(self) -> Floats:
        return np.array(self.means)

    @property
    def _deviations(self) -> Floats:
        return np.array(self.deviations)


def with_usual_least(scores: Floats) -> Floats:
    """Beliefs, from the regrets' scores alone."""
    return np.pad(scores, ((0, 0), (0, 1)))


def _bounds(over: Floats, means: Floats, deviations: Floats) -> Floats:
    """An erratic answer's estimates are blurred by more than the others differ, so it would win
    by chance wherever it is spared its penalty. It is held to its usual regret on such rows.
    """
    is_spared = over <= np.maximum(means, over.min(axis=0))
    blur = _BLUR * (deviations - _ERRATIC * deviations[means.argmin()])
    bounds: Floats = np.minimum(np.mean(over, axis=0, where=is_spared), blur.clip(0))
    return bounds


def _parts(losses: Floats) -> Floats:
    return np.column_stack([regrets(losses), losses.min(axis=1)])
