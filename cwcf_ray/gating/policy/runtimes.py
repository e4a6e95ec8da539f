"""A trained cheap network at its leanest: `Network.infer`, from whole observations.

It plays in onnxruntime. The other two forms are for timing it beside a teacher that can't.
"""

from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np
from torch import nn

from cwcf_ray.core.arrays import Floats
from cwcf_ray.core.onnx_model import OnnxModel
from cwcf_ray.gating.policy.graphs import network_model
from cwcf_ray.gating.policy.network import Network
from cwcf_ray.gating.policy.teacher import Observations, Runtime, as_tensor

# Gives the logits and f.
Inference: TypeAlias = Callable[[Observations], tuple[Floats, Floats]]


def in_runtime(network: Network, runtime: Runtime) -> Inference:
    if runtime == "onnxruntime":
        return _InOnnx(network)
    return _InTorch(network) if runtime == "torch" else _InNumpy(network)


class _InOnnx:
    def __init__(self, network: Network) -> None:
        self._network = network
        # One for each type of observation.
        self._models: dict[np.dtype[Any], OnnxModel] = {}

    def __call__(self, observations: Observations) -> tuple[Floats, Floats]:
        if (model := self._models.get(dtype := observations.dtype)) is None:
            model = self._models[dtype] = OnnxModel(network_model(self._network, dtype))
        (outputs,) = model(self._network.view(observations))
        return outputs[:, :-1], outputs[:, -1]


class _InTorch:
    def __init__(self, network: Network) -> None:
        self._network = network

    def __call__(self, observations: Observations) -> tuple[Floats, Floats]:
        return self._network.infer(self._network.view(as_tensor(observations)))


class _InNumpy:
    """Only for the `dense` layout, which is what a table's teacher gets."""

    def __init__(self, network: Network) -> None:
        self._centre, self._scale = network.centre.numpy(), network.scale.numpy()
        *self._shared, self._policy, self._number = (
            (layer.weight.detach().numpy().T.copy(), layer.bias.detach().numpy())
            for layer in network.modules()
            if isinstance(layer, nn.Linear)
        )

    def __call__(self, observations: Observations) -> tuple[Floats, Floats]:
        views = observations.reshape(len(observations), -1)[:, : len(self._centre)]
        hidden = (views - self._centre) * self._scale
        for weights, bias in self._shared:
            hidden = np.maximum(hidden @ weights + bias, 0)
        logits, f = (hidden @ weights + bias for weights, bias in (self._policy, self._number))
        return logits, f[:, 0]
