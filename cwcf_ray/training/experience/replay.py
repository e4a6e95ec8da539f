"""The record of the latest steps, which a checkpoint saves. The learner draws from its mirror."""

import time
from collections import Counter

import numpy as np

from cwcf_ray.core.arrays import Records
from cwcf_ray.core.formats import pack, unpack
from cwcf_ray.training.experience.records import (
    Experience,
    as_bytes,
    join,
    record_type,
    write_to_ring,
)


class Replay:
    """The ring overwrites an episode from its start, so what follows any record is intact."""

    def __init__(self, capacity: int, features: int) -> None:
        self._ring: Records = np.zeros(capacity, record_type(features))
        self._features = features
        self._added = 0

    def __len__(self) -> int:
        return min(self._added, len(self._ring))

    def add(self, *played: Experience) -> Experience:
        """Take in what the shards played, and pass it on as one."""
        begun = time.perf_counter()
        counts = Counter[str]()
        for part in played:
            counts.update(part.counts)
        records = join([self._ring[:0], *(part.records for part in played)])[-len(self._ring) :]
        write_to_ring(as_bytes(self._ring), as_bytes(records), self._added)
        self._added += len(records)
        return Experience(records, {**counts, "seconds/replay": time.perf_counter() - begun})

    def save(self) -> bytes:
        facts = {"added": self._added, "features": self._features}
        return pack(facts, {"records": self._ring[: len(self)].view(np.uint8)})

    def restore(self, checkpoint: bytes) -> Experience:
        """Returns all the records, oldest first."""
        facts, parts = unpack(checkpoint)
        saved = np.frombuffer(parts["records"], self._ring.dtype)
        oldest = facts["added"] % len(self._ring)
        self._added = 0
        return Experience(self.add(Experience(join([saved[oldest:], saved[:oldest]]), {}))[0], {})
