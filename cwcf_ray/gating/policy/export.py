"""The model that `cwcf export` writes: the cheap network and the gate's rule."""

from typing import Any

import numpy as np
import onnx

from cwcf_ray.core import formats
from cwcf_ray.export.graph import Graph
from cwcf_ray.export.tensor import Tensor
from cwcf_ray.gating.policy.distributions import ILLEGAL, certain, entropy
from cwcf_ray.gating.policy.gate import Gate
from cwcf_ray.gating.policy.network import Network
from cwcf_ray.gating.policy.onnx_network import add_network, add_view


def gated_model(network: Network, gate: Gate, teacher: str) -> bytes:
    """`teacher` is a fingerprint."""
    graph, layout = Graph("gated policy"), network.layout
    views = add_view(graph, layout, graph.input("observations", layout.dtype, *layout.observation))
    example = np.zeros((1, layout.actions + 1), np.float32)
    both: Any = Tensor(graph, add_network(graph, network, views), example)
    scores, f = both[:, :-1], both[:, -1]
    last = graph.input("last_action", np.int64) if gate.repeat else None
    legal, barred = graph.input("legal", bool, layout.actions), np.array(ILLEGAL, np.float32)
    logits = Tensor(graph, graph.add("Where", legal, scores.name, barred), scores.example)
    if last:
        repeating = Tensor(
            graph, graph.add("Gather", certain(layout.actions), last), scores.example
        )
        f = gate.over_repeating(logits, f, repeating)
        logits = Tensor(graph, graph.add("Where", legal, repeating.name, barred), scores.example)
    noise = f.apply("RandomUniformLike", f.example)
    urgencies = gate.urgencies(logits, f, noise, entropy).astype(np.float32).flat_name()
    steering, threshold = (np.array(x, np.float32) for x in (gate.steering, gate.threshold))
    held_back = graph.add("Mul", graph.input("surplus", np.float32), steering)
    calls = graph.add("Greater", graph.add("Sub", urgencies, held_back), threshold)
    graph.output("logits", logits.name, np.float32, [layout.actions])
    graph.output("urgencies", urgencies, np.float32, [])
    graph.output("call_teacher", calls, bool, [])
    facts = {"version": formats.GATE_EXPORT.version, "teacher": teacher, **gate.model_dump()}
    model = onnx.load_from_string(graph.dump({name: str(value) for name, value in facts.items()}))
    # An input that has an initializer may be left out. Its one row serves a batch of any size.
    defaults = {"masks": np.ones((1, layout.actions), bool), "counts": np.zeros(1, np.float32)}
    for optional, (axis, default) in zip(model.graph.input[-2:], defaults.items(), strict=True):
        optional.type.tensor_type.shape.dim[0].dim_param = axis
        model.graph.initializer.append(onnx.numpy_helper.from_array(default, optional.name))
    return bytes(model.SerializeToString())
