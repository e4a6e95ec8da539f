"""A dense network in numpy, and its weights as named arrays."""

from collections.abc import Sequence
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from cwcf_ray.core.arrays import Arrays, Floats

# (weights as inputs x outputs, bias) for each layer, with ReLU between them.
# An ensemble has members x inputs x outputs, and members x 1 x outputs.
Layers: TypeAlias = tuple[tuple[Floats, Floats], ...]


# numpy converts a Python number anew on every call, which shows on a single row.
_ZERO = np.zeros((), np.float32)
# From so many rows on, the arithmetic outweighs numpy's cost for each call. An export has one.
_MANY_ROWS = 128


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


def forward_blocks(layers: Layers, blocks: Sequence[NDArray[Any]]) -> Floats:
    """`mean_forward` of these blocks of inputs, side by side. It spares many rows some work."""
    if len(blocks[0]) < _MANY_ROWS:
        return mean_forward(layers, np.concatenate(blocks, axis=1, dtype=np.float32))
    # Most features are known to no row, and their inputs are zero in all.
    used = [block.any(axis=0) for block in blocks]
    inputs = [block[:, own] for block, own in zip(blocks, used, strict=True)]
    (weights, bias), *later = layers
    weights = weights[..., np.concatenate(used), :]
    hidden: Floats = np.concatenate(inputs, axis=1, dtype=np.float32) @ weights
    for weights, own_bias in later:
        # max(x + b, 0) is max(x, -b) + b, and that b can wait to join the next layer's.
        hidden = np.maximum(hidden, -bias, out=hidden) @ weights
        bias = bias @ weights + own_bias
    hidden += bias
    return hidden if hidden.ndim == 2 else hidden.mean(axis=0)


def name_layers(name: str, layers: Layers) -> dict[str, NDArray[Any]]:
    return {
        f"{name}.{depth}.{part}": array
        for depth, layer in enumerate(layers)
        for part, array in zip(("weights", "bias"), layer, strict=True)
    }


def find_layers(name: str, arrays: Arrays) -> Layers:
    depth = sum(key.startswith(f"{name}.") for key in arrays) // 2
    return tuple((arrays[f"{name}.{d}.weights"], arrays[f"{name}.{d}.bias"]) for d in range(depth))
