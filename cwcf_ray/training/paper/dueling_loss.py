"""What dueling heads learn from a batch."""

import math

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import binary_cross_entropy_with_logits, cross_entropy

from cwcf_ray.agents.kinds.dueling import head_logits
from cwcf_ray.core.arrays import Floats
from cwcf_ray.training.device.double_dqn import best_legal, going_on_target, purchase_target
from cwcf_ray.training.device.table import DeviceTable
from cwcf_ray.training.paper.dueling_batches import DuelingBatch
from cwcf_ray.training.paper.plan import PaperPlan

# Labels are far noisier than gains, and would drown them in the layers that both share.
_ANSWER_WEIGHT = 0.25


def answer_temperature(loss: Floats, softness: float) -> float:
    """At which an even choice of answers earns a bonus of `softness` times a usual mistake."""
    # The harmonic mean, as the choice between two answers turns on the cheaper mistake.
    usual = 1 / np.mean(1 / loss[loss > 0])
    return float(softness * usual / math.log(len(loss)))


def soft_gain(before: Tensor, after: Tensor, temperature: float) -> Tensor:
    """What a step gains, as a column, from the answers' values before and after it.

    It is the rise in their soft maximum, less the part of it whose mean over rows is zero: the
    change in the value of the answers that would have been given anyway. That part is nearly all
    of the noise. What is left is a KL divergence between the two soft choices of an answer.
    """
    old, new = (before / temperature).log_softmax(dim=1), (after / temperature).log_softmax(dim=1)
    return temperature * (old.exp() * (old - new)).sum(dim=1, keepdim=True)


class DuelingLoss:
    def __init__(self, rows: DeviceTable, plan: PaperPlan, lam: float) -> None:
        self._spec, self._plan, self._lam = rows.spec, plan, lam
        self._loss = rows.floats(rows.spec.task.loss)
        self._temperature = answer_temperature(rows.spec.task.loss, plan.softness)

    def __call__(
        self, online: nn.Module, target: nn.Module, batch: DuelingBatch, stop_lambda: Tensor
    ) -> Tensor:
        """Cross-entropy throughout: unlike the squared error, it learns small values closely."""
        classes, going_on, purchases = head_logits(online(batch.inputs[0]), self._spec)
        features = purchases.shape[1]
        bought = batch.actions.clamp(max=features - 1)
        with torch.no_grad():
            wanted = self._targets(online, target, batch, classes, bought, stop_lambda)
            # Going on is worth what the policy's own purchase gains, not an explorer's.
            best = best_legal(purchases.sigmoid() / batch.prices[0], batch.legal[0])
            counts = torch.cat([batch.actions == best, batch.actions < features], dim=1)
        found = torch.cat([going_on, purchases.gather(1, bought)], dim=1)
        buying = binary_cross_entropy_with_logits(found, wanted, reduction="none") * counts
        answering = cross_entropy(classes, batch.labels, reduction="none") * batch.weights
        return buying.sum(dim=1).mean() + _ANSWER_WEIGHT * answering.mean()

    def _targets(
        self,
        online: nn.Module,
        target: nn.Module,
        batch: DuelingBatch,
        classes: Tensor,
        bought: Tensor,
        stop_lambda: Tensor,
    ) -> Tensor:
        """Of going on, and of the purchase. The online network chooses, and the target values."""
        plan, prices, legal = self._plan, batch.prices[1], batch.legal[1]
        next_classes, goes_on, ranks = head_logits(online(batch.inputs[1]), self._spec)
        _, going_on, purchases = head_logits(target(batch.inputs[1]), self._spec)
        before, after = (-logits.softmax(dim=1) @ self._loss for logits in (classes, next_classes))
        gain = soft_gain(before, after, self._temperature) * batch.weights[:, None]
        best = best_legal(ranks.sigmoid() / prices, legal)
        # Infinite if nothing is left to buy.
        price = prices.gather(1, best) / legal.gather(1, best)
        paid = stop_lambda.clamp(max=self._lam) * batch.next_paid.gather(1, best)
        total = going_on_target(
            gain, stop_lambda * price, goes_on.sigmoid(), plan.discount * going_on.sigmoid(), paid
        )
        own_price, later = batch.prices[0].gather(1, bought), purchases.gather(1, best).sigmoid()
        # The discount puts the better feature first. What this step unlocked couldn't go first.
        discount = 1 - (1 - plan.ranking_discount) * batch.legal[0].gather(1, best)
        ranking = purchase_target(gain, own_price, discount * later, price, discount=1)
        return torch.cat([total, ranking], dim=1)
