"""Shards and replay as actors, which import no torch, a fixed number of iterations ahead.

The learner asks for one iteration whenever it finishes one. So the replay ratio is exact, no
mailbox holds more than `AHEAD` calls, and one seed gives one result however fast each process is.
"""

import secrets
from collections import deque
from typing import Any

import numpy as np
import ray
from threadpoolctl import threadpool_limits

from cwcf_ray.training.experience.environments import TrainingTable
from cwcf_ray.training.experience.records import Experience
from cwcf_ray.training.experience.replay import Replay
from cwcf_ray.training.experience.shard import Explorer, Shard
from cwcf_ray.training.feed import Feed
from cwcf_ray.training.learner import Learner

AHEAD = 2
# A shard that keeps dying fails its trial in the end.
_SHARD_RESTARTS = 20


class ShardActor(Shard):
    def __init__(self, table: TrainingTable, environments: int, seed: int) -> None:
        threadpool_limits(1)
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
    def __init__(self, learner: Learner, seed: int, shards: int) -> None:
        self._learner = learner
        self._schedule = schedule = learner.schedule
        # Each iteration on its way, with the age in updates of the explorer that plays it.
        self._coming: deque[tuple[Any, int]] = deque()
        self._asked = learner.update // schedule.updates_per_iteration
        shards = min(shards, schedule.environments)
        seeds = np.random.SeedSequence([seed, learner.update]).generate_state(shards).tolist()
        # Kept, so that a lost shard's replacement can read it.
        self._table = ray.put(learner.table)
        shard: Any = ray.remote(ShardActor).options(
            num_cpus=0, max_restarts=_SHARD_RESTARTS, max_task_retries=_SHARD_RESTARTS
        )
        self._shard_actors = [
            shard.remote(self._table, schedule.environments // shards, s) for s in seeds
        ]
        replay: Any = ray.remote(ReplayActor).options(num_cpus=0)
        self._replay_actor = replay.remote(schedule.replay_capacity, len(learner.table.spec.prices))

    def start(self, saved: bytes | None) -> Experience:
        if saved is None:
            ready = self._replay_actor.add.remote(*self._play(self._schedule.prefill_steps))
        else:
            ready = self._replay_actor.restore.remote(saved)
        for _ in range(AHEAD):
            # A saved replay already holds the iterations that were on their way.
            self.ask(play=saved is None)
        filled: Experience = ray.get(ready)
        return filled

    def ask(self, play: bool = True) -> None:
        """Have one more iteration played with the learner's weights of now, if one is left."""
        if self._asked < self._schedule.iterations:
            played = self._play(self._schedule.steps_per_iteration) if play else []
            self._coming.append((self._replay_actor.add.remote(*played), self._learner.update))
            self._asked += 1

    def take(self) -> tuple[Experience, int]:
        played, update = self._coming.popleft()
        return ray.get(played), self._learner.update - update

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

    def _play(self, steps: int) -> list[Any]:
        explorer = ray.put(self._learner.explorer())
        each, extra = divmod(steps, len(self._shard_actors))
        return [
            shard.collect.remote(explorer, each + (index < extra))
            for index, shard in enumerate(self._shard_actors)
        ]
