"""How well a policy did on some rows."""

from typing import Any

import numpy as np

from cwcf_ray.agents.rollout import Outcomes
from cwcf_ray.core.arrays import Bools, Floats
from cwcf_ray.data.dataset import Rows
from cwcf_ray.problem.episodes import STOP
from cwcf_ray.problem.problem import ProblemSpec
from cwcf_ray.problem.regression import Regression
from cwcf_ray.results.intervals import (
    Estimate,
    effective_rows,
    mean_interval,
    share_interval,
    wilson,
)
from cwcf_ray.settings.base import Frozen


class Waiting(Frozen):
    mean_rounds: float
    largest_rounds: int
    # None if the prices have no latencies.
    mean_latency: float | None
    largest_latency: float | None


class Referrals(Frozen):
    share: Estimate
    # The mean loss of the rows that were not referred. None if there are none.
    error_on_rest: Estimate | None
    # For each class: its rows that were referred, and the others that got a wrong answer.
    by_class: tuple[tuple[int, int], ...] = ()


class NumberScores(Frozen):
    """Of a regression, in the label's unit. The two errors follow the row weights."""

    root_mean_squared_error: float
    mean_absolute_error: float
    # The share of rows whose interval holds their label, and the intervals' mean width.
    coverage: Estimate
    interval_width: float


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
    losses, cost = outcomes.losses(spec, rows), mean_interval(outcomes.costs, rows.groups)
    if spec.is_regression:
        own = _of_a_number(spec.regression, rows, outcomes, losses)
    else:
        own = _of_classes(spec, rows, outcomes, losses, positive)
    return Scores(
        cost=_not_negative(cost),
        largest_cost=float(outcomes.costs.max()),
        purchases=float((outcomes.purchases != STOP).sum() / len(rows)),
        waiting=_waiting(spec, outcomes),
        referrals=_referrals(spec, rows, outcomes, losses),
        **own,
    )


def _of_classes(
    spec: ProblemSpec, rows: Rows, outcomes: Outcomes, losses: Floats, positive: int | None
) -> dict[str, Any]:
    classes, pr_auc = spec.target.outputs, None
    codes = rows.labels.astype(np.int64) * classes + outcomes.predictions
    codes, counts = np.unique(codes, return_counts=True)
    if (positive := positive_class(spec, rows) if positive is None else positive) is not None:
        pr_auc = _average_precision(rows.labels == positive, outcomes.probabilities[:, positive])
    return {
        "accuracy": share_interval((outcomes.predictions == rows.labels) * 1.0, rows.groups),
        "error": share_interval(losses, rows.groups),
        "classes": classes,
        "cells": tuple(map(tuple, np.column_stack([*divmod(codes, classes), counts]).tolist())),
        "pr_auc": pr_auc,
        "effective_rows": () if rows.groups is None else _effective(rows, outcomes, classes),
    }


def _effective(rows: Rows, outcomes: Outcomes, classes: int) -> list[float]:
    parts = (np.flatnonzero(rows.labels == label) for label in range(classes))
    right, groups = (outcomes.predictions == rows.labels) * 1.0, np.asarray(rows.groups)
    return [effective_rows(right[at], groups[at]) if len(at) else 0.0 for at in parts]


def _of_a_number(
    target: Regression, rows: Rows, outcomes: Outcomes, losses: Floats
) -> dict[str, Any]:
    error = _not_negative(mean_interval(losses, rows.groups))
    low, high = target.intervals(outcomes.probabilities).T
    number = NumberScores(
        root_mean_squared_error=target.scale.deviation * error.value**0.5,
        mean_absolute_error=rows.weighted(np.abs(outcomes.predictions - rows.labels)).mean(),
        coverage=share_interval(((low <= rows.labels) & (rows.labels <= high)) * 1.0, rows.groups),
        interval_width=(high - low).mean(),
    )
    explained = Estimate(value=1 - error.value, low=1 - error.high, high=1 - error.low)
    return {"accuracy": explained, "error": error, "number": number}


def _not_negative(estimate: Estimate) -> Estimate:
    return estimate.model_copy(update={"low": max(0.0, estimate.low)})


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


def _referrals(
    spec: ProblemSpec, rows: Rows, outcomes: Outcomes, losses: Floats
) -> Referrals | None:
    if (referred := outcomes.referred) is None:
        return None
    marks = referred, ~referred & (outcomes.predictions != rows.labels)
    counts = [np.bincount(rows.labels[at], minlength=spec.target.outputs) for at in marks]
    rest = np.flatnonzero(~referred)
    groups = None if rows.groups is None else rows.groups[rest]
    return Referrals(
        share=share_interval(referred * 1.0, rows.groups),
        error_on_rest=share_interval(losses[rest], groups) if len(rest) else None,
        by_class=np.column_stack(counts).tolist(),
    )


def _average_precision(positive: Bools, probabilities: Floats) -> float | None:
    if not positive.any():
        return None
    # scikit-learn takes over a second to import, and only two-class tables need it.
    from sklearn.metrics import average_precision_score

    return float(average_precision_score(positive, probabilities))
