"""How well a policy did on some rows."""

from typing import Any

import numpy as np

from cwcf_ray.agents.rollout import Outcomes
from cwcf_ray.data.dataset import Rows
from cwcf_ray.decision.rule import Conclusions
from cwcf_ray.decision.scores import RuleScores, score_referrals
from cwcf_ray.intervals import amount_interval
from cwcf_ray.problem.episodes import STOP
from cwcf_ray.problem.problem import ProblemSpec
from cwcf_ray.settings.base import Frozen


class Waiting(Frozen):
    mean_rounds: float
    largest_rounds: int
    # None if the prices have no latencies.
    mean_latency: float | None
    largest_latency: float | None


class Scores(RuleScores):
    largest_cost: float
    purchases: float
    waiting: Waiting | None = None

    def details(self) -> dict[str, Any]:
        """As plain values, for a script."""
        by_class = {name: getattr(self, name) for name in ("recall", "precision", "confusion")}
        stored = self.model_dump()
        names = ("pr_auc", "waiting", "referrals", "number", "choice")
        return by_class | {name: stored[name] for name in names}


def score_rows(
    spec: ProblemSpec, rows: Rows, outcomes: Outcomes, positive: int | None = None
) -> Scores:
    """Score `outcomes`. PR-AUC is for the `positive` class: by default, see `positive_class`."""
    told = Conclusions(outcomes.predictions, outcomes.probabilities, outcomes.referred)
    losses = outcomes.losses(spec, rows)
    positive = positive_class(spec, rows) if positive is None else positive
    return Scores(
        cost=amount_interval(outcomes.costs, rows.groups),
        largest_cost=float(outcomes.costs.max()),
        purchases=float((outcomes.purchases != STOP).sum() / len(rows)),
        waiting=_waiting(spec, outcomes),
        referrals=score_referrals(rows, told, losses),
        **spec.task.scores(rows, told.predictions, told.probabilities, losses, positive),
    )


def positive_class(spec: ProblemSpec, rows: Rows) -> int | None:
    """The one that was named, or else the rarer of two: the second when they tie."""
    if spec.positive is not None or not spec.task.has_probabilities or spec.task.outputs != 2:
        return spec.positive
    return int(2 * np.count_nonzero(rows.labels) <= len(rows))


def _waiting(spec: ProblemSpec, outcomes: Outcomes) -> Waiting | None:
    rounds, latencies, is_timed = outcomes.rounds, outcomes.latencies, spec.prices.has_latencies
    if not spec.counts_rounds or rounds is None or latencies is None:
        return None
    return Waiting(
        mean_rounds=rounds.mean(),
        largest_rounds=rounds.max(),
        mean_latency=latencies.mean() if is_timed else None,
        largest_latency=latencies.max() if is_timed else None,
    )
