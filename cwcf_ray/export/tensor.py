"""Values of an ONNX graph, written as numpy's are. The first axis is the rows."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from cwcf_ray.core.onnx_graph import Graph

# A constant takes the type of the tensor that it meets.
Operand: TypeAlias = "Tensor | ArrayLike"


@dataclass(frozen=True, eq=False)
class Tensor:
    graph: Graph
    name: str
    dtype: DTypeLike
    # The length of the second axis, where knowing it may spare an operator.
    width: int | None = None

    def apply(
        self, operator: str, *others: Operand, dtype: DTypeLike | None = None, **attributes: Any
    ) -> "Tensor":
        """`dtype` is the result's, if it differs from this tensor's."""
        operands = (_operand(other, self.dtype) for other in others)
        name = self.graph.add(operator, self.name, *operands, **attributes)
        return Tensor(self.graph, name, dtype or self.dtype)

    def __add__(self, other: Operand) -> "Tensor":
        return self.apply("Add", other)

    def __sub__(self, other: Operand) -> "Tensor":
        return self.apply("Sub", other)

    def __mul__(self, other: Operand) -> "Tensor":
        return self.apply("Mul", other)

    def __truediv__(self, other: Operand) -> "Tensor":
        return self.apply("Div", other)

    def __matmul__(self, other: Operand) -> "Tensor":
        return self.apply("MatMul", other)

    def __and__(self, other: Operand) -> "Tensor":
        return self.apply("And", other)

    def __or__(self, other: Operand) -> "Tensor":
        return self.apply("Or", other)

    def __invert__(self) -> "Tensor":
        return self.apply("Not")

    def __gt__(self, other: Operand) -> "Tensor":
        return self.apply("Greater", other, dtype=bool)

    def __ge__(self, other: Operand) -> "Tensor":
        return self.apply("GreaterOrEqual", other, dtype=bool)

    def __lt__(self, other: Operand) -> "Tensor":
        return self.apply("Less", other, dtype=bool)

    def __le__(self, other: Operand) -> "Tensor":
        return self.apply("LessOrEqual", other, dtype=bool)

    def equals(self, other: Operand) -> "Tensor":
        return self.apply("Equal", other, dtype=bool)

    def is_nan(self) -> "Tensor":
        return self.apply("IsNaN", dtype=bool)

    def at_least(self, other: Operand) -> "Tensor":
        return self.apply("Max", other)

    def at_most(self, other: Operand) -> "Tensor":
        return self.apply("Min", other)

    def cast(self, dtype: DTypeLike) -> "Tensor":
        if np.dtype(dtype) == np.dtype(self.dtype):
            return self
        return Tensor(self.graph, self.graph.cast(self.name, dtype), dtype, self.width)

    def sized(self, width: int) -> "Tensor":
        return Tensor(self.graph, self.name, self.dtype, width)

    def take(self, places: ArrayLike, axis: int = 1) -> "Tensor":
        """The same places in every row."""
        if axis == 1 and self.width is not None and np.array_equal(places, range(self.width)):
            return self
        return self._indexed("Gather", places, axis=axis)

    def pick(self, places: "Tensor") -> "Tensor":
        """Each row's own places."""
        return self.apply("GatherElements", places, axis=1)

    def look_up(self, table: ArrayLike, dtype: DTypeLike) -> "Tensor":
        """The entries of a constant `table` at these positions."""
        name = self.graph.add("Gather", np.asarray(table, dtype), self.name)
        return Tensor(self.graph, name, dtype)

    def unsqueeze(self, axis: int) -> "Tensor":
        return self._indexed("Unsqueeze", [axis])

    def squeeze(self) -> "Tensor":
        return self._indexed("Squeeze", [1])

    def sum(self, axis: int = 1, keep: bool = True) -> "Tensor":
        return self._indexed("ReduceSum", [axis], keepdims=keep)

    def cumsum(self) -> "Tensor":
        return self._indexed("CumSum", 1)

    def min(self, axis: int = 1, keep: bool = True) -> "Tensor":
        return self.apply("ReduceMin", axes=[axis], keepdims=keep)

    def max(self, axis: int = 1, keep: bool = True) -> "Tensor":
        return self.apply("ReduceMax", axes=[axis], keepdims=keep)

    def any(self, axis: int = 1, keep: bool = True) -> "Tensor":
        return self.cast(np.float32).max(axis, keep) > 0

    def argmin(self, keep: bool = True) -> "Tensor":
        """A tie goes to the first, as in numpy."""
        return self.apply("ArgMin", dtype=np.int64, axis=1, keepdims=keep)

    def argmax(self, keep: bool = True) -> "Tensor":
        return self.apply("ArgMax", dtype=np.int64, axis=1, keepdims=keep)

    def sorted(self, count: int, descending: bool = False) -> tuple["Tensor", "Tensor"]:
        """Each row's first `count` values in a stable sort, and where they were."""
        operands = self.name, np.array([count], np.int64)
        values, places = self.graph.add_several("TopK", 2, *operands, axis=1, largest=descending)
        return Tensor(self.graph, values, self.dtype), Tensor(self.graph, places, np.int64)

    def padded(self, before: int, after: int, value: float) -> "Tensor":
        pads = np.array([0, before, 0, after], np.int64)
        name = self.graph.add("Pad", self.name, pads, np.array(value, self.dtype))
        return Tensor(self.graph, name, self.dtype)

    def _indexed(self, operator: str, index: ArrayLike, **attributes: Any) -> "Tensor":
        name = self.graph.add(operator, self.name, np.asarray(index, np.int64), **attributes)
        return Tensor(self.graph, name, self.dtype)


def where(condition: Tensor, yes: Operand, no: Operand, dtype: DTypeLike = np.float64) -> Tensor:
    """`dtype` is for two constants."""
    dtype = next((each.dtype for each in (yes, no) if isinstance(each, Tensor)), dtype)
    name = condition.graph.add("Where", condition.name, _operand(yes, dtype), _operand(no, dtype))
    return Tensor(condition.graph, name, dtype)


def join(parts: Sequence[Tensor]) -> Tensor:
    return parts[0].apply("Concat", *parts[1:], axis=1) if len(parts) > 1 else parts[0]


def interleave(parts: Sequence[tuple[Tensor, Sequence[int]]]) -> Tensor:
    """One tensor from parts that each say which of its places they fill."""
    places = [place for _, own in parts for place in own]
    whole = join([part for part, _ in parts]).sized(len(places))
    return whole.take(np.argsort(places)).sized(len(places))


def _operand(value: Operand, dtype: DTypeLike) -> Any:
    return value.name if isinstance(value, Tensor) else np.asarray(value, dtype)
