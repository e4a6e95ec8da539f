"""Write an ONNX model, one operator at a time."""

from collections.abc import Mapping, Sequence
from typing import Any, TypeAlias

import numpy as np
import onnx
from numpy.typing import DTypeLike, NDArray
from onnx import helper, numpy_helper

# Old enough for the runtimes that people have.
OPSET = 17
# The standard's operators for trees and categories.
ML = "ai.onnx.ml"
_OPSETS = {"": OPSET, ML: 3}
# A name stands for a size that the caller chooses.
Shape: TypeAlias = Sequence[int | str]
# The name of an earlier value, or a constant. A Python float becomes a float32.
Operand: TypeAlias = str | float | NDArray[Any]


class Graph:
    def __init__(self, name: str) -> None:
        self._graph = onnx.GraphProto(name=name)

    def input(
        self, name: str, dtype: DTypeLike, shape: Shape, default: NDArray[Any] | None = None
    ) -> str:
        self._graph.input.append(_described(name, dtype, shape))
        if default is not None:
            self._graph.initializer.append(numpy_helper.from_array(default, name))
        return name

    def add(self, operator: str, *operands: Operand, **attributes: Any) -> str:
        """Returns the name of the operator's result."""
        return self.add_several(operator, 1, *operands, **attributes)[0]

    def add_several(
        self, operator: str, count: int, *operands: Operand, **attributes: Any
    ) -> list[str]:
        """For an operator with `count` results."""
        results = [f"{operator}_{len(self._graph.node)}" + "_" * at for at in range(count)]
        names = [each if isinstance(each, str) else self._constant(each) for each in operands]
        self._graph.node.append(helper.make_node(operator, names, results, **attributes))
        return results

    def cast(self, value: str, dtype: DTypeLike) -> str:
        return self.add("Cast", value, to=helper.np_dtype_to_tensor_dtype(np.dtype(dtype)))

    def slice(self, value: str, axis: int, start: int, stop: int) -> str:
        return self.add("Slice", value, *(np.array([n], np.int64) for n in (start, stop, axis)))

    def output(self, name: str, value: str, dtype: DTypeLike, shape: Shape) -> None:
        self._graph.node.append(helper.make_node("Identity", [value], [name]))
        self._graph.output.append(_described(name, dtype, shape))

    def dump(self, metadata: Mapping[str, str] | None = None) -> bytes:
        domains = sorted({"", *(node.domain for node in self._graph.node)})
        opsets = [helper.make_opsetid(domain, _OPSETS[domain]) for domain in domains]
        model = helper.make_model_gen_version(
            self._graph, opset_imports=opsets, producer_name="cwcf-ray"
        )
        helper.set_model_props(model, dict(metadata or {}))
        content: bytes = model.SerializeToString()
        return content

    def _constant(self, value: float | NDArray[Any]) -> str:
        name = f"constant_{len(self._graph.initializer)}"
        array = value if isinstance(value, np.ndarray) else np.array(value, np.float32)
        self._graph.initializer.append(numpy_helper.from_array(array, name))
        return name


def _described(name: str, dtype: DTypeLike, shape: Shape) -> onnx.ValueInfoProto:
    element = helper.np_dtype_to_tensor_dtype(np.dtype(dtype))
    return helper.make_tensor_value_info(name, element, shape)
