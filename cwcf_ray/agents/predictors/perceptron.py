"""A dense network in numpy, and its weights as named arrays."""

from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from cwcf_ray.core.arrays import Arrays, Floats

# (weights as inputs x outputs, bias) for each layer, with ReLU between them.
# An ensemble has members x inputs x outputs, and members x 1 x outputs.
Layers: TypeAlias = tuple[tuple[Floats, Floats], ...]


# numpy converts a Python number anew on every call, which shows on a single row.
_ZERO = np.zeros((), np.float32)


def forward(layers: Layers, inputs: Floats) -> Floats:
    for depth, (weights, bias) in enumerate(layers):
        if depth:
            inputs = np.maximum(inputs, _ZERO, out=inputs)
        inputs = inputs.dot(weights)
        inputs += bias
    return inputs


def mean_forward(layers: Layers, inputs: Floats) -> Floats:
    """The mean of an ensemble's outputs, or a single network's."""
    if layers[0][0].ndim == 2:
        return forward(layers, inputs)
    hidden = inputs if inputs.ndim == 2 else inputs[None]
    for depth, (weights, bias) in enumerate(layers):
        if depth:
            hidden = np.maximum(hidden, _ZERO, out=hidden)
        hidden = hidden @ weights
        hidden += bias
    mean: Floats = hidden.sum(axis=0) / len(hidden)
    return mean if inputs.ndim == 2 else mean[0]


def name_layers(name: str, layers: Layers) -> dict[str, NDArray[Any]]:
    return {
        f"{name}.{depth}.{part}": array
        for depth, layer in enumerate(layers)
        for part, array in zip(("weights", "bias"), layer, strict=True)
    }


def find_layers(name: str, arrays: Arrays) -> Layers:
    depth = sum(key.startswith(f"{name}.") for key in arrays) // 2
    return tuple((arrays[f"{name}.{d}.weights"], arrays[f"{name}.{d}.bias"]) for d in range(depth))
