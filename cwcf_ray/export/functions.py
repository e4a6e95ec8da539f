"""The functions that exported code may call on a `Tensor`: numpy's, and `core/arrays.py`'s."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from cwcf_ray.core import arrays
from cwcf_ray.export.tensor import (
    FUNCTIONS,
    Tensor,
    as_operand,
    concatenate,
    elementwise,
    on_each_row,
)


def replaces(dispatching: Any) -> Callable[[Callable[..., Any]], Any]:
    """The decorated function is called in its place if the first argument is a `Tensor`."""
    return lambda function: dispatching.register(Tensor, function)


def _take_along_axis(values: Tensor, places: Tensor, axis: int) -> Any:
    example = np.take_along_axis(values.example, np.zeros_like(places.example), axis)
    # The operator doesn't broadcast.
    places = places + np.zeros(example.shape, np.int64)
    return values.apply("GatherElements", example, places.name, axis=axis)


def _einsum(equation: str, values: Tensor, other: Any) -> Any:
    example = np.einsum(equation, values.example, other)
    operand = as_operand(other, example.dtype)
    return values.astype(example.dtype).apply("Einsum", example, operand, equation=equation)


_NUMPY: dict[Any, Any] = {
    np.where: lambda *operands: elementwise("Where", np.where, operands),
    np.concatenate: concatenate,
    np.hstack: lambda parts, dtype=None: concatenate(parts, 1, dtype),
    np.column_stack: lambda parts: concatenate([p.reshape(1, -1) for p in parts], 1),
    np.stack: lambda parts, axis: concatenate([p[..., None] for p in parts], axis),
    np.take_along_axis: _take_along_axis,
    np.einsum: _einsum,
    np.sort: lambda values, axis: values.sorted(axis)[0],
    np.full_like: lambda like, *rest: on_each_row(np.full_like(like.example, *rest), like),
    np.ones_like: lambda values: np.ones_like(values.example),
}
FUNCTIONS.update(_NUMPY)


@replaces(arrays.softmax)
def _softmax(logits: Tensor) -> Any:
    return logits.apply("Softmax", logits.example)


@replaces(arrays.look_up)
def _look_up(places: Tensor, table: NDArray[Any]) -> Any:
    example, graph = table[np.zeros_like(places.example)], places.graph
    flat = places.flat_name() if table.ndim > 1 else places.name
    return Tensor(graph, graph.add("Gather", as_operand(table, table.dtype), flat), example)


@replaces(arrays.pick)
def _pick(values: Tensor, places: Any) -> Any:
    return _take_along_axis(values, places.reshape(*[1] * values.ndim), 1)[:, 0]


@replaces(arrays.with_rows)
def _with_rows(rows: Tensor, values: Any, compute: Callable[[Any], Any]) -> Any:
    return np.where(rows[:, None], compute(slice(None)), values)
