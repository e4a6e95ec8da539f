"""How well a policy did on some rows."""

import numpy as np

from cwcf_ray.acquisition.problem import Terms
from cwcf_ray.analysis.intervals import Estimate, mean_interval, share_interval
from cwcf_ray.arrays import Bools, Floats
from cwcf_ray.data.dataset import Rows
from cwcf_ray.policy.agent import STOP
from cwcf_ray.policy.rollout import Outcomes
from cwcf_ray.settings.base import Frozen


class Scores(Frozen):
    # Accuracy and cost count every row once. Error follows the loss matrix and row weights.
    accuracy: Estimate
    error: Estimate
    cost: Estimate
    largest_cost: float
    purchases: float
    # Counts of rows, by true class and then by predicted class.
    confusion: tuple[tuple[int, ...], ...]
    # Average precision for the `positive` class, when there are two.
    pr_auc: float | None = None

    @property
    def recall(self) -> list[float | None]:
        return _diagonal_shares(self.confusion, axis=1)

    @property
    def precision(self) -> list[float | None]:
        return _diagonal_shares(self.confusion, axis=0)

    @property
    def never_predicted(self) -> list[int]:
        """The classes that occur but are never the answer."""
        pairs = enumerate(zip(self.recall, self.precision, strict=True))
        return [k for k, (recall, precision) in pairs if recall is not None and precision is None]


def score_rows(terms: Terms, rows: Rows, outcomes: Outcomes, positive: int | None = None) -> Scores:
    """Score `outcomes`. PR-AUC is for the `positive` class: by default, the rarer one here."""
    classes = len(terms.loss)
    cells = rows.labels.astype(np.int64) * classes + outcomes.predictions
    confusion = np.bincount(cells, minlength=classes**2).reshape(classes, classes)
    pr_auc = None
    if classes == 2:
        positive = rarer_class(rows) if positive is None else positive
        pr_auc = _average_precision(rows.labels == positive, outcomes.probabilities[:, positive])
    cost = mean_interval(outcomes.costs, rows.groups)
    return Scores(
        accuracy=share_interval((outcomes.predictions == rows.labels) * 1.0, rows.groups),
        error=share_interval(terms.losses(rows, outcomes.predictions), rows.groups),
        cost=cost.model_copy(update={"low": max(0.0, cost.low)}),
        largest_cost=float(outcomes.costs.max()),
        purchases=float((outcomes.purchases != STOP).sum() / len(rows)),
        confusion=tuple(map(tuple, confusion.tolist())),
        pr_auc=pr_auc,
    )


def rarer_class(rows: Rows) -> int:
    """Of two classes; the second when they tie."""
    return int(2 * np.count_nonzero(rows.labels) <= len(rows))


def _average_precision(positive: Bools, probabilities: Floats) -> float | None:
    if not positive.any():
        return None
    # scikit-learn takes over a second to import, and only two-class tables need it.
    from sklearn.metrics import average_precision_score

    return float(average_precision_score(positive, probabilities))


def _diagonal_shares(confusion: tuple[tuple[int, ...], ...], axis: int) -> list[float | None]:
    totals = np.sum(confusion, axis=axis).tolist()
    return [confusion[k][k] / total if total else None for k, total in enumerate(totals)]
