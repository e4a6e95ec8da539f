"""Learning targets, as pure functions of a batch."""

from typing import NamedTuple

import torch
from torch import Tensor, nn

# Far below any value, and finite so that multiplying by zero is safe.
_ILLEGAL = 1e9


class Batch(NamedTuple):
    """Transitions, as a network reads them."""

    states: Tensor
    # These three are columns. An action is an index into the network's outputs.
    actions: Tensor
    rewards: Tensor
    discounts: Tensor  # Zero where an episode ends.
    next_states: Tensor
    # 1 for each action that is legal in the next state, and otherwise 0.
    next_legal: Tensor
    # No value can be below this, the reward of the worst mistake.
    lowest: float


def double_q_loss(online: nn.Module, target: nn.Module, batch: Batch) -> Tensor:
    with torch.no_grad():
        following = online(batch.next_states), target(batch.next_states), batch.next_legal
        wanted = double_q_target(batch.rewards, batch.discounts, *following, batch.lowest)
    return nn.functional.mse_loss(online(batch.states).gather(1, batch.actions), wanted)


def best_legal(scores: Tensor, legal: Tensor) -> Tensor:
    """The index of the best legal score, as a column. `legal` holds 0 or 1."""
    return torch.add(scores, legal - 1, alpha=_ILLEGAL).max(dim=-1, keepdim=True).indices


def double_q_target(
    reward: Tensor,
    discount: Tensor,
    next_online: Tensor,
    next_target: Tensor,
    next_legal: Tensor,
    lowest: float = -1.0,
) -> Tensor:
    """The paper's equation 3, clipped as in Algorithm 1. `discount` is 0 where an episode ends.

    It, `reward` and the result are columns.
    """
    next_value = next_target.gather(1, best_legal(next_online, next_legal))
    return reward.addcmul(discount, next_value).clamp_(lowest, 0)


def purchase_target(
    reward: Tensor, price: Tensor, next_value: Tensor, next_price: Tensor, discount: float
) -> Tensor:
    """A purchase's own reward, plus the discounted value of the best one after it.

    Values are ranked by their price, so a cheap purchase earns only its share of a dear successor.
    Otherwise any cheap, useless feature would outrank that successor.
    """
    return reward.addcmul((price / next_price).clamp_(max=1), next_value, value=discount)


def going_on_target(
    improvement: Tensor,
    next_charge: Tensor,
    next_online: Tensor,
    next_target: Tensor,
    next_paid: Tensor | None = None,
) -> Tensor:
    """The value of going on over stopping, before paying for this step.

    `improvement` is the step's fall in loss. The online network says whether the next state is
    worth leaving, and the target network by how much. The first goes by the charge that is
    expected, and the second by what is then paid.
    """
    paid = next_charge if next_paid is None else next_paid
    return improvement + (next_target - paid).masked_fill_(next_online <= next_charge, 0)
