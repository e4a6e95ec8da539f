"""Run an ONNX model on one CPU thread."""

import os
import threading
from typing import Any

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
        self._outputs = [output.name for output in self._session.get_outputs()]
        self._lock = threading.Lock()
        self._one_row: _Bound | None = None

    def __call__(self, inputs: Arrays) -> list[Any]:
        """Every call names the same inputs, whose shapes differ only in the number of rows."""
        is_one_row = len(next(iter(inputs.values()))) == 1
        if is_one_row and self._one_row:
            with self._lock:
                return self._one_row(inputs)
        outputs: list[Any] = self._session.run(self._outputs, inputs)
        if is_one_row:
            named = dict(zip(self._outputs, outputs, strict=True))
            self._one_row = _Bound(self._session, inputs, named)
        return outputs

    def __reduce__(self) -> tuple[type["OnnxModel"], tuple[bytes]]:
        return OnnxModel, (self._content,)


class _Bound:
    """A session tied to arrays like these, which saves a fifth of a small model's time."""

    def __init__(self, session: Any, inputs: Arrays, outputs: Arrays) -> None:
        self._session, self._binding = session, session.io_binding()
        self._inputs = {name: array.copy() for name, array in inputs.items()}
        self._outputs = {name: array.copy() for name, array in outputs.items()}
        sides = (self._binding.bind_input, self._inputs), (self._binding.bind_output, self._outputs)
        for bind, arrays in sides:
            for name, array in arrays.items():
                bind(name, "cpu", 0, array.dtype.type, array.shape, array.ctypes.data)

    def __call__(self, inputs: Arrays) -> list[Any]:
        for name, array in self._inputs.items():
            array[...] = inputs[name]
        self._session.run_with_iobinding(self._binding)
        return [array.copy() for array in self._outputs.values()]
