"""The shard and the replay as Ray actors. Neither imports torch or Tune."""

import secrets
import time
from typing import NamedTuple

import ray
from threadpoolctl import threadpool_limits

from cwcf_ray.core.arrays import Records
from cwcf_ray.training.environments import TrainingTable
from cwcf_ray.training.parts import Batches, Explorer, Metrics, Sampler
from cwcf_ray.training.replay import Replay
from cwcf_ray.training.shard import Shard


class Experience(NamedTuple):
    records: Records
    # What to add to the trial's running totals.
    counts: Metrics


class Drawn(NamedTuple):
    batches: Batches
    counts: Metrics


class ShardActor:
    def __init__(self, table: TrainingTable, environments: int, seed: int) -> None:
        threadpool_limits(1)
        # A replacement with the old seed would play the same rows again.
        self._is_replacement = ray.get_runtime_context().was_current_actor_reconstructed
        seed = secrets.randbits(63) if self._is_replacement else seed
        self._shard = Shard(table, environments, seed)

    def play(self, explorer: Explorer, steps: int) -> Experience:
        begun, before = time.perf_counter(), self._shard.steps
        records = self._shard.play(explorer, steps)
        counts = {
            "transitions": self._shard.steps - before,
            "seconds/play": time.perf_counter() - begun,
            "shards_replaced": int(self._is_replacement),
        }
        self._is_replacement = False
        return Experience(records, counts)


class ReplayActor:
    def __init__(self, capacity: int, sampler: Sampler, seed: int) -> None:
        threadpool_limits(1)
        self._replay = Replay(capacity, sampler, seed)

    def exchange(self, updates: int, *played: Experience) -> Drawn:
        """Take in what the shards played, then draw batches for so many updates."""
        begun = time.perf_counter()
        counts: Metrics = {}
        for records, shard_counts in played:
            self._replay.add(records)
            for name, count in shard_counts.items():
                counts[name] = counts.get(name, 0) + count
        batches = self._replay.sample(updates) if updates else {}
        return Drawn(batches, {**counts, "seconds/replay": time.perf_counter() - begun})

    def save(self) -> bytes:
        return self._replay.save()

    def restore(self, checkpoint: bytes) -> None:
        self._replay.restore(checkpoint)
