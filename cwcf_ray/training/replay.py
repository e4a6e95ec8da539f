"""A ring of the latest records. Each recipe brings its own way of drawing from it."""

import time

import numpy as np

from cwcf_ray.core.arrays import Records
from cwcf_ray.core.formats import pack, unpack
from cwcf_ray.training.environments import record_type
from cwcf_ray.training.parts import Batches, Drawn, Experience, Metrics, Sampler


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

    def exchange(self, updates: int, *played: Experience) -> Drawn:
        """Take in what the shards played, then draw batches for so many updates."""
        begun = time.perf_counter()
        counts: Metrics = {}
        for records, shard_counts in played:
            self.add(records)
            for name, count in shard_counts.items():
                counts[name] = counts.get(name, 0) + count
        batches = self.sample(updates) if updates else {}
        return Drawn(batches, {**counts, "seconds/replay": time.perf_counter() - begun})

    def save(self) -> bytes:
        facts = {
            "added": self._added,
            "features": 8 * self._ring.dtype["known"].itemsize,
            "random": self._random.bit_generator.state,
        }
        return pack(facts, {"records": self._ring[: len(self)].view(np.uint8)})

    def restore(self, checkpoint: bytes) -> None:
        facts, parts = unpack(checkpoint)
        self._added = 0
        self.add(np.frombuffer(parts["records"], record_type(facts["features"])))
        self._added = facts["added"]
        self._random.bit_generator.state = facts["random"]


def _copy(source: Records, destination: Records) -> None:
    # As bytes: numpy copies records field by field, many times slower.
    destination[: len(source)].view(np.uint8)[:] = source.view(np.uint8)
