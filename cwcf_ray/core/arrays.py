"""Names for the kinds of array in signatures, and the softmax that all layers share."""

from collections.abc import Mapping
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

Floats: TypeAlias = NDArray[np.floating[Any]]
Ints: TypeAlias = NDArray[np.integer[Any]]
Bools: TypeAlias = NDArray[np.bool_]
# Labels or answers: positions among the classes or, in regression, the numbers themselves.
Labels: TypeAlias = NDArray[Any]
Records: TypeAlias = NDArray[np.void]
Arrays: TypeAlias = Mapping[str, NDArray[Any]]


def softmax(logits: Floats) -> Floats:
    odds: Floats = np.exp(logits - logits.max(axis=-1, keepdims=True))
    odds /= odds.sum(axis=-1, keepdims=True)
    return odds


def with_prefix(prefix: str, arrays: Arrays) -> Arrays:
    """The arrays whose names start with `prefix`, under the rest of their names."""
    return {name.removeprefix(prefix): a for name, a in arrays.items() if name.startswith(prefix)}


def category_rows(codes: Floats) -> Ints:
    """Where to look codes up, in a table whose last two rows are for missing and unseen values."""
    return np.nan_to_num(codes, nan=-2).astype(np.int64)
