"""Whether new rows differ from the validation rows by more than chance, and by enough to matter."""

import math
from typing import NamedTuple

import numpy as np

from cwcf_ray.agents.facts import Facts, Validation, count_bins
from cwcf_ray.core.arrays import Floats, Ints
from cwcf_ray.data.schema import Schema

# The chance of a false alarm over all columns, and likewise for the cost (as a normal score).
_FALSE_ALARM = 0.001
_SCORE = 3.29
_LEAST_SHARE_MOVED = 0.1
_LEAST_COST_CHANGE = 0.05


class Shift(NamedTuple):
    column: int
    # The largest difference in the share of rows below some value, in some category, or missing.
    share_moved: float
    missing_before: float
    missing_now: float


class DriftWatch:
    """Counts rows into the bins that the policy file holds for the validation rows."""

    def __init__(self, schema: Schema, facts: Facts) -> None:
        self._columns, self._profiles = schema.columns, facts.profiles
        self._counts = [np.zeros(len(profile.counts)) for profile in self._profiles]

    def count(self, values: Floats) -> list[Ints]:
        """For `add`. It changes nothing, so any process can do it."""
        return [count_bins(values[:, at], own.edges) for at, own in enumerate(self._profiles)]

    def add(self, counts: list[Ints]) -> None:
        for total, more in zip(self._counts, counts, strict=True):
            total += more

    def shifts(self) -> list[Shift]:
        """The columns that drifted, furthest first, by a two-sample Kolmogorov-Smirnov bound."""
        shifts = []
        for position, profile in enumerate(self._profiles):
            rows_before, rows_now = sum(profile.counts), self._counts[position].sum()
            before, now = np.array(profile.counts) / rows_before, self._counts[position] / rows_now
            ordered = self._columns[position].kind == "numeric"
            moved = float(np.abs(np.cumsum(now - before) if ordered else now - before).max())
            scale = math.log(2 * len(self._profiles) / _FALSE_ALARM) / 2
            if moved > max(_LEAST_SHARE_MOVED, math.sqrt(scale * (1 / rows_before + 1 / rows_now))):
                shifts.append(Shift(position, moved, float(before[-1]), float(now[-1])))
        return sorted(shifts, key=lambda shift: -shift.share_moved)


def cost_drifted(validation: Validation, costs: Floats) -> bool:
    change = abs(float(costs.mean()) - validation.cost)
    # A few rows can understate their spread, so they are given at least validation's.
    deviation = max(float(costs.std()), validation.cost_deviation)
    error = math.sqrt(validation.cost_deviation**2 / validation.rows + deviation**2 / len(costs))
    return change > max(_SCORE * error, _LEAST_COST_CHANGE * validation.cost)
