"""Learning targets, as pure functions of a batch."""

import torch
from torch import Tensor

# Far below any value, and finite so that multiplying by zero is safe.
_ILLEGAL = 1e9


def best_legal(scores: Tensor, legal: Tensor) -> Tensor:
    """The index of the best legal score, as a column. `legal` holds 0 or 1."""
    return torch.add(scores, legal - 1, alpha=_ILLEGAL).max(dim=1, keepdim=True).indices


def double_q_target(
    reward: Tensor,
    discount: Tensor,
    next_online: Tensor,
    next_target: Tensor,
    next_legal: Tensor,
    lowest: float = -1.0,
) -> Tensor:
    """The paper's equation 3, clipped as in Algorithm 1. `discount` is 0 where an episode ends."""
    next_value = next_target.gather(1, best_legal(next_online, next_legal)).squeeze(1)
    return (reward + discount * next_value).clamp(lowest, 0)
