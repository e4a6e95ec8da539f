"""What the training loop asks of a learner.

Training goes in iterations. In one, shards play the learner's latest explorer, replay takes their
records and passes them on, and the learner trains on batches from its mirror of the replay.
Only the learner needs torch.
"""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from cwcf_ray.agents.operating_point import OperatingPoint
from cwcf_ray.training.experience.environments import TrainingTable
from cwcf_ray.training.experience.shard import Explorer
from cwcf_ray.training.metrics import Metrics

if TYPE_CHECKING:
    from cwcf_ray.training.device.mirror import Mirror


@dataclass(frozen=True)
class Schedule:
    iterations: int
    updates_per_iteration: int
    # Environment steps, over all shards. The first iteration is preceded by `prefill_steps`.
    steps_per_iteration: int
    prefill_steps: int
    samples_per_update: int
    environments: int
    replay_capacity: int
    # Validate after every so many iterations, and after the last.
    iterations_per_evaluation: int

    @property
    def replay_ratio(self) -> float:
        """How often a transition is learned from, on average."""
        return self.updates_per_iteration * self.samples_per_update / self.steps_per_iteration


class Learner(ABC):
    schedule: Schedule
    table: TrainingTable
    # Updates made so far.
    update: int = 0
    # `evaluate` may raise this, to end sooner when more training would not help.
    skipped_iterations: int = 0

    @abstractmethod
    def explorer(self) -> Explorer: ...

    @abstractmethod
    def train(self, replay: "Mirror", updates: int) -> Metrics:
        """Make one iteration's updates and return its mean losses. Raises if they diverge."""

    @abstractmethod
    def evaluate(self) -> Metrics:
        """Score on validation rows, as docs/sweeps.md lists, and remember what should be kept."""

    @abstractmethod
    def finish(self) -> list[OperatingPoint]:
        """A policy for each λ and mean budget."""

    @abstractmethod
    def parts(self) -> Mapping[str, Any]:
        """The networks and optimisers, or whatever else has a `state_dict`."""

    def state(self) -> dict[str, Any]:
        """All that changes in training, as tensors and plain values."""
        counts = {"update": self.update, "skipped_rounds": self.skipped_iterations}
        return counts | {k: part.state_dict() for k, part in self.parts().items()}

    def restore(self, state: dict[str, Any]) -> None:
        self.update = state["update"]
        self.skipped_iterations = state.get("skipped_rounds", 0)
        for name, part in self.parts().items():
            part.load_state_dict(state[name])
