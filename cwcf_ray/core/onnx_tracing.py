"""Turn torch code into an ONNX model."""

import io
import threading
import warnings
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import torch

from cwcf_ray.core.arrays import Arrays
from cwcf_ray.core.formats import ONNX_OPSET

# torch's exporter keeps its state in globals.
_LOCK = threading.Lock()


def trace(
    forward: Callable[..., Any],
    weights: torch.nn.Module,
    inputs: Arrays,
    outputs: Sequence[str],
    first_axes: Mapping[str, str] | None = None,
) -> bytes:
    """Record what `forward` does to the example `inputs`, given as tensors in their order.

    `weights` holds the parameters that it reads. Each input's and output's first axis may have any
    length, and is named "episodes" unless `first_axes` says otherwise.
    """
    axes = dict.fromkeys([*inputs, *outputs], "episodes") | dict(first_axes or {})
    file: Any = io.BytesIO()
    with _LOCK, warnings.catch_warnings(action="ignore"), torch.no_grad():
        # It warns where Python reads a tensor's value, which the trace would freeze.
        warnings.simplefilter("error", torch.jit.TracerWarning)  # type: ignore[attr-defined]
        # The newer exporter takes several seconds, and needs another package.
        torch.onnx.export(
            _Traced(forward, weights).eval(),
            tuple(map(torch.tensor, inputs.values())),
            file,
            dynamo=False,
            opset_version=ONNX_OPSET,
            dynamic_axes={name: {0: axis} for name, axis in axes.items()},
            input_names=list(inputs),
            output_names=list(outputs),
        )
    return bytes(file.getvalue())


class _Traced(torch.nn.Module):
    def __init__(self, forward: Callable[..., Any], weights: torch.nn.Module) -> None:
        super().__init__()
        self.forward, self.weights = forward, weights
