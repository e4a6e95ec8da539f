"""The cheap network, and the gate's rule, as ONNX models."""

from collections.abc import Iterable
from typing import Any

import numpy as np
import torch
from numpy.typing import DTypeLike, NDArray
from torch import nn

from cwcf_ray.core import formats
from cwcf_ray.core.onnx_graph import Graph
from cwcf_ray.gating.policy.distributions import ILLEGAL
from cwcf_ray.gating.policy.gate import JITTER, Gate
from cwcf_ray.gating.policy.layouts import Layout, channels_last
from cwcf_ray.gating.policy.network import Network

_BATCH = "episodes"


def network_model(network: Network, dtype: DTypeLike) -> bytes:
    """From what `Network.view` gives to one row for each: the logits, and then f."""
    graph = Graph("cheap network")
    views = graph.input("views", dtype, (_BATCH, *network.layout.input_shape))
    outputs = _network(graph, network, views)
    graph.output("outputs", outputs, np.float32, (_BATCH, network.layout.actions + 1))
    return graph.dump()


def gated_model(network: Network, gate: Gate, teacher: str) -> bytes:
    """The file that `cwcf export` writes. `teacher` is a fingerprint."""
    graph, layout, actions = Graph("gated policy"), network.layout, network.layout.actions
    observations = graph.input("observations", layout.dtype, (_BATCH, *layout.observation))
    outputs = _network(graph, network, _view(graph, layout, observations))
    legal = graph.input("legal", bool, ("masks", actions), default=np.ones((1, actions), bool))
    logits = graph.add("Where", legal, graph.slice(outputs, 1, 0, actions), ILLEGAL)
    f = graph.add("Gather", outputs, np.array(actions, np.int64), axis=1)
    urgencies = _urgencies(graph, gate, logits, f)
    graph.output("logits", logits, np.float32, (_BATCH, actions))
    graph.output("urgencies", urgencies, np.float32, (_BATCH,))
    surplus = graph.input("surplus", np.float32, ("counts",), default=np.zeros(1, np.float32))
    steered = graph.add("Sub", urgencies, graph.add("Mul", surplus, gate.steering))
    graph.output("call_teacher", graph.add("Greater", steered, gate.threshold), bool, (_BATCH,))
    facts = {"version": formats.GATE_EXPORT.version, "teacher": teacher, **gate.model_dump()}
    return graph.dump({name: str(value) for name, value in facts.items()})


def _urgencies(graph: Graph, gate: Gate, logits: str, f: str) -> str:
    """`Gate.urgencies`, as operators."""
    noise = graph.add("RandomUniformLike", f)
    match gate.method:
        case "random":
            return noise
        case "naive":
            urgencies = _entropy(graph, logits)
        case "epi1":
            urgencies = graph.add("Neg", f)
        case "epi2":
            room = graph.add("Sub", gate.entropy_limit, f)
            within = graph.add("Greater", room, 0.0)
            urgencies = graph.add("Where", within, _entropy(graph, logits), room)
        case "api":
            urgencies = f
    return graph.add("Add", urgencies, graph.add("Mul", noise, JITTER))


def _entropy(graph: Graph, logits: str) -> str:
    logarithms = graph.add("LogSoftmax", logits, axis=1)
    terms = graph.add("Mul", graph.add("Exp", logarithms), logarithms)
    return graph.add("Neg", graph.add("ReduceSum", terms, np.array([1], np.int64), keepdims=0))


def _network(graph: Graph, network: Network, views: str) -> str:
    """Each operator costs about a microsecond, so as few are used as can be."""
    layout, trunk = network.layout, list(network.trunk)
    hidden = graph.cast(views, np.float32)
    if isinstance(first := trunk[0], nn.Conv2d):
        weights, background = map(_array, network.folded())
        bias = _array(first.get_parameter("bias"))
        hidden = graph.add("Sub", hidden, background)
        hidden = graph.add("Conv", hidden, weights, bias, strides=first.stride)
        trunk = trunk[1:]
    else:
        hidden = graph.add("Sub", hidden, _array(network.centre))
        hidden = graph.add("Mul", hidden, _array(network.scale))
    hidden = _layers(graph, trunk, hidden)
    heads = (network.policy, network.number)
    if layout.heads:
        return graph.add("Concat", *(_layers(graph, head, hidden) for head in heads), axis=1)
    both = (torch.cat([getattr(head[0], part) for head in heads]) for part in ("weight", "bias"))
    return graph.add("Gemm", hidden, *map(_array, both), transB=1)


def _view(graph: Graph, layout: Layout, observations: str) -> str:
    """`Network.view`, as operators."""
    if not layout.convolutions:
        return graph.slice(graph.add("Flatten", observations), 1, 0, layout.reads)
    if len(layout.observation) == 2:
        return graph.add("Unsqueeze", observations, np.array([1], np.int64))
    if channels_last(layout.observation):
        last = graph.slice(observations, 3, -layout.reads, layout.observation[2])
        return graph.add("Transpose", last, perm=(0, 3, 1, 2))
    return graph.slice(observations, 1, -layout.reads, layout.observation[0])


def _layers(graph: Graph, layers: Iterable[nn.Module], hidden: str) -> str:
    for layer in layers:
        parameters = map(_array, layer.parameters())
        match layer:
            case nn.Conv2d():
                hidden = graph.add("Conv", hidden, *parameters, strides=layer.stride)
            case nn.Linear():
                hidden = graph.add("Gemm", hidden, *parameters, transB=1)
            case nn.ZeroPad2d():
                left, right, top, bottom = layer.padding
                pads = np.array([0, 0, top, left, 0, 0, bottom, right], np.int64)
                hidden = graph.add("Pad", hidden, pads)
            case nn.MaxPool2d():
                hidden = graph.add("MaxPool", hidden, kernel_shape=(2, 2), strides=(2, 2))
            case _:
                hidden = graph.add({nn.ReLU: "Relu", nn.Flatten: "Flatten"}[type(layer)], hidden)
    return hidden


def _array(tensor: torch.Tensor) -> NDArray[Any]:
    return tensor.detach().numpy()
