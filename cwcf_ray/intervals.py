"""95% intervals for means over rows. Rows of one group count as one draw."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.special import stdtrit

from cwcf_ray.core.arrays import Floats, Ints
from cwcf_ray.core.text import percent_places, rounded, signed
from cwcf_ray.settings.base import Frozen

_Z = 1.959963984540054


class Estimate(Frozen):
    value: float
    low: float
    high: float

    @property
    def excludes_zero(self) -> bool:
        return self.low > 0 or self.high < 0

    def complement(self) -> "Estimate":
        return Estimate(value=1 - self.value, low=1 - self.high, high=1 - self.low)

    def clipped(self, bottom: float = 0.0, top: float = math.inf) -> "Estimate":
        return Estimate(value=self.value, low=max(bottom, self.low), high=min(top, self.high))

    @property
    def percent_range(self) -> str:
        places = max(percent_places(self.low), percent_places(self.high))
        between = " to " if self.low < 0 else "–"
        return f"{100 * self.low:.{places}f}{between}{self.high:.{places}%}"

    @property
    def number_range(self) -> str:
        return f"{rounded(self.low)}–{rounded(self.high)}"

    def signed_range(self, scale: float = 1.0) -> str:
        return f"{signed(self.low * scale)} to {signed(self.high * scale)}"


def standard_error(values: Floats, groups: Ints | None = None) -> tuple[float, int]:
    """The standard error of the mean, and the number of independent draws behind it."""
    residuals: NDArray[Any] = np.asarray(values, np.float64) - np.mean(values, dtype=np.float64)
    if groups is not None:
        residuals = np.bincount(np.unique(groups, return_inverse=True)[1], residuals)
    draws = len(residuals)
    if draws < 2 or np.ptp(values) == 0:
        return 0.0, draws
    return math.sqrt(residuals @ residuals * draws / (draws - 1)) / len(values), draws


def mean_interval(values: Floats, groups: Ints | None = None) -> Estimate:
    """Student's interval. On the rows' differences it is the paired interval."""
    error, draws = standard_error(values, groups)
    return _student(float(np.mean(values, dtype=np.float64)), error, draws)


def amount_interval(values: Floats, groups: Ints | None = None) -> Estimate:
    """For a mean that can't be negative."""
    return mean_interval(values, groups).clipped()


def share_interval(values: Floats, groups: Ints | None = None) -> Estimate:
    """Wilson's interval for a mean between 0 and 1, which stays honest near both ends.

    Groups and weights lower the effective number of rows. Cheap mistakes don't raise it, as a
    small sample may by luck hold none of the dear ones.
    """
    if (mean := max(float(np.mean(values, dtype=np.float64)), 0.0)) > 1:
        # Row weights can lift an error past 1, where it is no share.
        return amount_interval(values, groups)
    return wilson(mean, effective_rows(values, groups))


def effective_rows(values: Floats, groups: Ints | None = None) -> float:
    """How many independent rows, each 0 or 1, would give a mean as sure as theirs."""
    error, draws = standard_error(values, groups)
    share = min(float(np.mean(values, dtype=np.float64)), 1.0)
    spread = share * (1 - share)
    return min(
        spread / error**2 * draws / (draws - 1) if error and spread > 0 else draws, len(values)
    )


def wilson(mean: float, count: float) -> Estimate:
    share = min(mean, 1.0)
    spread = share * (1 - share)
    centre = (share + _Z**2 / (2 * count)) / (1 + _Z**2 / count)
    half = _Z * math.sqrt(spread / count + (_Z / (2 * count)) ** 2) / (1 + _Z**2 / count)
    return Estimate(
        value=mean, low=min(mean, max(0, centre - half)), high=max(mean, min(1, centre + half))
    )


def fold_interval(values: Sequence[float], folds: int) -> Estimate:
    """An interval over folds, widened because they share training rows (Nadeau and Bengio)."""
    count = len(values)
    variance = float(np.var(values, ddof=1)) if count > 1 else 0.0
    error = math.sqrt(variance * (1 / count + 1 / (folds - 1)))
    return _student(float(np.mean(values)), error, count)


def _student(mean: float, error: float, draws: int) -> Estimate:
    half = float(stdtrit(draws - 1, 0.975)) * error if error else 0.0
    return Estimate(value=mean, low=mean - half, high=mean + half)
