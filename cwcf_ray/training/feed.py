"""What keeps a learner supplied with batches. `ActorFeed` does the same through Ray actors."""

from cwcf_ray.training.parts import Drawn, Learner, Metrics
from cwcf_ray.training.replay import Replay
from cwcf_ray.training.shard import Shard


class Feed:
    """A shard and a replay in this process. It plays each round as it is taken, so never lags."""

    def __init__(self, learner: Learner, seed: int) -> None:
        self._learner = learner
        self._schedule = schedule = learner.schedule
        self._shard = Shard(learner.table, schedule.environments, seed + learner.update)
        self._replay = Replay(schedule.replay_capacity, learner.sampler, seed)

    def start(self, saved: bytes | None) -> Metrics:
        """Fill the replay, or restore one that was saved. Returns what that took."""
        if saved is None:
            return self._exchange(0, self._schedule.prefill_steps).counts
        self._replay.restore(saved)
        return {}

    def take(self) -> tuple[Drawn, int]:
        """The next round, and by how many updates its explorer lags the learner."""
        return self._exchange(self._schedule.updates_per_round, self._schedule.steps_per_round), 0

    def ask(self) -> None:
        """The learner has new weights, and will want one more round."""

    def save(self) -> tuple[bytes, list[Drawn]]:
        """The replay, and any rounds on their way, whose experience it includes."""
        return self._replay.save(), []

    def close(self) -> None:
        """End any processes."""

    def _exchange(self, updates: int, steps: int) -> Drawn:
        return self._replay.exchange(updates, self._shard.collect(self._learner.explorer(), steps))
