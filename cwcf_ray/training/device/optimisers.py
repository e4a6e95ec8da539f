"""Optimisers whose step is a few operators on one flat vector.

torch's own can't be compiled whole, and take their rate from the host unless they are on a GPU.
"""

import math
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

from cwcf_ray.training.device.mirror import sent


class Rates(NamedTuple):
    """All that changes from step to step. A captured step can't read it from the host."""

    step_size: Tensor
    # What weight decay leaves of each parameter.
    kept_share: Tensor


class Adam:
    """With decoupled weight decay."""

    def __init__(
        self,
        parameters: Iterable[nn.Parameter],
        betas: tuple[float, float] = (0.9, 0.999),
        weight_decay: float = 0.0,
        epsilon: float = 1e-8,
    ) -> None:
        self.parameters: list[Tensor] = list(parameters)
        self._betas, self._weight_decay = betas, weight_decay
        self._sizes = [parameter.numel() for parameter in self.parameters]
        self._mean = self.parameters[0].new_zeros(sum(self._sizes))
        self._square = torch.zeros_like(self._mean)
        self._least_square = self._mean.new_tensor(epsilon**2)

    def rates(self, learning_rates: Sequence[float], steps_made: int) -> Rates:
        """For the next so many steps."""
        rows = [
            (rate * self._correction(step), 1.0 - rate * self._weight_decay)
            for step, rate in enumerate(learning_rates, steps_made + 1)
        ]
        return Rates(*sent(rows, self._mean.device).T)

    @torch.no_grad()
    def step(self, gradients: Sequence[Tensor], rates: Rates, max_norm: float = math.inf) -> None:
        gradient = torch.cat([part.flatten() for part in self._rotated(gradients)])
        if max_norm < math.inf:
            gradient /= (gradient.norm() / max_norm).clamp_(min=1)
        self._square.lerp_(self._least_square.addcmul(gradient, gradient), 1 - self._betas[1])
        mean = self._mean.lerp_(gradient, 1 - self._betas[0]) if self._betas[0] else gradient
        move = (mean / self._square.sqrt()).mul_(rates.step_size)
        if self._weight_decay:
            torch._foreach_mul_(self.parameters, rates.kept_share)
        torch._foreach_sub_(self.parameters, self._rotated_back(self._parts(move)))

    def state_dict(self) -> dict[str, Any]:
        return {"mean": self._parts(self._mean), "square": self._parts(self._square)}

    def load_state_dict(self, saved: dict[str, Any]) -> None:
        for name, parts in self.state_dict().items():
            for part, stored in zip(parts, saved[name], strict=True):
                part.copy_(stored)

    def _correction(self, step: int) -> float:
        """Both moments start at zero, and so are too small at first."""
        return math.sqrt(1 - self._betas[1] ** step) / (1 - self._betas[0] ** step)

    def _parts(self, flat: Tensor) -> list[Tensor]:
        parts = zip(flat.split(self._sizes), self.parameters, strict=True)
        return [part.view_as(parameter) for part, parameter in parts]

    def _rotated(self, gradients: Sequence[Tensor]) -> list[Tensor]:
        """The gradients in the coordinates that the moments are kept in."""
        return list(gradients)

    def _rotated_back(self, moves: list[Tensor]) -> list[Tensor]:
        return moves


class RMSprop(Adam):
    """Adam without momentum or correction."""

    def __init__(
        self, parameters: Iterable[nn.Parameter], decay: float, weight_decay: float = 0.0
    ) -> None:
        super().__init__(parameters, (0, decay), weight_decay)

    def _correction(self, step: int) -> float:
        return 1
