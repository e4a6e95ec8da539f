"""Widen an estimate's intervals where few rows stand for many.

Draws vary as if every blank were a new case. But where one row in twenty has a feature, each
speaks for twenty, and the variance is that much larger, as in inverse propensity weighting.
"""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy.special import stdtrit

from cwcf_ray.intervals import Estimate
from cwcf_ray.results.analysis.subgroups import Figure, Subgroup
from cwcf_ray.results.metrics.live_estimate import Played
from cwcf_ray.results.metrics.scores import Scores


class Doubt(NamedTuple):
    """Exact figures have none."""

    # Each on one more draw.
    draws: Sequence[Played] = ()
    # How many rows a donor stands for, where the policy orders what was drawn.
    rows_per_donor: float = 1.0

    def scores(self, scores: Scores) -> Scores:
        drawn = [draw.scores() for draw in self.draws]
        wider = {
            name: self._widened(getattr(scores, name), [getattr(own, name) for own in drawn])
            for name in ("accuracy", "error", "cost")
        }
        return scores.model_copy(update=wider)

    def subgroup(self, subgroup: Subgroup, *drawn: Subgroup) -> Subgroup:
        """`drawn` is the same subgroup in each of the `draws`."""
        figures = {}
        for measure, own in subgroup.figures.items():
            wider = self._widened(own.estimate, [s.figures[measure].estimate for s in drawn])
            is_within = bool(drawn) and wider.low <= (own.rest or 0) <= wider.high
            figures[measure] = Figure(wider, own.rest, own.beyond_chance and not is_within)
        return replace(subgroup, figures=figures)

    def reach(self, drawn: Sequence[float]) -> float:
        """What to widen a figure's interval by, from its value in each of the `draws`."""
        if not drawn:
            return 0.0
        variance = self.rows_per_donor * np.var(drawn, ddof=1)
        return float(stdtrit(len(drawn) - 1, 0.975) * math.sqrt(variance))

    def _widened(self, estimate: Estimate, drawn: Sequence[Estimate]) -> Estimate:
        if not drawn:
            return estimate
        more, value = self.reach([e.value for e in drawn]), estimate.value
        below, above = (math.hypot(end - value, more) for end in (estimate.low, estimate.high))
        # A bound that no interval passed, as a share's, is kept.
        bottom = 0 if min(e.low for e in (estimate, *drawn)) >= 0 else -math.inf
        top = 1 if max(e.high for e in (estimate, *drawn)) <= 1 else math.inf
        return Estimate(value=value, low=value - below, high=value + above).clipped(bottom, top)
