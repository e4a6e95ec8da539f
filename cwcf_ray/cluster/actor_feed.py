"""Shards and replay, kept a fixed number of rounds ahead of the learner.

The learner asks for one round whenever it finishes one. So the replay ratio is exact, no mailbox
holds more than `AHEAD` calls, and one seed gives one result however fast each process is.
"""

from collections import deque
from typing import Any

import numpy as np
import ray

from cwcf_ray.cluster.actors import Drawn, ReplayActor, ShardActor
from cwcf_ray.training.parts import Learner

AHEAD = 2
# A shard that keeps dying fails its trial in the end.
_SHARD_RESTARTS = 20


class Pipeline:
    def __init__(self, learner: Learner, shards: int, seed: int) -> None:
        self._learner = learner
        self._schedule = schedule = learner.schedule
        # Each round on its way, with the age in updates of the explorer that plays it.
        self._coming: deque[tuple[Any, int]] = deque()
        self._asked = learner.update // schedule.updates_per_round
        shards = min(shards, schedule.environments)
        seeds = np.random.SeedSequence([seed, learner.update]).generate_state(shards).tolist()
        # Kept, so that a lost shard's replacement can read it.
        self._table = ray.put(learner.table)
        shard: Any = ray.remote(ShardActor).options(
            num_cpus=0, max_restarts=_SHARD_RESTARTS, max_task_retries=_SHARD_RESTARTS
        )
        self._shards = [
            shard.remote(self._table, schedule.environments // shards, s) for s in seeds
        ]
        replay: Any = ray.remote(ReplayActor).options(num_cpus=0)
        self._replay = replay.remote(schedule.replay_capacity, learner.sampler, seed)

    def fill(self) -> Drawn:
        """Start with an empty replay, and wait for its first experience."""
        filled = self._replay.exchange.remote(0, *self._play(self._schedule.prefill_steps))
        for _ in range(AHEAD):
            self.ask()
        drawn: Drawn = ray.get(filled)
        return drawn

    def restore(self, checkpoint: bytes) -> None:
        """Start from a saved replay. It already holds the rounds that were on their way."""
        ray.get(self._replay.restore.remote(checkpoint))
        for _ in range(AHEAD):
            self.ask(play=False)

    def ask(self, play: bool = True) -> None:
        """Have one more round played with the learner's weights of now, if one is left."""
        if self._asked < self._schedule.rounds:
            played = self._play(self._schedule.steps_per_round) if play else []
            drawn = self._replay.exchange.remote(self._schedule.updates_per_round, *played)
            self._coming.append((drawn, self._learner.update))
            self._asked += 1

    def take(self) -> tuple[Drawn, int]:
        """The next round, and by how many updates its explorer lags the learner."""
        drawn, update = self._coming.popleft()
        return ray.get(drawn), self._learner.update - update

    def save(self) -> tuple[bytes, list[Drawn]]:
        """The replay, and the rounds on their way, whose experience it includes."""
        saved, *coming = ray.get([self._replay.save.remote(), *(ref for ref, _ in self._coming)])
        return saved, coming

    def close(self) -> None:
        for actor in (*self._shards, self._replay):
            ray.kill(actor)

    def _play(self, steps: int) -> list[Any]:
        explorer = ray.put(self._learner.explorer())
        each, extra = divmod(steps, len(self._shards))
        return [
            shard.play.remote(explorer, each + (index < extra))
            for index, shard in enumerate(self._shards)
        ]
