"""Shards and replay as actors, which import no torch, a fixed number of iterations ahead."""

import secrets
from typing import Any

import ray
from threadpoolctl import threadpool_limits

from cwcf_ray.core.memory import reuse_freed_memory
from cwcf_ray.training.experience.environments import TrainingTable
from cwcf_ray.training.experience.records import Experience
from cwcf_ray.training.experience.replay import Replay
from cwcf_ray.training.experience.shard import Explorer, Shard
from cwcf_ray.training.feed import Feed

# A shard that keeps dying fails its trial in the end.
_SHARD_RESTARTS = 20


class ShardActor(Shard):
    def __init__(self, table: TrainingTable, environments: int, seed: int) -> None:
        threadpool_limits(1)
        reuse_freed_memory()
        # A replacement with the old seed would play the same rows again.
        self._is_replacement = ray.get_runtime_context().was_current_actor_reconstructed
        super().__init__(
            table, environments, secrets.randbits(63) if self._is_replacement else seed
        )

    def collect(self, explorer: Explorer, steps: int) -> Experience:
        experience = super().collect(explorer, steps)
        experience.counts["shards_replaced"], self._is_replacement = self._is_replacement, False
        return experience


class ReplayActor(Replay):
    """Named for `ps` and Ray's dashboard."""


class ActorFeed(Feed):
    def save(self) -> tuple[bytes, list[Experience]]:
        saved, *coming = ray.get(
            [self._replay_actor.save.remote(), *(ref for ref, _ in self._coming)]
        )
        return saved, coming

    def close(self) -> None:
        # After an early end, iterations are on their way, and Ray warns of a shard killed in one.
        coming = [played for played, _ in self._coming]
        ray.wait(coming, num_returns=len(coming), timeout=5, fetch_local=False)
        for actor in (*self._shard_actors, self._replay_actor):
            ray.kill(actor)

    def _create(self, seeds: list[int]) -> None:
        table, schedule = self._learner.table, self._schedule
        # Kept, so that a lost shard's replacement can read it.
        self._table = ray.put(table)
        shard: Any = ray.remote(ShardActor).options(
            num_cpus=0, max_restarts=_SHARD_RESTARTS, max_task_retries=_SHARD_RESTARTS
        )
        self._shard_actors = [
            shard.remote(self._table, schedule.environments // len(seeds), s) for s in seeds
        ]
        replay: Any = ray.remote(ReplayActor).options(num_cpus=0)
        self._replay_actor = replay.remote(schedule.replay_capacity, len(table.spec.prices))

    def _record(self, steps: int) -> Any:
        return self._replay_actor.add.remote(*(self._play(steps) if steps else []))

    def _restore(self, saved: bytes) -> Any:
        return self._replay_actor.restore.remote(saved)

    def _wait_for(self, asked: Any) -> Experience:
        played: Experience = ray.get(asked)
        return played

    def _play(self, steps: int) -> list[Any]:
        explorer = ray.put(self._learner.explorer())
        each, extra = divmod(steps, len(self._shard_actors))
        return [
            shard.collect.remote(explorer, each + (index < extra))
            for index, shard in enumerate(self._shard_actors)
        ]
