"""A loss or a cost for each row, where some rows' may be estimates, and the interval of its mean.

On a log, a row that lacks what the policy orders is played on drawn values. An explored row is
played both ways, which shows what the draws miss. That is added, in inverse proportion to the
row's known chance: the doubly robust estimate. docs/production.md has the formula.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from cwcf_ray.core.arrays import Bools, Floats, Ints
from cwcf_ray.intervals import Estimate

Z = 1.96
# With so many explored rows, half of the correction counts. From fewer, it is mostly noise.
_HALF_TRUSTED = 20
# What is left uncorrected has a standard error of this share of how far the draws differ.
_BIAS = 1 / 3
# A count of explored rows that is so many standard deviations off is no luck.
_BEYOND_LUCK = 4


class Chances(NamedTuple):
    """Each array has an entry for each row. Rows of like stakes are corrected together."""

    # How many unexplored rows an explored one stands for. It is 0 where none could be explored.
    odds: Floats
    strata: Ints
    # The share of its stratum's correction that counts.
    trust: Floats
    # Likewise, of the draws' bias that this removes.
    corrected: Floats
    # What the row's miss counts for, which is 0 unless it was explored.
    weights: Floats

    @classmethod
    def of(cls, chances: Floats, explored: Bools, stakes: Floats, complete: float = 1) -> Self:
        """`complete` is the share of the explored rows that lack nothing."""
        expected = chances.sum()
        if abs(explored.sum() - expected) > _BEYOND_LUCK * math.sqrt(expected):
            # Whether a case was explored had a say in its being scored, as when those are labelled
            # first. So each stands for fewer others, or more.
            chances = (chances * explored.sum() / expected).clip(max=1)
        possible, usual = chances > 0, float(np.median(stakes)) or 1.0
        sizes = np.log10((stakes / usual).clip(0.01)).round()
        strata = np.unique(np.where(possible, sizes, np.inf), return_inverse=True)[1]
        counts = np.bincount(strata, explored)
        trust = np.where(chances < 1, (counts / (counts + _HALF_TRUSTED))[strata], 1)
        odds = possible * (1 - chances) / np.where(possible, chances, 1)
        return cls(odds, strata, trust, trust * complete, trust * odds * explored)

    @classmethod
    def none(cls, rows: int) -> Self:
        return cls.of(np.ones(rows), np.zeros(rows, bool), np.ones(rows))

    def take(self, at: Ints | slice) -> "Chances":
        return Chances(*(part[at] for part in self))  # type: ignore[arg-type]


@dataclass(frozen=True)
class Amounts:
    """They add, subtract and scale, row by row, which makes a total or a paired difference."""

    # Draws x rows. A row that is known has the same in each, and exact figures have one draw.
    draws: Floats
    # Of an explored row: its amount, less the mean of draws that didn't know its extra values.
    misses: Floats
    chances: Chances
    # To widen the interval by, where blanks were drawn with no known chances.
    doubt: float = 0.0

    @classmethod
    def known(cls, amounts: Floats, doubt: float = 0.0) -> Self:
        count = len(amounts)
        return cls(np.asarray(amounts, float)[None], np.zeros(count), Chances.none(count), doubt)

    def plus(self, other: "Amounts", times: float = 1.0) -> "Amounts":
        draws, misses = self.draws + times * other.draws, self.misses + times * other.misses
        chances = self.chances if len(self.draws) >= len(other.draws) else other.chances
        return Amounts(draws, misses, chances, math.hypot(self.doubt, times * other.doubt))

    def take(self, at: Ints | slice) -> "Amounts":
        return Amounts(self.draws[:, at], self.misses[at], self.chances.take(at), self.doubt)

    @property
    def each_row(self) -> Floats:
        """One row's may be out of range. Their mean is the estimate."""
        corrected: Floats = self.draws.mean(axis=0) + self.chances.weights * self.misses
        return corrected

    @property
    def value(self) -> float:
        return float(self.each_row.mean())

    def estimate(self, interval: Callable[[Floats], Estimate]) -> Estimate:
        """`interval` gives that of complete rows."""
        return self.widened([interval(draw) for draw in self.draws])

    def widened(self, drawn: Sequence[Estimate]) -> Estimate:
        """From each draw's own interval."""
        more = math.hypot(self.doubt, Z * self.standard_error)
        if len(drawn) == 1 and not more:
            return drawn[0]
        reaches = np.mean([(e.value - e.low, e.high - e.value) for e in drawn], axis=0)
        (below, above), value = np.hypot(reaches, more), self.value
        return Estimate(value=value, low=value - below, high=value + above)

    @property
    def standard_error(self) -> float:
        """What the values that the log lacks add to that of complete rows."""
        odds, strata, trust, corrected, weights = self.chances
        # By luck no explored row may be a dear mistake, so the draws' own spread is a floor.
        seen, foreseen = (weights * self.misses) ** 2, trust**2 * odds * self.variances
        noise = np.maximum(np.bincount(strata, seen), np.bincount(strata, foreseen))
        spread = np.abs(self.draws - self.draws.mean(axis=0)).mean(axis=0)
        # The part of a correction that didn't count may be real, as far as it is beyond noise.
        counted = np.bincount(strata, weights * self.misses)
        share = (np.bincount(strata, trust) / np.bincount(strata).clip(1)).clip(1e-9)
        left = np.sqrt((counted**2 - noise).clip(0)) * (1 - share) / share
        bias = np.maximum(_BIAS * np.bincount(strata, (1 - corrected) * spread), left).sum()
        return math.sqrt(noise.sum() + bias**2) / len(self.misses)

    @property
    def variances(self) -> Floats:
        """Of each row's draws."""
        variances: Floats = self.draws.var(axis=0, ddof=min(len(self.draws) - 1, 1))
        return variances
