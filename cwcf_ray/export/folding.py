"""Forms of a value that constants can be folded into, as a step's time goes on its operators."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from cwcf_ray.export.graph import Graph


class Table(NamedTuple):
    """Each entry follows from the code, or the flag, in its place of an earlier value."""

    source: str
    # The entries under each code, or under false and true.
    rows: NDArray[Any]

    @property
    def is_of_flags(self) -> bool:
        return len(self.rows) == 2

    def write(self, graph: Graph, dtype: np.dtype[Any]) -> str:
        rows = self.rows.astype(dtype)
        if self.is_of_flags:
            return graph.add("Where", self.source, rows[1], rows[0])
        return graph.add("GatherElements", rows, self.source)


class Affine(NamedTuple):
    """An earlier value of this `dtype` times a matrix, plus a row."""

    source: str
    dtype: np.dtype[Any]
    weights: NDArray[Any]
    bias: NDArray[Any]

    def write(self, graph: Graph, dtype: np.dtype[Any]) -> str:
        weights, bias = self.weights.astype(self.dtype), self.bias.astype(self.dtype)
        if weights.size == 1 and not bias:
            result = graph.add("Mul", self.source, weights)
        else:
            result = graph.add("Gemm", self.source, weights, bias)
        return result if dtype == self.dtype else graph.cast(result, dtype)

    def then(self, function: Callable[..., Any], operands: Sequence[Any]) -> Self | None:
        """After a function of constants, and of this in the place of None. None if not affine."""

        def of(value: NDArray[Any], share: int = 1) -> Any:
            result = function(*(value if each is None else share * each for each in operands))
            return result.reshape(len(value), -1)

        if function in (np.add, np.subtract):
            return self._replace(weights=of(self.weights, 0), bias=of(self.bias))
        if function in (np.multiply, np.negative, np.divide, np.matmul) and (
            operands[0] is None or function is np.multiply
        ):
            return self._replace(weights=of(self.weights), bias=of(self.bias))
        return None


def fold(
    function: Callable[..., Any], operands: Sequence[Any], example: Any
) -> Table | Affine | None:
    """The form of the function's result, which is like `example`. Some operands are tensors."""
    tensors = {at: each for at, each in enumerate(operands) if hasattr(each, "graph")}
    if function is not np.matmul and (table := _table(function, operands, tensors, example)):
        return table
    (at, tensor), *others = tensors.items()
    if others or max(tensor.ndim, example.ndim) > 2 or example.dtype.kind != "f":
        return None
    if isinstance(tensor.form, Affine):
        form = tensor.form
    elif function is np.matmul and at == 0:
        return _product(tensor, operands[1].reshape(tensor.shape[1], -1), example.dtype)
    elif example.size == 1 and tensor.dtype.kind == "f":
        form = Affine(tensor.name, tensor.dtype, np.ones((1, 1)), np.zeros((1, 1)))
    else:
        return None
    result = form.then(function, [None if each is tensor else each for each in operands])
    return result if result and np.isfinite(result.weights).all() else None


def _table(
    function: Callable[..., Any], operands: Sequence[Any], tensors: dict[int, Any], example: Any
) -> Table | None:
    sources, rows = set(), list(operands)
    for at, tensor in tensors.items():
        form = tensor.form
        if tensor.dtype == bool and not form:
            form = Table(tensor.name, np.indices((2, tensor.shape[-1]))[0] > 0)
        if not isinstance(form, Table) or tensor.shape != example.shape or tensor.ndim != 2:
            return None
        sources.add(form.source)
        rows[at] = form.rows
    if len(sources) > 1:
        return None
    table = Table(sources.pop(), function(*rows))
    # Runtimes can't choose between flags.
    return None if table.is_of_flags and table.rows.dtype == bool else table


def _product(tensor: Any, matrix: NDArray[Any], dtype: np.dtype[Any]) -> Affine:
    """The parts of the tensor that are constant, or only scaled, are folded in."""
    sources, weights, bias = [], [], np.zeros((1, matrix.shape[1]))
    for part in tensor.parts or [tensor]:
        own, matrix = np.split(matrix.astype(np.float64), [part.shape[1]])
        if isinstance(part, np.ndarray):
            bias += part @ own
        elif (
            isinstance(form := part.form, Affine) and form.dtype == dtype and form.weights.size == 1
        ):
            sources.append(form.source)
            weights.append(form.weights @ own)
            bias += form.bias @ own
        else:
            sources.append(part.astype(dtype).name)
            weights.append(own)
    source = tensor.graph.add("Concat", *sources, axis=1) if len(sources) > 1 else sources[0]
    return Affine(source, dtype, np.vstack(weights), bias)
