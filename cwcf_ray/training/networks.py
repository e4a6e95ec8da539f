"""The torch pieces that both learners share."""

import copy
import itertools
import math
from typing import Any, TypeVar

import torch
from torch import Tensor, nn

from cwcf_ray.agents.perceptron import Layers

Network = TypeVar("Network", bound=nn.Module)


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


def frozen_copy(network: Network) -> Network:
    return copy.deepcopy(network).requires_grad_(False)


class TargetUpdate:
    """The soft target update, φ := (1 - ρ) φ + ρ θ."""

    def __init__(self, target: nn.Module, online: nn.Module) -> None:
        self._target = [parameter.detach() for parameter in target.parameters()]
        self._online = [parameter.detach() for parameter in online.parameters()]

    def __call__(self, rate: float | Tensor) -> None:
        rates: Any = [rate] * len(self._target) if isinstance(rate, Tensor) else rate
        torch._foreach_lerp_(self._target, self._online, rates)
