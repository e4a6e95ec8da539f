"""A torch teacher, traced into onnxruntime."""

import io
import warnings
from typing import Any

import numpy as np
import torch

from cwcf_ray.core.arrays import Floats
from cwcf_ray.core.errors import CwcfError, described
from cwcf_ray.core.onnx_graph import OPSET
from cwcf_ray.core.onnx_model import OnnxModel
from cwcf_ray.gating.policy.teacher import Observations, Teacher, TorchTeacher, as_tensor

_INPUTS, _OUTPUTS = ("observations", "memory"), ("outputs", "remembered")
# Of the largest output.
_TOLERANCE = 1e-3


class OnnxTeacher(Teacher):
    """Its first call traces `original`, and raises `CwcfError` if the trace answers otherwise."""

    runtime = "onnxruntime"

    def __init__(self, original: TorchTeacher) -> None:
        self._original = original
        self.gives_q_values, self.greedy = original.gives_q_values, original.greedy
        self.first_memory, self.environment = original.first_memory, original.environment
        # One for each type of observation.
        self._models: dict[np.dtype[Any], OnnxModel] = {}

    def evaluate(self, observations: Observations, memory: Floats) -> tuple[Floats, Floats]:
        if (model := self._models.get(observations.dtype)) is None:
            model = self._models[observations.dtype] = _checked_trace(self._original, observations)
        return _run(model, observations, memory)

    def on(self, device: str) -> Teacher:
        return self if device == "cpu" else self._original.on(device)

    def fingerprint(self) -> str:
        return self._original.fingerprint()

    def multiplications(self, observation: Observations) -> int:
        return self._original.multiplications(observation)


def _run(model: OnnxModel, observations: Observations, memory: Floats) -> tuple[Floats, Floats]:
    if not memory.size:
        return model(observations)[0], memory
    outputs, remembered = model(observations, memory)
    return outputs, remembered


def _checked_trace(teacher: TorchTeacher, observations: Observations) -> OnnxModel:
    try:
        model = OnnxModel(_trace(teacher, observations[[0, 0]]))
        # Other sizes of batch than the one that was traced.
        batches = observations[-1:], np.concatenate([observations] * 3)
        if all(_agree(teacher, model, batch) for batch in batches):
            return model
    except Exception as error:
        raise CwcfError(f"The teacher can't run in onnxruntime: {described(error)}") from error
    raise CwcfError("The teacher can't run in onnxruntime: it gives other outputs there.")


def _agree(teacher: TorchTeacher, model: OnnxModel, observations: Observations) -> bool:
    memory = teacher.fresh_memory(len(observations))
    # The second call reads a memory that is no longer fresh.
    for _ in range(2):
        found = _run(model, observations, memory)
        expected = teacher.evaluate(observations.copy(), memory.copy())
        if not all(map(_close, found, expected)):
            return False
        memory = expected[1]
    return True


def _close(found: Floats, expected: Floats) -> bool:
    # A teacher may bar an action with a huge negative number.
    largest = np.abs(expected).max(initial=0, where=np.abs(expected) < 1e6)
    return found.shape == expected.shape and np.allclose(found, expected, atol=_TOLERANCE * largest)


class _Whole(torch.nn.Module):
    def __init__(self, teacher: TorchTeacher) -> None:
        super().__init__()
        self.module, self._teacher = teacher.module, teacher

    def forward(self, *inputs: torch.Tensor) -> list[torch.Tensor]:
        return self._teacher.forward(*inputs)


def _trace(teacher: TorchTeacher, observations: Observations) -> bytes:
    parts = 2 if teacher.first_memory.size else 1
    inputs = (observations.copy(), teacher.fresh_memory(len(observations)))[:parts]
    file: Any = io.BytesIO()
    with warnings.catch_warnings(action="ignore"), torch.no_grad():
        # It warns where Python reads a tensor's value, which the trace would freeze.
        warnings.simplefilter("error", torch.jit.TracerWarning)  # type: ignore[attr-defined]
        # The newer exporter takes several seconds, and needs another package.
        torch.onnx.export(
            _Whole(teacher).eval(),
            tuple(map(as_tensor, inputs)),
            file,
            dynamo=False,
            opset_version=OPSET,
            dynamic_axes={name: {0: "episodes"} for name in _INPUTS[:parts] + _OUTPUTS[:parts]},
            input_names=_INPUTS[:parts],
            output_names=_OUTPUTS[:parts],
        )
    return bytes(file.getvalue())
