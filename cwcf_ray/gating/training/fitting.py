"""Fit the cheap network to demonstrations."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np
import torch
from torch import Tensor

from cwcf_ray.core.errors import CwcfError
from cwcf_ray.core.memory import reuse_freed_memory
from cwcf_ray.gating.policy.distributions import legal_in, masked
from cwcf_ray.gating.policy.network import Network
from cwcf_ray.gating.training.demonstrations import DemonstrationPool
from cwcf_ray.training.device.soap import Soap
from cwcf_ray.training.torch_learner import by_update

# Of the teacher's logits, the cheap logits and f.
Loss: TypeAlias = Callable[[Tensor, Tensor, Tensor], Tensor]

_WARM_UP = 50
# States are few and alike, so without it the network learns its episodes by heart.
_WEIGHT_DECAY = 0.2


@dataclass(frozen=True)
class Fitter:
    states: DemonstrationPool
    temperature: float
    batch: int
    learning_rate: float
    regularisation: float
    random: np.random.Generator
    device: str = "cpu"

    def fit(self, network: Network, loss: Loss, updates: int) -> None:
        """SOAP with an L2 penalty, at a rate that warms up and then falls along a cosine.

        The network is on the device only meanwhile, as it plays and is saved from the CPU.
        """
        reuse_freed_memory()
        network.to(self.device)
        parameters = list(network.parameters())
        # Views, in which a convolution's filters are the rows of a matrix.
        weights: list[Any] = [_as_matrix(each.detach()) for each in parameters]
        optimiser = Soap(weights, _WEIGHT_DECAY, rotate=True)
        # The penalty drives unused weights into the denormal range, where a CPU crawls.
        torch.set_flush_denormal(True)
        try:
            for update in range(updates):
                decay = (1 + math.cos(math.pi * update / updates)) / 2
                rate = self.learning_rate * decay * min(1, (update + 1) / _WARM_UP)
                found = torch.autograd.grad(self._loss_on_a_batch(network, loss), parameters)
                gradients = [*map(_as_matrix, found)]
                torch._foreach_add_(gradients, weights, alpha=self.regularisation)
                (rates,) = next(by_update(optimiser.rates([rate], update)))
                optimiser.step(gradients, rates)
                optimiser.refresh(update + 1)
        finally:
            torch.set_flush_denormal(False)
            network.cpu()

    def _loss_on_a_batch(self, network: Network, loss: Loss) -> Tensor:
        batch = self.states.sample(self.batch, self.random)
        legal = legal_in(batch.outputs)
        targets = masked(np.where(legal, batch.outputs, 0) / self.temperature, legal)
        logits, f = network(torch.from_numpy(batch.views).to(self.device))
        if np.isnan(batch.outputs).any() or not (logits.sum() + f.sum()).isfinite():
            raise CwcfError(
                "Training the cheap network diverged. Lower the learning rate, and check that "
                "the observations and the teacher's outputs are finite."
            )
        return loss(torch.from_numpy(targets).to(self.device), logits, f)


def _as_matrix(tensor: Tensor) -> Tensor:
    return tensor.flatten(1) if tensor.ndim > 2 else tensor
