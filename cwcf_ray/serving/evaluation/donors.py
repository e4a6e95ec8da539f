"""Widen an estimate's intervals by how much it depends on which rows had the values.

Records with a small random sample have few donors for many blanks. As in Rubin's rules, the
variance between draws from resampled donors is added.
"""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from scipy.special import stdtrit

from cwcf_ray.intervals import Estimate
from cwcf_ray.results.analysis.subgroups import Figure, Subgroup
from cwcf_ray.results.metrics.scores import Scores


def widened_scores(scores: Scores, resampled: Sequence[Scores]) -> Scores:
    wider = {
        name: _widened(getattr(scores, name), [getattr(own, name) for own in resampled])
        for name in ("accuracy", "error", "cost")
    }
    return scores.model_copy(update=wider)


def widened_subgroup(subgroup: Subgroup, *resampled: Subgroup) -> Subgroup:
    figures = {}
    for measure, own in subgroup.figures.items():
        wider = _widened(own.estimate, [other.figures[measure].estimate for other in resampled])
        differs = own.beyond_chance and not wider.low <= (own.rest or 0) <= wider.high
        figures[measure] = Figure(wider, own.rest, differs)
    return replace(subgroup, figures=figures)


def _widened(estimate: Estimate, resampled: Sequence[Estimate]) -> Estimate:
    if not resampled:
        return estimate
    more = stdtrit(len(resampled) - 1, 0.975) * np.std([e.value for e in resampled], ddof=1)
    value, every = estimate.value, [estimate, *resampled]
    low, high = (math.hypot(end - value, more) for end in (estimate.low, estimate.high))
    # A bound that no interval passed, as a share's, is kept.
    bottom = 0 if min(e.low for e in every) >= 0 else -math.inf
    top = 1 if max(e.high for e in every) <= 1 else math.inf
    return Estimate(value=value, low=value - low, high=value + high).clipped(bottom, top)
