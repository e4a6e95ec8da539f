"""The torch twins of the targets: how a belief is trained, and what a change in one is worth."""

from abc import ABC, abstractmethod
from typing import NamedTuple

import torch
from torch import Tensor

from cwcf_ray.problem.regression import LOG_VARIANCE_RANGE, Regression
from cwcf_ray.training.device_table import DeviceTable
from cwcf_ray.training.fast.plan import FastPlan

_LEAST_DOUBT = 0.02
# What learning the variance counts for, beside learning the mean.
_VARIANCE_WEIGHT = 0.25


class Judged(NamedTuple):
    """The twin of `Assessment`, for updates x states x windows, and each step's rewards."""

    belief: Tensor
    risk: Tensor
    entropy: Tensor
    price_weight: Tensor
    # About the most information that any purchase could bring.
    doubt: Tensor
    # These are for the steps between the states. Purchases are ranked by the first.
    information: Tensor
    improvement: Tensor


class Beliefs(ABC):
    def __init__(self, plan: FastPlan, table: DeviceTable, taught: Tensor) -> None:
        """`taught` is `Pool.targets`."""
        self._plan, self._table, self._taught = plan, table, taught

    @abstractmethod
    def wanted(self, rows: Tensor, weights: Tensor) -> Tensor:
        """What `loss` needs, for updates x rows whose `weights` are updates x members x rows."""

    @abstractmethod
    def loss(self, outputs: Tensor, wanted: Tensor) -> Tensor:
        """Of one update's members x rows x outputs."""

    @abstractmethod
    def fit(self, outputs: Tensor, rows: Tensor) -> Tensor:
        """How well each belief fits its row's label, in the unit of information."""

    @abstractmethod
    def judge(self, outputs: Tensor, rows: Tensor) -> Judged:
        """`rows` are those of the steps, so there is one fewer than of the states."""


class ClassBeliefs(Beliefs):
    """Trained by cross-entropy. Information is the rise in the true class's log-probability."""

    def __init__(self, plan: FastPlan, table: DeviceTable, taught: Tensor) -> None:
        super().__init__(plan, table, taught)
        self._inverse_weights = table.floats(table.spec.classification.inverse_weights)[:, None]
        self._loss = table.floats(table.spec.classification.balanced_loss)

    def wanted(self, rows: Tensor, weights: Tensor) -> Tensor:
        """What each log-probability adds to the loss."""
        return -weights[:, :, None] * self._taught[rows].mT[:, None]

    def loss(self, outputs: Tensor, wanted: Tensor) -> Tensor:
        return (wanted * outputs.mT.log_softmax(dim=1)).sum()

    def fit(self, outputs: Tensor, rows: Tensor) -> Tensor:
        return outputs.log_softmax(dim=-1).gather(-1, self._table.labels[rows, None])

    def judge(self, outputs: Tensor, rows: Tensor) -> Judged:
        log_belief = outputs.log_softmax(dim=-1)
        belief = log_belief.exp()
        risks, entropy = belief @ self._loss, -(belief * log_belief).sum(dim=-1, keepdim=True)
        return Judged(
            belief=belief,
            risk=risks.amin(dim=-1, keepdim=True),
            entropy=entropy,
            price_weight=belief @ self._inverse_weights,
            doubt=entropy + _LEAST_DOUBT,
            information=self._information(belief, log_belief, rows),
            improvement=self._improvement(risks, rows),
        )

    def _information(self, belief: Tensor, log_belief: Tensor, rows: Tensor) -> Tensor:
        """By the belief or the label."""
        rises = log_belief.diff(dim=1)
        if self._plan.all_targets:
            # Of hundreds of features, some sway the belief for no good reason. Labels tell which.
            return rises.gather(-1, self._table.labels[rows, None])
        truth = belief[:, 1:]
        if self._plan.label_rewards:
            truth = truth.lerp(self._taught[rows], self._plan.label_rewards)
        return (truth * rises).sum(dim=-1, keepdim=True)

    def _improvement(self, risks: Tensor, rows: Tensor) -> Tensor:
        """Each step's fall in loss. It is exactly zero unless the step changes the prediction."""
        losses, prediction = risks[:, 1:], risks.min(dim=-1, keepdim=True).indices
        if self._plan.label_rewards:
            losses = losses.lerp(self._taught[rows] @ self._loss, self._plan.label_rewards)
        fall = losses.gather(-1, prediction[:, :-1]) - losses.gather(-1, prediction[:, 1:])
        return fall * self._table.weights[rows, None]


class NumberBeliefs(Beliefs):
    """The mean is trained by squared error, and information is the fall in that.

    The variance is trained by the normal likelihood of the label, and doesn't move the mean.
    """

    def wanted(self, rows: Tensor, weights: Tensor) -> Tensor:
        taught = self._taught[rows][:, None].expand(*weights.shape, -1)
        return torch.cat([weights[..., None], taught], dim=-1)

    def loss(self, outputs: Tensor, wanted: Tensor) -> Tensor:
        (mean, log_variance), (weights, steadied, label) = outputs.unbind(-1), wanted.unbind(-1)
        variance = log_variance.clamp(*LOG_VARIANCE_RANGE).exp()
        # Otherwise the large errors of nearly empty states would drown all the others.
        emphasis = (variance.detach() + _LEAST_DOUBT).rsqrt()
        surprise = variance.log() + (label - mean.detach()).square() / variance
        losses = emphasis * (mean - steadied).square() + _VARIANCE_WEIGHT * surprise
        return (weights * losses).sum()

    def fit(self, outputs: Tensor, rows: Tensor) -> Tensor:
        return -(outputs[..., :1] - self._taught[rows][..., :1]).square()

    def judge(self, outputs: Tensor, rows: Tensor) -> Judged:
        mean, log_variance = outputs[..., :1], outputs[..., 1:].clamp(*LOG_VARIANCE_RANGE)
        variance = log_variance.exp()
        share = 1 if self._plan.all_targets else self._plan.label_rewards
        truth = mean[:, 1:].lerp(self._taught[rows][..., :1], share)
        fall = (truth - mean[:, :-1]).square() - (truth - mean[:, 1:]).square()
        return Judged(
            belief=torch.cat([mean, variance], dim=-1),
            risk=variance,
            entropy=log_variance / 2,
            price_weight=torch.ones_like(variance),
            doubt=variance + _LEAST_DOUBT,
            information=fall,
            improvement=fall * self._table.weights[rows, None],
        )


def beliefs_for(plan: FastPlan, table: DeviceTable, taught: Tensor) -> Beliefs:
    kind = NumberBeliefs if isinstance(table.spec.target, Regression) else ClassBeliefs
    return kind(plan, table, taught)
