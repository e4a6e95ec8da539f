"""The cheap network as ONNX operators. torch's exporter would take seconds for each."""

import numpy as np
import torch
from torch import nn

from cwcf_ray.core.arrays import Floats
from cwcf_ray.export.graph import Graph
from cwcf_ray.gating.policy.layouts import Layout, channels_last
from cwcf_ray.gating.policy.network import Network


def add_view(graph: Graph, layout: Layout, observations: str) -> str:
    """As `Network.view` and then `Network.inputs`."""
    if not layout.convolutions:
        flat = graph.add("Flatten", observations)
        return graph.add("Gather", flat, np.arange(layout.reads), axis=1)
    if len(layout.observation) == 2:
        observations = graph.add("Unsqueeze", observations, np.array([1]))
    elif channels_last(layout.observation):
        observations = graph.add("Transpose", observations, perm=[0, 3, 1, 2])
    starts, ends = np.array([-layout.reads, 0, 0]), np.full(3, max(layout.observation))
    steps = np.array([1, *layout.pixel_steps])
    return graph.add("Slice", observations, starts, ends, np.array([1, 2, 3]), steps)


@torch.no_grad()
def add_network(graph: Graph, network: Network, inputs: str) -> str:
    """The logits and then the number, in as few operators as can be: each costs about 1 µs."""
    hidden, (first, *rest) = graph.cast(inputs, np.float32), network.trunk
    if isinstance(first, nn.Conv2d):
        weights, background = map(_array, network.folded())
        hidden = graph.add("Sub", hidden, background)
        hidden = graph.add("Conv", hidden, weights, _array(first.bias), strides=first.stride)
    else:
        hidden = graph.add("Sub", hidden, _array(network.centre))
        hidden = _add_layers(graph, [first], graph.add("Mul", hidden, _array(network.scale)))
    hidden, heads = _add_layers(graph, rest, hidden), (network.policy, network.number)
    if network.layout.heads:
        return graph.add("Concat", *(_add_layers(graph, [*h], hidden) for h in heads), axis=1)
    joined = map(torch.cat, zip(*(head.parameters() for head in heads), strict=True))
    return graph.add("Gemm", hidden, *map(_array, joined), transB=1)


def _add_layers(graph: Graph, layers: list[nn.Module], hidden: str) -> str:
    for layer in layers:
        parameters = map(_array, layer.parameters())
        match layer:
            case nn.Linear():
                hidden = graph.add("Gemm", hidden, *parameters, transB=1)
            case nn.Conv2d():
                hidden = graph.add("Conv", hidden, *parameters, strides=layer.stride)
            case nn.ZeroPad2d(padding=(left, right, top, bottom)):
                hidden = graph.add("Pad", hidden, np.array([0, 0, top, left, 0, 0, bottom, right]))
            case nn.MaxPool2d():
                hidden = graph.add("MaxPool", hidden, kernel_shape=[2, 2], strides=[2, 2])
            case _:
                hidden = graph.add({nn.ReLU: "Relu", nn.Flatten: "Flatten"}[type(layer)], hidden)
    return hidden


def _array(tensor: torch.Tensor | None) -> Floats:
    assert tensor is not None
    return tensor.detach().numpy()
