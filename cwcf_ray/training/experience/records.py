"""Steps as compact records, and the ring that holds the latest."""

from typing import Any, NamedTuple

import numpy as np

from cwcf_ray.core.arrays import Records


class Experience(NamedTuple):
    records: Records
    # What to add to the trial's running totals.
    counts: dict[str, float]


def record_type(features: int) -> np.dtype[np.void]:
    """One step. Values and rewards are left out, as the row and the prices give them."""
    packed = (np.uint8, ((features + 7) // 8,))
    return np.dtype(
        [
            ("row", np.int32),
            # Before the action, in units of the largest price.
            ("spent", np.float32),
            ("action", np.int16),
            # An episode's records are stored together and in order. Its last has none left.
            ("steps_left", np.int16),
            ("explored", np.bool_),
            ("known", *packed),
            ("legal", *packed),
        ]
    )


def join(parts: list[Records]) -> Records:
    """Concatenate as bytes: numpy copies records field by field, many times slower."""
    joined: Records = np.concatenate([part.view(np.uint8) for part in parts]).view(parts[0].dtype)
    return joined


def as_bytes(records: Records) -> Any:
    """A row for each. numpy copies records field by field, many times slower."""
    return records.view(np.uint8).reshape(-1, records.itemsize)


def write_to_ring(ring: Any, rows: Any, written: int) -> None:
    """After the `written` rows so far, wrapping round. Both are arrays, or both are tensors."""
    start = written % len(ring)
    before_end = min(len(rows), len(ring) - start)
    ring[start : start + before_end] = rows[:before_end]
    ring[: len(rows) - before_end] = rows[before_end:]
