"""How one policy would do if the blanks of past records were results after all."""

import numpy as np

from cwcf_ray.core.arrays import Floats, Ints
from cwcf_ray.data.dataset import Rows
from cwcf_ray.intervals import mean_interval
from cwcf_ray.problem.problem import ProblemSpec
from cwcf_ray.results.metrics.live_estimate import Play, RowResults
from cwcf_ray.results.metrics.scores import Scores, score_rows
from cwcf_ray.settings.base import Frozen

# Smaller changes make no other headline, however sure they are.
ERROR_SHARE, _COST_SHARE = 0.1, 0.05


class TellingBlank(Frozen):
    feature: int
    # The share of a quick model's error that goes when it reads blanks as results.
    gain: float


class OtherReading(Frozen):
    """Each part is None unless the difference is clear and material."""

    # On the rows as recorded, where a purchase that is blank is charged and tells nothing.
    as_recorded: Scores | None = None
    telling: TellingBlank | None = None


def score_as_recorded(spec: ProblemSpec, rows: Rows, live: RowResults, play: Play) -> Scores | None:
    """None if it is much like `live`, which is the policy's results with the blanks filled."""
    rows = rows.as_recorded()
    outcomes = play(rows.values).charged(spec, rows)
    own = RowResults.of(spec, rows, outcomes)
    changes = [
        _differs(own.losses, live.losses, ERROR_SHARE, rows.groups),
        _differs(own.costs, live.costs, _COST_SHARE, rows.groups),
    ]
    # The error leaves out the misses that a floor limits.
    if (floor := spec.rule.floor) and len(at := np.flatnonzero(rows.labels == floor.label)):
        new, old = (1.0 - np.asarray(results.right)[at] for results in (own, live))
        changes += [_differs(new, old, ERROR_SHARE, rows.take(at).groups)]
    return score_rows(spec, rows, outcomes) if any(changes) else None


def _differs(new: Floats, old: Floats, share: float, groups: Ints | None) -> bool:
    change = mean_interval(new - old, groups)
    return change.excludes_zero and abs(change.value) > share * float(old.mean())


def error_in_regions(spec: ProblemSpec, rows: Rows, losses: Floats) -> Floats:
    """For each unexplored region, the part of the error that its rows make."""
    parts: Floats = losses @ spec.prices.support.inside(rows.values) / len(rows)
    # A corrected estimate can be negative.
    return parts.clip(0, max(losses.mean(), 0))
