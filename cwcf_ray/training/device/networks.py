"""The torch pieces that both learners share."""

import copy
import itertools
import math
from typing import Any, TypeVar

import torch
from torch import Tensor, nn

from cwcf_ray.agents.predictors.perceptron import Layers
from cwcf_ray.training.device.precision import cast

Network = TypeVar("Network", bound=nn.Module)


class Perceptron(nn.Module):
    """The twin of `forward` in `agents/predictors/perceptron.py`."""

    def __init__(
        self,
        sizes: list[int],
        seed: int | None = None,
        device: torch.device | None = None,
        last_scale: float = 1.0,
        stack: tuple[int, ...] = (),
        precision: torch.dtype = torch.float32,
    ) -> None:
        """`precision` is that of its products. Weights and outputs are float32."""
        super().__init__()
        self._precision = precision
        random = None if seed is None else torch.Generator().manual_seed(seed)
        self._names = [(f"weights_{at}", f"bias_{at}") for at in range(len(sizes) - 1)]
        for depth, (inputs, outputs) in enumerate(itertools.pairwise(sizes)):
            # torch's usual start, drawn from the global generator only if there is no seed.
            bound = (last_scale if depth == len(sizes) - 2 else 1) / math.sqrt(inputs)
            weights = torch.empty(*stack, inputs, outputs).uniform_(-bound, bound, generator=random)
            bias = torch.empty(*stack, *(1 for _ in stack), outputs)
            bias.uniform_(-bound, bound, generator=random)
            for name, values in zip(self._names[depth], (weights, bias), strict=True):
                self.register_parameter(name, nn.Parameter(values.to(device)))

    def pairs(self) -> list[tuple[Tensor, Tensor]]:
        """Each layer's weights and bias."""
        return [(getattr(self, weights), getattr(self, bias)) for weights, bias in self._names]

    def forward(self, inputs: Tensor) -> Tensor:
        for depth, (weights, bias) in enumerate(self.pairs()):
            operands = bias, inputs.relu_() if depth else inputs, weights
            inputs = torch.addmm(*cast(self._precision, *operands))
        return inputs.float()

    def layers(self) -> Layers:
        return tuple(
            (weights.detach().cpu().numpy().copy(), bias.detach().cpu().numpy().copy())
            for weights, bias in self.pairs()
        )


class Ensemble(Perceptron):
    """Several networks of one shape, run as one batched product for each layer."""

    def __init__(
        self,
        sizes: list[int],
        seed: int,
        device: torch.device,
        members: int,
        precision: torch.dtype = torch.float32,
    ) -> None:
        super().__init__(sizes, seed, device, stack=(members,), precision=precision)

    def forward(self, inputs: Tensor, members: slice = slice(None)) -> Tensor:
        """Members x rows x inputs, or rows x inputs for all alike, to members x rows x outputs."""
        for depth, (weights, bias) in enumerate(self.pairs()):
            if members != slice(None):
                weights, bias = weights[members], bias[members]
            operands = bias, inputs.relu_() if depth else inputs, weights
            bias, inputs, weights = cast(self._precision, *operands)
            inputs = inputs.expand(len(weights), -1, -1).contiguous()
            inputs = torch.baddbmm(bias, inputs, weights)
        return inputs.float()

    def member(self, index: int) -> Layers:
        return tuple((weights[index], bias[index, 0]) for weights, bias in self.layers())


def frozen_copy(network: Network) -> Network:
    return copy.deepcopy(network).requires_grad_(False).eval()


class TargetUpdate:
    """The soft target update, φ := (1 - ρ) φ + ρ θ."""

    def __init__(self, target: nn.Module, online: nn.Module) -> None:
        self._target = [parameter.detach() for parameter in target.parameters()]
        self._online = [parameter.detach() for parameter in online.parameters()]
        # Such as batch normalisation's running means, which are averages already.
        self._buffers = list(target.buffers()), list(online.buffers())

    def __call__(self, rate: float | Tensor) -> None:
        rates: Any = [rate] * len(self._target) if isinstance(rate, Tensor) else rate
        torch._foreach_lerp_(self._target, self._online, rates)
        if self._buffers[0]:
            torch._foreach_copy_(*self._buffers)
