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
