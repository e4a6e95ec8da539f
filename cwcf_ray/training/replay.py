"""A ring of the latest records. Each recipe brings its own way of drawing from it."""

import json

import numpy as np
from safetensors.numpy import load, save

from cwcf_ray.core.arrays import Records
from cwcf_ray.training.environments import record_type
from cwcf_ray.training.parts import Batches, Sampler


class Replay:
    """The ring overwrites an episode from its start, so what follows any record is intact."""

    def __init__(self, capacity: int, sampler: Sampler, seed: int) -> None:
        self._capacity = capacity
        self._sampler = sampler
        self._random = np.random.default_rng([seed, 2])
        self._ring: Records = np.empty(0, record_type(1))
        self._added = 0

    def __len__(self) -> int:
        return min(self._added, self._capacity)

    def add(self, records: Records) -> None:
        if not len(self._ring):
            self._ring = np.zeros(self._capacity, records.dtype)
        records = records[-self._capacity :]
        start = self._added % self._capacity
        before_end = min(len(records), self._capacity - start)
        _copy(records[:before_end], self._ring[start:])
        _copy(records[before_end:], self._ring)
        self._added += len(records)

    def sample(self, updates: int) -> Batches:
        return self._sampler(self._ring[: len(self)], updates, self._random)

    def save(self) -> bytes:
        facts = {
            "added": self._added,
            "features": 8 * self._ring.dtype["known"].itemsize,
            "random": self._random.bit_generator.state,
        }
        return save(
            {
                "records": self._ring[: len(self)].view(np.uint8),
                "facts": np.frombuffer(json.dumps(facts).encode(), np.uint8),
            }
        )

    def restore(self, checkpoint: bytes) -> None:
        arrays = load(checkpoint)
        facts = json.loads(arrays["facts"].tobytes())
        self._added = 0
        self.add(arrays["records"].view(record_type(facts["features"])))
        self._added = facts["added"]
        self._random.bit_generator.state = facts["random"]


def _copy(source: Records, destination: Records) -> None:
    # As bytes: numpy copies records field by field, many times slower.
    destination[: len(source)].view(np.uint8)[:] = source.view(np.uint8)
