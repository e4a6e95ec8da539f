"""Names for the kinds of array in signatures, and the array functions that all layers share.

Those that dispatch on their first argument have an ONNX operator in `export/functions.py`.
"""

from collections.abc import Callable, Mapping
from functools import singledispatch
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

Floats: TypeAlias = NDArray[np.floating[Any]]
Ints: TypeAlias = NDArray[np.integer[Any]]
Bools: TypeAlias = NDArray[np.bool_]
# Labels or answers: positions among the classes or, in regression, the numbers themselves.
# In a choice, each label is a row with a loss for each answer.
Labels: TypeAlias = NDArray[Any]
Records: TypeAlias = NDArray[np.void]
Arrays: TypeAlias = Mapping[str, NDArray[Any]]


@singledispatch
def softmax(logits: Floats) -> Floats:
    # numpy is slow to reduce many short rows, unless their columns are contiguous.
    odds: Floats = np.exp(logits - np.asfortranarray(logits).max(axis=-1, keepdims=True))
    odds /= odds.sum(axis=-1, keepdims=True)
    return odds


@singledispatch
def look_up(places: Ints, table: NDArray[Any]) -> NDArray[Any]:
    return table[places]


@singledispatch
def pick(values: NDArray[Any], places: Ints) -> NDArray[Any]:
    """Each row's entry at its own place."""
    return values[np.arange(len(values)), places]


@singledispatch
def with_rows(rows: Bools, values: Floats, compute: Callable[[Any], Floats]) -> Floats:
    """`values`, with these rows changed to what `compute` gives for their index."""
    if rows.any():
        values[rows] = compute(rows)
    return values


def prefixed(prefix: str, arrays: Arrays) -> dict[str, NDArray[Any]]:
    """The inverse of `with_prefix`."""
    return {prefix + name: array for name, array in arrays.items()}


def with_prefix(prefix: str, arrays: Arrays) -> Arrays:
    """The arrays whose names start with `prefix`, under the rest of their names."""
    return {name.removeprefix(prefix): a for name, a in arrays.items() if name.startswith(prefix)}


def category_rows(codes: Floats) -> Ints:
    """Where to look codes up, in a table whose last two rows are for missing and unseen values."""
    return np.where(np.isnan(codes), -2, codes).astype(np.int64)
