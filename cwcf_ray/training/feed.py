"""What keeps a learner supplied with records. `ActorFeed` does the same through Ray actors."""

from cwcf_ray.training.experience.records import Experience
from cwcf_ray.training.experience.replay import Replay
from cwcf_ray.training.experience.shard import Shard
from cwcf_ray.training.learner import Learner


class Feed:
    """A shard and a replay in this process. It plays only when it is asked, so never lags."""

    def __init__(self, learner: Learner, seed: int) -> None:
        self._learner = learner
        self._schedule = schedule = learner.schedule
        self._shard = Shard(learner.table, schedule.environments, seed + learner.update)
        self._replay = Replay(schedule.replay_capacity, len(learner.table.spec.prices))

    def start(self, saved: bytes | None) -> Experience:
        """Fill the replay, or restore one that was saved. Returns all that it then holds."""
        if saved is None:
            return self._record(self._schedule.prefill_steps)
        return self._replay.restore(saved)

    def take(self) -> tuple[Experience, int]:
        """The next iteration's records, and by how many updates their explorer lags."""
        return self._record(self._schedule.steps_per_iteration), 0

    def ask(self) -> None:
        """The learner has new weights, and will want one more iteration."""

    def save(self) -> tuple[bytes, list[Experience]]:
        """The replay, and any iterations on their way, whose experience it includes."""
        return self._replay.save(), []

    def close(self) -> None:
        """End any processes."""

    def _record(self, steps: int) -> Experience:
        return self._replay.add(self._shard.collect(self._learner.explorer(), steps))
