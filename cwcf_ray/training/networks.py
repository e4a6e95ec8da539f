"""The torch pieces that both learners share."""

import copy
import itertools
import math
from typing import Self

import torch
from torch import Tensor, nn

from cwcf_ray.agents.perceptron import Layers
from cwcf_ray.core.errors import CwcfError
from cwcf_ray.training.parts import Metrics


class Perceptron(nn.Module):
    """The twin of `agents.perceptron.forward`."""

    def __init__(
        self,
        sizes: list[int],
        seed: int,
        device: torch.device,
        last_scale: float = 1.0,
        stack: tuple[int, ...] = (),
    ) -> None:
        super().__init__()
        random = torch.Generator().manual_seed(seed)
        self.weights: list[nn.Parameter] = []
        self.biases: list[nn.Parameter] = []
        for depth, (inputs, outputs) in enumerate(itertools.pairwise(sizes)):
            # torch's usual start, drawn from our own generator to leave the global one alone.
            bound = (last_scale if depth == len(sizes) - 2 else 1) / math.sqrt(inputs)
            weights = torch.empty(*stack, inputs, outputs).uniform_(-bound, bound, generator=random)
            bias = torch.empty(*stack, *(1 for _ in stack), outputs)
            bias.uniform_(-bound, bound, generator=random)
            self.weights.append(nn.Parameter(weights.to(device)))
            self.biases.append(nn.Parameter(bias.to(device)))
            self.register_parameter(f"weights_{depth}", self.weights[-1])
            self.register_parameter(f"bias_{depth}", self.biases[-1])

    def forward(self, inputs: Tensor) -> Tensor:
        for depth, (weights, bias) in enumerate(zip(self.weights, self.biases, strict=True)):
            inputs = torch.addmm(bias, inputs.relu_() if depth else inputs, weights)
        return inputs

    def frozen_copy(self) -> Self:
        return copy.deepcopy(self).requires_grad_(False)

    @torch.no_grad()
    def follow(self, online: "Perceptron", rate: float) -> None:
        """The soft target update, φ := (1 - ρ) φ + ρ θ."""
        torch._foreach_lerp_([*self.weights, *self.biases], [*online.weights, *online.biases], rate)

    def layers(self) -> Layers:
        return tuple(
            (weights.detach().cpu().numpy().copy(), bias.detach().cpu().numpy().copy())
            for weights, bias in zip(self.weights, self.biases, strict=True)
        )


class Ensemble(Perceptron):
    """Several networks of one shape, run as one batched product for each layer."""

    def __init__(self, sizes: list[int], seed: int, device: torch.device, members: int) -> None:
        super().__init__(sizes, seed, device, stack=(members,))

    def forward(self, inputs: Tensor, members: slice = slice(None)) -> Tensor:
        """Members x rows x inputs, to members x rows x outputs."""
        weights: Tensor
        bias: Tensor
        for depth, (weights, bias) in enumerate(zip(self.weights, self.biases, strict=True)):
            if members != slice(None):
                weights, bias = weights[members], bias[members]
            inputs = torch.baddbmm(bias, inputs.relu_() if depth else inputs, weights)
        return inputs

    def member(self, index: int) -> Layers:
        return tuple((weights[index], bias[index, 0]) for weights, bias in self.layers())


def read_losses(losses: dict[str, Tensor], update: int) -> Metrics:
    """Bring a round's losses to the host, which is the only wait on the device."""
    metrics = {f"loss/{name}": float(loss) for name, loss in losses.items()}
    if not all(math.isfinite(loss) for loss in metrics.values()):
        raise CwcfError(f"Training diverged by update {update}. Try a lower learning rate.")
    return metrics
