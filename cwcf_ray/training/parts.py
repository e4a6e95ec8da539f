"""The parts of training, and what each may ask of the others.

Training goes in rounds. In one, shards play the learner's latest explorer, replay takes their
records and passes them on, and the learner trains on batches from its mirror of the replay.
Only the learner needs torch.
"""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NamedTuple, Protocol, TypeAlias

import numpy as np

from cwcf_ray.agents.operating_point import OperatingPoint
from cwcf_ray.core.arrays import Bools, Floats, Ints, Records
from cwcf_ray.problem.states import States
from cwcf_ray.training.environments import TrainingTable

if TYPE_CHECKING:
    from cwcf_ray.training.mirror import Mirror

Metrics: TypeAlias = dict[str, float]


@dataclass(frozen=True)
class Schedule:
    rounds: int
    updates_per_round: int
    # Environment steps, over all shards. The first round is preceded by `prefill_steps`.
    steps_per_round: int
    prefill_steps: int
    samples_per_update: int
    environments: int
    replay_capacity: int
    # Validate after every so many rounds, and after the last.
    rounds_per_evaluation: int

    @property
    def replay_ratio(self) -> float:
        """How often a transition is learned from, on average."""
        return self.updates_per_round * self.samples_per_update / self.steps_per_round


class Experience(NamedTuple):
    records: Records
    # What to add to the trial's running totals.
    counts: Metrics


class Moves(NamedTuple):
    # A feature to buy or, to end the episode, the number of features plus a class.
    actions: Ints
    explored: Bools


class Explorer(Protocol):
    """A snapshot of the learner's policy with its way of exploring, in numpy alone."""

    def move(self, encoded: Floats, states: States, random: np.random.Generator) -> Moves: ...


class Learner(ABC):
    schedule: Schedule
    table: TrainingTable
    # Updates made so far.
    update: int = 0
    # `evaluate` may raise this, to end sooner when more training would not help.
    skipped_rounds: int = 0

    @abstractmethod
    def explorer(self) -> Explorer: ...

    @abstractmethod
    def train(self, replay: "Mirror", updates: int) -> Metrics:
        """Make one round's updates and return its mean losses. Raises if they diverge."""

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
        counts = {"update": self.update, "skipped_rounds": self.skipped_rounds}
        return counts | {k: part.state_dict() for k, part in self.parts().items()}

    def restore(self, state: dict[str, Any]) -> None:
        self.update = state["update"]
        self.skipped_rounds = state.get("skipped_rounds", 0)
        for name, part in self.parts().items():
            part.load_state_dict(state[name])
