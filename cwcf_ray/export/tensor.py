"""An array whose numpy operations are written down as ONNX operators, and not carried out.

So an exported policy is the very code that decides in the library. That code must treat each row
alone, and never branch on a row's values or assign into an array. It is plain numpy, whose own
dispatch costs a real array nothing.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partialmethod
from typing import Any

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin
from numpy.typing import DTypeLike, NDArray

from cwcf_ray.export.folding import Affine, Table, fold
from cwcf_ray.export.graph import Graph

_OPERATORS: dict[np.ufunc, str] = {
    **{np.add: "Add", np.subtract: "Sub", np.multiply: "Mul", np.divide: "Div", np.power: "Pow"},
    **{np.negative: "Neg", np.maximum: "Max", np.minimum: "Min", np.matmul: "MatMul"},
    **{np.exp: "Exp", np.log: "Log", np.sqrt: "Sqrt", np.sin: "Sin", np.cos: "Cos"},
    np.floor: "Floor",
    **{np.less: "Less", np.less_equal: "LessOrEqual", np.equal: "Equal", np.isnan: "IsNaN"},
    **{np.greater: "Greater", np.greater_equal: "GreaterOrEqual"},
    **{np.bitwise_and: "And", np.bitwise_or: "Or", np.invert: "Not"},
}
# A second operand that changes nothing.
_NEUTRAL = {"Add": 0, "Sub": 0, "Mul": 1, "Div": 1, "Pow": 1, "And": True, "Or": False}
# What takes the place of each of numpy's functions. `functions.py` fills it.
FUNCTIONS: dict[Any, Callable[..., Any]] = {}


@dataclass(frozen=True, eq=False)
class Tensor(NDArrayOperatorsMixin):
    """It seems to have one row, and has as many as the caller sends.

    In the graph, a value for each row is a column, which spares the operators that add an axis.
    """

    graph: Graph
    name: str
    # numpy works out each result's shape and type on this.
    example: NDArray[Any]
    # How it follows from an earlier value, if further constants can be folded into that.
    form: Table | Affine | None = None
    # What was joined to make it, if it was.
    parts: Sequence[Any] = ()

    @classmethod
    def input(cls, graph: Graph, name: str, dtype: DTypeLike, width: int) -> Any:
        return cls(graph, graph.input(name, dtype, width), np.zeros((1, width), dtype))

    @classmethod
    def folded(cls, graph: Graph, form: Table | Affine, example: NDArray[Any]) -> Any:
        return cls(graph, form.write(graph, _held(example.dtype)), example, form)

    shape = property(lambda self: self.example.shape)
    ndim = property(lambda self: self.example.ndim)
    dtype = property(lambda self: self.example.dtype)

    def __len__(self) -> int:
        return len(self.example)

    def __bool__(self) -> bool:
        raise TypeError("Code that is exported can't branch on a row's values.")

    def apply(self, operator: str, example: Any, *operands: Any, **attributes: Any) -> Any:
        """An operator of this tensor and the `operands`, whose result is like the `example`."""
        name = self.graph.add(operator, self.name, *operands, **attributes)
        return Tensor(self.graph, name, example)

    def flat_name(self) -> str:
        """The name of its value in the shape that numpy gives it."""
        return self.graph.add("Reshape", self.name, np.array([-1])) if self.ndim == 1 else self.name

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *operands: Any, **options: Any) -> Any:
        if (ufunc, method) == (np.maximum, "accumulate"):
            return _running_maximum(self)
        if method != "__call__":
            return NotImplemented
        if ufunc is np.not_equal:
            return ~np.equal(*operands)
        result = elementwise(_OPERATORS[ufunc], ufunc, operands)
        return result.astype(options["out"][0].dtype) if "out" in options else result

    def __array_function__(self, function: Any, _: Any, arguments: Any, options: Any) -> Any:
        return FUNCTIONS[function](*arguments, **options)

    def __getitem__(self, index: Any) -> Any:
        index, result = np.index_exp[index], self
        parts = [part for part in index if part is not None]
        axis = 0
        for part in parts:
            if part is not ... and not (isinstance(part, slice) and part == slice(None)):
                if not axis:
                    raise TypeError("Code that is exported can't choose among the rows.")
                result = result.take(np.arange(self.shape[axis])[part].reshape(-1), axis)
            axis += self.ndim - len(parts) + 1 if part is ... else 1
        return result.reshape(*self.example[index].shape)

    def take(self, places: Any, axis: int) -> Any:
        example = self.example.take(places, axis)
        if np.array_equal(places, range(self.shape[axis])):
            return self
        if not example.size:
            return example
        if isinstance(form := self.form, Affine):
            form = form._replace(weights=form.weights[:, places], bias=form.bias[:, places])
            return Tensor.folded(self.graph, form, example)
        if isinstance(form, Table) and not form.is_of_flags and example.ndim == 2:
            codes = self.graph.add("Gather", form.source, np.asarray(places, np.int64), axis=1)
            return Tensor.folded(self.graph, Table(codes, form.rows[:, places]), example)
        return self.apply("Gather", example, np.asarray(places, np.int64), axis=axis)

    def reshape(self, *shape: int) -> Any:
        example = self.example.reshape(shape)
        if (self.shape[1:] or (1,)) == (rest := example.shape[1:] or (1,)):
            form = self.form if isinstance(self.form, Affine) or len(shape) == 2 else None
            return Tensor(self.graph, self.name, example, form)
        return self.apply("Reshape", example, np.array([-1, *rest]))

    def astype(self, dtype: DTypeLike) -> Any:
        if dtype == self.dtype:
            return self
        if isinstance(form := self.form, Table) and not form.is_of_flags:
            form = form._replace(rows=form.rows.astype(dtype))
            return Tensor.folded(self.graph, form, self.example.astype(dtype))
        if isinstance(form, Affine) and np.dtype(dtype).kind == "f":
            return Tensor.folded(self.graph, form, self.example.astype(dtype))
        is_held = _held(dtype) == _held(self.dtype)
        name = self.name if is_held else self.graph.cast(self.name, _held(dtype))
        return Tensor(self.graph, name, self.example.astype(dtype))

    def dot(self, other: Any) -> Any:
        return self @ other

    def clip(self, low: float, high: float) -> Any:
        return self.apply("Clip", self.example, *np.array([low, high], self.dtype))

    def _reduce(self, name: str, axis: int, keepdims: bool = False, initial: Any = None) -> Any:
        example = getattr(self.example, name)(axis=axis, keepdims=keepdims)
        keep = keepdims or example.ndim == 1
        if self.shape[axis] == 1 and axis and not name.startswith("arg"):
            result = self.reshape(*example.shape)
        elif name == "sum":
            result = self.apply("ReduceSum", example, np.array([axis]), keepdims=keep)
        elif name.startswith("arg"):
            result = self.apply(f"Arg{name[3:].title()}", example, axis=axis, keepdims=keep)
        else:
            result = self.apply(f"Reduce{name.title()}", example, axes=[axis], keepdims=keep)
        return result if initial is None else getattr(np, f"{name}imum")(result, initial)

    sum, min, max, argmin, argmax = map(
        partialmethod, [_reduce] * 5, ["sum", "min", "max", "argmin", "argmax"]
    )

    def any(self, axis: int, keepdims: bool = False) -> Any:
        return self.astype(np.float32).max(axis, keepdims).astype(bool)

    def cumsum(self, axis: int) -> Any:
        example = self.example.cumsum(axis)
        return self.astype(example.dtype).apply("CumSum", example, np.array(axis))

    def sorted(self, axis: int) -> tuple[Any, Any]:
        """The values in a stable sort, and where they were."""
        count = np.array([self.shape[axis]])
        values = self.apply("TopK", self.example, count, results=2, axis=axis, largest=0)
        return values, Tensor(self.graph, f"{values.name}_", self.example.argsort(axis))

    def argsort(self, axis: int, kind: str = "stable") -> Any:
        return self.sorted(axis)[1]


def on_each_row(values: Any, like: Tensor) -> Any:
    """A constant has one row. This gives it as many as `like` has."""
    if isinstance(values, Tensor):
        return values
    graph, held = like.graph, values.reshape(1, *(values.shape[1:] or (1,)))
    rows = graph.add("Shape", like.name, end=1)
    shape = graph.add("Concat", rows, np.array(held.shape[1:]), axis=0)
    return Tensor(graph, graph.add("Expand", held.astype(_held(held.dtype)), shape), values)


def _held(dtype: DTypeLike) -> np.dtype[Any]:
    """Runtimes lack most operators for small integers."""
    return np.dtype(np.int64 if np.dtype(dtype).kind in "iu" else dtype)


def _example(value: Any) -> Any:
    return value.example if isinstance(value, Tensor) else value


def as_operand(value: Any, dtype: DTypeLike) -> Any:
    if isinstance(value, Tensor):
        return value.astype(dtype).name
    return np.asarray(value).astype(dtype).astype(_held(dtype))


def elementwise(operator: str, function: Callable[..., Any], operands: Sequence[Any]) -> Any:
    tensors = [each for each in operands if isinstance(each, Tensor)]
    graph, first, last = tensors[0].graph, operands[0], operands[-1]
    with np.errstate(all="ignore"):
        example = function(*map(_example, operands))
        form = fold(function, operands, example)
    is_constant = not isinstance(last, Tensor) and first.shape == example.shape
    if is_constant and np.all(last == _NEUTRAL.get(operator, np.nan)):
        return first.astype(example.dtype)
    if form:
        return Tensor.folded(graph, form, example)
    if is_constant and operator == "Max" and example.dtype == np.float32 and not np.any(last):
        return first.apply("Relu", example)
    if operator == "MatMul" and example.ndim == 1:
        operands = first, last[:, None]
    # A comparison is made in its operands' common type, and all else in its result's.
    dtype = np.result_type(*map(_example, operands)) if example.dtype == bool else example.dtype
    dtypes = [bool, dtype, dtype] if operator == "Where" else [dtype] * len(operands)
    return Tensor(graph, graph.add(operator, *map(as_operand, operands, dtypes)), example)


def concatenate(parts: Sequence[Any], axis: int, dtype: DTypeLike | None = None) -> Any:
    example = np.concatenate([_example(part) for part in parts], axis, dtype=dtype)
    like = next(part for part in parts if isinstance(part, Tensor))
    first, *rest = (on_each_row(p.astype(example.dtype), like) for p in parts if p.shape[axis])
    whole = first.apply("Concat", example, *(p.name for p in rest), axis=axis) if rest else first
    return replace(whole, parts=parts) if rest and example.ndim == 2 else whole


def _running_maximum(values: Any) -> Any:
    """Along the second axis. Each turn looks twice as far back."""
    places = np.arange(values.shape[1])
    for turn in range(int(places[-1]).bit_length()):
        values = np.maximum(values, values[:, np.maximum(places - 2**turn, 0)])
    return values
