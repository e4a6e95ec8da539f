"""What a purchase is expected to cost, given what a row knows. It needs numpy alone."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np

from cwcf_ray.core.arrays import Arrays, Bools, Floats, Ints, prefixed, with_prefix
from cwcf_ray.trees.trees import LEAF, Trees

_PREFIX = "forecasts."


class Precedence(NamedTuple):
    """Which forecast speaks for a feature, as matrices of 0 and 1 in numpy or torch."""

    # Features x forecasts: what each reads.
    needs: Any
    # Forecasts x forecasts: whether the first is of the same feature, and better.
    beats: Any
    # Forecasts x features: what each is of.
    targets: Any

    def expected(self, forecasts: Any, known: Any, prices: Any, xp: Any) -> Any:
        """Each feature's best forecast among those that read only what is known, or its price."""
        can_speak = (1 - known) @ self.needs == 0
        speaks = can_speak * (1 - (xp.ones_like(forecasts) * can_speak @ self.beats).clip(max=1))
        return xp.where(speaks @ self.targets > 0, forecasts * speaks @ self.targets, prices)


@dataclass(frozen=True)
class Forecasts:
    """Models of the real charges. A feature may have several, which read different features."""

    # An output for each forecast.
    trees: Trees
    # The feature that each is of. A feature's best comes first.
    targets: Ints
    # Forecasts x features: those whose columns it reads.
    needs: Bools

    def of(self, values: Floats) -> Floats:
        """Rows x forecasts. One means nothing until all that it needs is known."""
        return self.trees.scores(values, len(self.targets))

    @cached_property
    def precedence(self) -> Precedence:
        beats = np.triu(self.targets[:, None] == self.targets, 1)
        targets = self.targets[:, None] == np.arange(self.needs.shape[1])
        return Precedence(*(matrix.astype(float) for matrix in (self.needs.T, beats, targets)))

    def within(self, features: Ints, columns: Ints) -> Self:
        """For a table of only these, which must have all that the forecasts are of and need."""
        read = np.where(self.trees.is_split, columns.searchsorted(self.trees.columns), LEAF)
        trees = replace(self.trees, columns=read)
        return type(self)(trees, features.searchsorted(self.targets), self.needs[:, features])

    def arrays(self) -> Arrays:
        own = {"targets": self.targets, "needs": self.needs}
        return prefixed(_PREFIX, {**self.trees.arrays(), **own})

    @classmethod
    def find(cls, arrays: Arrays) -> Self | None:
        own = with_prefix(_PREFIX, arrays)
        return cls(Trees.from_arrays(own), own["targets"], own["needs"]) if own else None
