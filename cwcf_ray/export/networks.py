"""Dense networks, whose first layer reads its inputs in blocks."""

from collections.abc import Mapping, Sequence
from typing import TypeAlias

import numpy as np

from cwcf_ray.agents.inputs import VectorLayout
from cwcf_ray.agents.perceptron import Layers
from cwcf_ray.core.arrays import Floats
from cwcf_ray.export.tensor import Tensor, join

# A block of inputs, and the first layer's weights for it. None stands for a block of zeros.
Block: TypeAlias = tuple[Tensor | None, Floats]


def first_weights(layers: Layers, layout: VectorLayout) -> dict[str, Floats]:
    """By block. A linear step before the network is free if it is folded into these."""
    return {name: layers[0][0][..., at, :].astype(np.float64) for name, at in layout.at.items()}


def blocks_of(weights: Mapping[str, Floats], **inputs: Tensor | None) -> list[Block]:
    return [(inputs[name], own) for name, own in weights.items()]


def last_layer(layers: Layers, blocks: Sequence[Block]) -> tuple[Tensor, Floats, Floats]:
    """Its inputs, weights and bias, so that a linear step after the network can be folded in."""
    present = [(inputs, weights) for inputs, weights in blocks if inputs is not None]
    hidden = join([inputs for inputs, _ in present])
    weights, bias = np.concatenate([weights for _, weights in present], axis=-2), layers[0][1]
    for following in layers[1:]:
        hidden = dense(hidden, weights, bias).apply("Relu")
        weights, bias = following
    return hidden, weights, bias


def forward(layers: Layers, blocks: Sequence[Block]) -> Tensor:
    """As `perceptron.mean_forward`."""
    outputs = dense(*last_layer(layers, blocks))
    is_ensemble = layers[0][0].ndim == 3
    return outputs.apply("ReduceMean", axes=[0], keepdims=False) if is_ensemble else outputs


def dense(inputs: Tensor, weights: Floats, bias: Floats) -> Tensor:
    return inputs @ weights + bias if weights.ndim == 3 else inputs.apply("Gemm", weights, bias)
