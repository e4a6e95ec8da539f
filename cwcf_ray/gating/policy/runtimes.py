"""A trained cheap network at its leanest: `Network.infer`, from whole observations.

It plays in onnxruntime. The other two forms are for timing it beside a teacher that can't.
"""

from collections.abc import Callable
from typing import TypeAlias

import numpy as np
from torch import nn

from cwcf_ray.core.arrays import Floats
from cwcf_ray.core.onnx_model import OnnxModel
from cwcf_ray.export.graph import Graph
from cwcf_ray.gating.policy import layouts
from cwcf_ray.gating.policy.network import Network
from cwcf_ray.gating.policy.onnx_network import add_network
from cwcf_ray.gating.policy.teacher import Observations, Runtime

# Gives the logits and f.
Inference: TypeAlias = Callable[[Observations], tuple[Floats, Floats]]


def in_runtime(network: Network, runtime: Runtime) -> Inference:
    if runtime == "torch":
        return lambda observations: network.infer(network.view(observations))
    return _InOnnx(network) if runtime == "onnxruntime" else _in_numpy(network)


class _InOnnx:
    def __init__(self, network: Network) -> None:
        self._network, layout = network, network.layout
        self._is_view = bool(layout.convolutions) and layouts.channels_first(layout.observation)
        graph = Graph("cheap network")
        inputs = graph.input("inputs", np.float32, *layout.input_shape)
        graph.output(
            "outputs", add_network(graph, network, inputs), np.float32, [layout.actions + 1]
        )
        self._model = OnnxModel(graph.dump({}))
        # From now on one row is copied into a float array, which is the quickest way to cast it.
        self._model(np.zeros((1, *layout.input_shape), np.float32))

    def __call__(self, observations: Observations) -> tuple[Floats, Floats]:
        network = self._network
        inputs = network.inputs(observations if self._is_view else network.view(observations))
        (outputs,) = self._model(inputs if len(inputs) == 1 else inputs.astype(np.float32))
        return outputs[:, :-1], outputs[:, -1]

    def __reduce__(self) -> tuple[type["_InOnnx"], tuple[Network]]:
        return _InOnnx, (self._network,)


def _in_numpy(network: Network) -> Inference:
    """Only for the `dense` layout, which is what a table's teacher gets."""
    centre, scale = network.centre.numpy(), network.scale.numpy()
    *shared, policy, number = (
        (layer.weight.detach().numpy().T.copy(), layer.bias.detach().numpy())
        for layer in network.modules()
        if isinstance(layer, nn.Linear)
    )

    def infer(observations: Observations) -> tuple[Floats, Floats]:
        hidden = (network.view(observations) - centre) * scale
        for weights, bias in shared:
            hidden = np.maximum(hidden @ weights + bias, 0)
        logits, f = (hidden @ weights + bias for weights, bias in (policy, number))
        return logits, f[:, 0]

    return infer
