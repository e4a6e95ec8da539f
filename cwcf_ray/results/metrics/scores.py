"""How well a policy did on some rows."""

import numpy as np

from cwcf_ray.agents.rollout import Outcomes
from cwcf_ray.data.dataset import Rows
from cwcf_ray.decision.rule import Conclusions
from cwcf_ray.decision.scores import Referrals, score_referrals
from cwcf_ray.intervals import Estimate, amount_interval, wilson
from cwcf_ray.problem.episodes import STOP
from cwcf_ray.problem.problem import ProblemSpec
from cwcf_ray.settings.base import Frozen
from cwcf_ray.tasks.regression.scores import NumberScores


class Waiting(Frozen):
    mean_rounds: float
    largest_rounds: int
    # None if the prices have no latencies.
    mean_latency: float | None
    largest_latency: float | None


class Scores(Frozen):
    # Accuracy and cost count every row once. Error follows the loss matrix and row weights.
    # In regression, accuracy is the share of the variance that is explained: 1 - error.
    accuracy: Estimate
    error: Estimate
    cost: Estimate
    largest_cost: float
    purchases: float
    classes: int = 0
    # The confusion matrix's cells that aren't empty: true class, predicted class and rows.
    cells: tuple[tuple[int, int, int], ...] = ()
    # Average precision for the `positive` class.
    pr_auc: float | None = None
    waiting: Waiting | None = None
    # A referred row counts in the error at a referral's cost, and elsewhere by its best guess.
    referrals: Referrals | None = None
    number: NumberScores | None = None
    # For each class, if rows come in groups: how many independent rows its own are worth.
    effective_rows: tuple[float, ...] = ()

    @property
    def confusion(self) -> list[list[int]]:
        """Counts of rows, by true class and then by predicted class."""
        counts = [[0] * self.classes for _ in range(self.classes)]
        for true, predicted, rows in self.cells:
            counts[true][predicted] = rows
        return counts

    @property
    def recall(self) -> list[float | None]:
        return self._right_shares(by=0)

    @property
    def precision(self) -> list[float | None]:
        return self._right_shares(by=1)

    @property
    def never_predicted(self) -> list[int]:
        """The classes that occur but are never the answer."""
        pairs = enumerate(zip(self.recall, self.precision, strict=True))
        return [k for k, (recall, precision) in pairs if recall is not None and precision is None]

    def class_share(self, label: int, count: int) -> Estimate:
        """So many of a class's rows, as a share of them all. It must have some."""
        rows = sum(cell[2] for cell in self.cells if cell[0] == label)
        return wilson(count / rows, self.effective_rows[label] if self.effective_rows else rows)

    def _right_shares(self, by: int) -> list[float | None]:
        right, totals = [0] * self.classes, [0] * self.classes
        for cell in self.cells:
            totals[cell[by]] += cell[2]
            right[cell[by]] += cell[2] * (cell[0] == cell[1])
        return [hits / total if total else None for hits, total in zip(right, totals, strict=True)]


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
    if spec.positive is not None or len(spec.schema.classes) != 2:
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
