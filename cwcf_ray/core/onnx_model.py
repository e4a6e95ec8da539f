"""Run an ONNX model on one CPU thread."""

import os
import threading
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from cwcf_ray.core.arrays import Arrays

# onnxruntime reports its use to its makers, unless this is set before it is imported.
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")

import onnxruntime  # noqa: E402


class OnnxModel:
    def __init__(self, content: bytes) -> None:
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1
        # Errors are raised, so the log would only repeat them.
        options.log_severity_level = 4
        self._content = content
        self._session = onnxruntime.InferenceSession(content, options, ["CPUExecutionProvider"])
        inputs = *self._session.get_inputs(), *self._session.get_overridable_initializers()
        self._inputs = [each.name for each in inputs]
        self._outputs = [each.name for each in self._session.get_outputs()]
        self._one_row: _BoundSession | None = None

    def __call__(self, *inputs: NDArray[Any]) -> list[Any]:
        """Every call gives the same inputs, in the model's order. Only their lengths may vary."""
        if self._one_row and len(inputs[0]) == 1:
            return self._one_row.run(inputs)
        named = dict(zip(self._inputs, inputs, strict=False))
        outputs: list[Any] = self._session.run(self._outputs, named)
        if len(inputs[0]) == 1:
            results = dict(zip(self._outputs, outputs, strict=True))
            self._one_row = _BoundSession(self._session, named, results)
        return outputs

    def __reduce__(self) -> tuple[type["OnnxModel"], tuple[bytes]]:
        return OnnxModel, (self._content,)


class _BoundSession:
    """A session tied to arrays like these, which saves a fifth of a small model's time."""

    def __init__(self, session: Any, inputs: Arrays, outputs: Arrays) -> None:
        self._session, self._binding, self._lock = session, session.io_binding(), threading.Lock()
        self._inputs = [_bind(self._binding.bind_input, *each) for each in inputs.items()]
        self._outputs = [_bind(self._binding.bind_output, *each) for each in outputs.items()]

    def run(self, inputs: Sequence[NDArray[Any]]) -> list[Any]:
        with self._lock:
            for index, array in enumerate(self._inputs):
                array[...] = inputs[index]
            self._session.run_with_iobinding(self._binding)
            return [*map(np.ndarray.copy, self._outputs)]


def _bind(bind: Callable[..., None], name: str, example: NDArray[Any]) -> NDArray[Any]:
    array = example.copy()
    bind(name, "cpu", 0, array.dtype.type, array.shape, array.ctypes.data)
    return array
