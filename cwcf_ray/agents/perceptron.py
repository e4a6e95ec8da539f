"""The numpy pieces that the neural agents share."""

from collections.abc import Mapping
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from cwcf_ray.core.arrays import Floats
from cwcf_ray.problem.problem import ProblemSpec
from cwcf_ray.problem.states import States

# (weights as inputs x outputs, bias) for each layer, with ReLU between them.
Layers: TypeAlias = tuple[tuple[Floats, Floats], ...]


def forward(layers: Layers, inputs: Floats) -> Floats:
    for depth, (weights, bias) in enumerate(layers):
        if depth:
            np.maximum(inputs, 0, out=inputs)
        inputs = inputs @ weights
        inputs += bias
    return inputs


def softmax(logits: Floats) -> Floats:
    odds: Floats = np.exp(logits - logits.max(axis=1, keepdims=True))
    odds /= odds.sum(axis=1, keepdims=True)
    return odds


def budget_left(spec: ProblemSpec, states: States) -> Floats:
    """A column: what is left, as a share of the hard budget trained with. Zero without one."""
    if not spec.hard_budget or states.hard_budget is None:
        return np.zeros((len(states), 1), np.float32)
    share = (states.hard_budget - states.spent[:, None]) / spec.hard_budget
    return np.minimum(share, 1).astype(np.float32)


def name_layers(name: str, layers: Layers) -> dict[str, NDArray[Any]]:
    return {
        f"{name}.{depth}.{part}": array
        for depth, layer in enumerate(layers)
        for part, array in zip(("weights", "bias"), layer, strict=True)
    }


def find_layers(name: str, arrays: Mapping[str, NDArray[Any]]) -> Layers:
    depth = sum(key.startswith(f"{name}.") for key in arrays) // 2
    return tuple((arrays[f"{name}.{d}.weights"], arrays[f"{name}.{d}.bias"]) for d in range(depth))
