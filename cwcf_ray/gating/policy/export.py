"""The model that `cwcf export` writes: the cheap network and the gate's rule."""

import numpy as np
import onnx
import torch
from torch import Tensor

from cwcf_ray.core import formats
from cwcf_ray.core.onnx_tracing import trace
from cwcf_ray.gating.policy.distributions import ILLEGAL, torch_entropy
from cwcf_ray.gating.policy.gate import Gate
from cwcf_ray.gating.policy.network import Network


def gated_model(network: Network, gate: Gate, teacher: str) -> bytes:
    """`teacher` is a fingerprint."""

    def step(observations: Tensor, legal: Tensor, surplus: Tensor) -> tuple[Tensor, ...]:
        both = network.joined(network.view(observations))
        logits, f = torch.where(legal, both[:, :-1], ILLEGAL), both[:, -1]
        urgencies = gate.urgencies(logits, f, torch.rand_like(f), torch_entropy)
        return logits, urgencies, urgencies - gate.steering * surplus > gate.threshold

    layout = network.layout
    optional = {"legal": np.ones((1, layout.actions), bool), "surplus": np.zeros(1, np.float32)}
    inputs = {"observations": np.zeros((2, *layout.observation), layout.dtype), **optional}
    outputs = ["logits", "urgencies", "call_teacher"]
    # A default's one row serves a batch of any size.
    axes = {"legal": "masks", "surplus": "counts"}
    model = onnx.load_from_string(trace(step, network, inputs, outputs, axes))
    model.graph.name, model.producer_name, model.producer_version = "gated policy", "cwcf-ray", ""
    # An input that has an initializer may be left out.
    for name, default in optional.items():
        model.graph.initializer.append(onnx.numpy_helper.from_array(default, name))
    facts = {"version": formats.GATE_EXPORT.version, "teacher": teacher, **gate.model_dump()}
    onnx.helper.set_model_props(model, {name: str(value) for name, value in facts.items()})
    return bytes(model.SerializeToString())
