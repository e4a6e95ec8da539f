"""Where the records can speak: a feature is not bought where it was hardly ever ordered.

Causal inference calls this positivity. The export traces this code.
"""

from collections.abc import Callable, Sequence
from typing import Self

import numpy as np

from cwcf_ray.core.arrays import Bools, Floats, Ints
from cwcf_ray.settings.base import Frozen

# A feature may be bought while the chance that the case is in one of its regions is at most this.
_MOST_CHANCE = 0.05
# The log of a chance of nothing.
_NEVER = -60.0


class Condition(Frozen):
    """A value is above `value` or, for a category, equal to it; or, if not `holds`, it isn't."""

    column: int
    value: float
    is_category: bool
    holds: bool
    # Of the training rows that meet the region's earlier conditions.
    share: float


class Region(Frozen):
    """The cases that meet all these conditions. With none, it is every case."""

    conditions: tuple[Condition, ...]
    # Its training rows, and those of them that have the feature. See `Feature.is_useless`.
    rows: int
    recorded: int

    def with_columns(self, new: Callable[[int], int]) -> Self:
        moved = (c.model_copy(update={"column": new(c.column)}) for c in self.conditions)
        return self.model_copy(update={"conditions": tuple(moved)})


class Support:
    """From each feature's unexplored regions, which don't overlap."""

    def __init__(self, regions: Sequence[Sequence[Region]], feature_of_column: Ints) -> None:
        owners = [feature for feature, own in enumerate(regions) for _ in own]
        every = [region for own in regions for region in own]
        places = [at for at, region in enumerate(every) for _ in region.conditions]
        conditions = [condition for region in every for condition in region.conditions]
        self._columns = np.array([c.column for c in conditions], np.int64)
        self._features = feature_of_column[self._columns]
        self._values = np.array([c.value for c in conditions], np.float32)
        self._is_category = np.array([c.is_category for c in conditions], bool)
        self._holds = np.array([c.holds for c in conditions], bool)
        self._log_shares = np.log([c.share for c in conditions]).astype(np.float32)
        # Conditions x regions, and regions x features.
        self._regions = np.eye(len(every), dtype=np.float32)[places]
        self._owners = np.equal.outer(owners, range(len(regions))).astype(np.float32)
        # Features x features: those that the first's regions ask about.
        self.asks_about = np.zeros((len(regions), len(regions)), bool)
        self.asks_about[np.array(owners, np.int64)[places], self._features] = True

    def __bool__(self) -> bool:
        return len(self._owners) > 0

    def met(self, values: Floats) -> Bools | None:
        """Rows x conditions, if any region is unexplored."""
        return self._met(values) if self else None

    def _met(self, values: Floats) -> Bools:
        """A blank is above nothing."""
        own = values.take(self._columns, axis=1)
        reply = (self._is_category & (own == self._values)) | (
            ~self._is_category & (own > self._values)
        )
        met: Bools = reply == self._holds
        return met

    def inside(self, values: Floats) -> Bools:
        """Rows x regions, in the order of their features."""
        inside: Bools = ~self._met(values) @ self._regions == 0
        return inside

    def allows(self, known: Bools, met: Bools | None) -> Bools:
        """Rows x features. Without `met`, a value that is known is taken to allow the most."""
        if_known = _NEVER if met is None else np.where(met, 0, _NEVER).astype(np.float32)
        logs = np.where(known.take(self._features, axis=1), if_known, self._log_shares)
        allowed: Bools = np.exp(logs @ self._regions) @ self._owners <= _MOST_CHANCE
        return allowed
