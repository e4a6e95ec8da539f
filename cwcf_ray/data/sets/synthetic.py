"""The CUBE sets, whose best policies are known."""

import numpy as np

from cwcf_ray.core.arrays import Floats, Ints
from cwcf_ray.data.dataset import Dataset, Rows
from cwcf_ray.data.schema import Column, Schema

# Training, validation and test rows.
SIZES = (60_000, 10_000, 50_000)
_CLASSES, _CONTEXTS, _BLOCK = 8, 5, 10


def cube(
    sizes: tuple[int, int, int] = SIZES,
    signal_noise: float = 0.1,
    background_noise: float = 0.3,
    seed: int = 0,
) -> Dataset:
    """Of 20 columns, the three from the label's own position on hold the label's bits."""
    rng = np.random.default_rng(seed)
    values = rng.normal(0.5, background_noise, (sum(sizes), 20))
    labels = _plant_labels(values, np.zeros(len(values), np.int64), signal_noise, rng)
    columns = [Column(name=f"x{index}") for index in range(20)]
    return _dataset("cube", columns, values, labels, sizes)


def cube_with_context(sizes: tuple[int, int, int] = SIZES, seed: int = 0) -> Dataset:
    """The first column says nothing of the label, only which block of ten columns holds it."""
    rng = np.random.default_rng(seed)
    values = rng.normal(0.5, 0.3, (sum(sizes), 1 + _CONTEXTS * _BLOCK))
    values[:, 0] = contexts = rng.integers(_CONTEXTS, size=len(values))
    labels = _plant_labels(values, 1 + contexts * _BLOCK, 0.1, rng)
    columns = [
        Column(name="context", kind="categorical", categories=tuple(map(str, range(_CONTEXTS)))),
        *(Column(name=f"b{block}_x{at}") for block in range(_CONTEXTS) for at in range(_BLOCK)),
    ]
    return _dataset("cube-context", columns, values, labels, sizes)


def _plant_labels(values: Floats, starts: Ints, noise: float, rng: np.random.Generator) -> Ints:
    labels = rng.integers(_CLASSES, size=len(values))
    for bit in range(3):
        values[np.arange(len(values)), starts + labels + bit] = rng.normal(labels >> bit & 1, noise)
    return labels


def _dataset(
    name: str, columns: list[Column], values: Floats, labels: Ints, sizes: tuple[int, int, int]
) -> Dataset:
    rows = Rows(values.astype(np.float32), labels)
    ends = np.cumsum(sizes)
    train, validation, test = (
        rows.take(slice(end - size, end)) for end, size in zip(ends, sizes, strict=True)
    )
    schema = Schema(columns=tuple(columns), classes=tuple(range(_CLASSES)))
    return Dataset(schema, train, validation, test, name)
