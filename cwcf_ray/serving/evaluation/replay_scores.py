"""A policy's scores from its draws on a log, corrected by the explored cases."""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np

from cwcf_ray.agents.rollout import Outcomes
from cwcf_ray.core.arrays import Floats
from cwcf_ray.data.dataset import Rows
from cwcf_ray.intervals import Estimate, effective_rows
from cwcf_ray.problem.problem import ProblemSpec
from cwcf_ray.results.metrics.live_estimate import mean_scores, whole_cells
from cwcf_ray.results.metrics.scores import Scores, score_rows
from cwcf_ray.serving.evaluation.replay import Replayed
from cwcf_ray.serving.evaluation.result import Measure, moved


def replay_scores(spec: ProblemSpec, rows: Rows, replayed: Replayed) -> Scores:
    """What is no mean over the rows, such as PR-AUC, is the draws' mean alone."""
    drawn = [score_rows(spec, rows, outcomes) for outcomes in replayed.draws]
    if not replayed.checks:
        return drawn[0]

    def corrected(of: Measure, intervals: list[Estimate]) -> Estimate:
        # A bound that no draw's interval passed, as a share's, is kept.
        bottom = 0 if min(own.low for own in intervals) >= 0 else -math.inf
        top = 1 if max(own.high for own in intervals) <= 1 and of is not costs else math.inf
        found = replayed.amounts(of).widened(intervals)
        return moved(found, min(max(found.value, bottom), top)).clipped(bottom, top)

    def costs(own: Outcomes) -> Floats:
        return own.costs

    mean = mean_scores(drawn)
    changes: dict[str, Any] = {
        "accuracy": corrected(
            lambda own: spec.task.accuracies(rows, own.predictions), [s.accuracy for s in drawn]
        ),
        "error": corrected(lambda own: own.losses(spec, rows), [s.error for s in drawn]),
        "cost": corrected(costs, [s.cost for s in drawn]),
    }
    if mean.classes:
        changes["cells"] = tuple(whole_cells(_confusion(rows, replayed, mean), mean.class_rows))
        changes["effective_rows"] = tuple(_effective_rows(rows, replayed, mean.classes))
    if referrals := mean.referrals:
        shares = [s.referrals.share for s in drawn if s.referrals]
        share = corrected(lambda own: np.asarray(own.referred), shares)
        changes["referrals"] = referrals.model_copy(update={"share": share})
    if (number := mean.number) and mean.error.value:
        root = number.root_mean_squared_error * (changes["error"].value / mean.error.value) ** 0.5
        changes["number"] = number.model_copy(update={"root_mean_squared_error": root})
    return Scores(**dict(mean) | changes)


def _confusion(rows: Rows, replayed: Replayed, scores: Scores) -> Floats:
    count = scores.classes

    def counts(own: Outcomes, weights: Floats) -> Floats:
        return np.bincount(rows.labels * count + own.predictions, weights, count**2).astype(float)

    return replayed.total(counts).reshape(count, count).clip(0)


def _effective_rows(rows: Rows, replayed: Replayed, classes: int) -> Iterator[float]:
    """How many complete rows would tell each class's recall as surely."""
    right = replayed.amounts(lambda own: (own.predictions == rows.labels) * 1.0)
    for at in (np.flatnonzero(rows.labels == label) for label in range(classes)):
        if not len(at):
            yield 0
            continue
        own = right.take(at)
        count = effective_rows(own.draws[0], rows.take(at).groups)
        spread = float(own.draws.var())
        yield count / (1 + count * own.standard_error**2 / spread) if spread else count
