"""The CUBE sets, whose best policies are known."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from cwcf_ray.core.arrays import Floats
from cwcf_ray.data.sets.papers import Columns

# Training, validation and test rows.
SIZES = (60_000, 10_000, 50_000)
_CLASSES, _CONTEXTS, _BLOCK = 8, 5, 10


def cube(sizes: tuple[int, int, int] = SIZES) -> Columns:
    """Of 20 columns, the three from the label's own position on hold the label's bits."""
    random = np.random.default_rng(0)
    values = random.normal(0.5, 0.3, (sum(sizes), 20))
    return _labelled([f"x{at}" for at in range(20)], values, 0, sizes, random)


def cube_with_context(sizes: tuple[int, int, int] = SIZES) -> Columns:
    """The first column says nothing of the label, only which block of ten columns holds it."""
    random = np.random.default_rng(0)
    values = random.normal(0.5, 0.3, (sum(sizes), 1 + _CONTEXTS * _BLOCK))
    contexts = random.integers(_CONTEXTS, size=len(values))
    names = [f"b{block}_x{at}" for block in range(_CONTEXTS) for at in range(_BLOCK)]
    context = pa.DictionaryArray.from_arrays(contexts, list(map(str, range(_CONTEXTS))))
    return {"context": context} | _labelled(names, values[:, 1:], contexts * _BLOCK, sizes, random)


def _labelled(
    names: list[str], values: Floats, starts: Any, sizes: Sequence[int], random: np.random.Generator
) -> Columns:
    labels = random.integers(_CLASSES, size=len(values))
    for bit in range(3):
        bits = random.normal(labels >> bit & 1, 0.1)
        values[np.arange(len(values)), starts + labels + bit] = bits
    features = dict(zip(names, values.astype(np.float32).T, strict=True))
    return {**features, "label": labels, "split": np.repeat(range(3), sizes)}
