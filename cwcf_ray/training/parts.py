"""The parts of training, and what each may ask of the others.

Training goes in rounds. In one, shards play the learner's latest explorer, replay takes their
records and draws batches, and the learner trains on those. Only the learner needs torch.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol, TypeAlias

import numpy as np

from cwcf_ray.agents.agent import Agent
from cwcf_ray.core.arrays import Bools, Floats, Ints, Records
from cwcf_ray.problem.states import States
from cwcf_ray.training.environments import TrainingTable

# Named arrays of records. The first axis of each counts updates.
Batches: TypeAlias = dict[str, Records]
# Draws batches for some number of updates from the stored records.
Sampler: TypeAlias = Callable[[Records, int, np.random.Generator], Batches]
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
    def updates(self) -> int:
        return self.rounds * self.updates_per_round

    @property
    def replay_ratio(self) -> float:
        """How often a transition is learned from, on average."""
        return self.updates_per_round * self.samples_per_update / self.steps_per_round


class Moves(NamedTuple):
    # A feature to buy or, to end the episode, the number of features plus a class.
    actions: Ints
    explored: Bools


class Explorer(Protocol):
    """A snapshot of the learner's policy with its way of exploring, in numpy alone."""

    # How many updates the learner had made when it took the snapshot.
    @property
    def update(self) -> int: ...

    def move(self, encoded: Floats, states: States, random: np.random.Generator) -> Moves: ...


@dataclass(frozen=True)
class TrainedPoint:
    """A finished policy, made for one λ or for one mean budget."""

    agent: Agent
    lam: float | None = None
    mean_budget: float | None = None


class Learner(Protocol):
    schedule: Schedule
    table: TrainingTable
    sampler: Sampler
    # Updates made so far.
    update: int

    def resolved(self) -> dict[str, Any]:
        """The settings in force, with every choice filled in, as JSON values."""

    def explorer(self) -> Explorer: ...

    def train(self, batches: Batches) -> Metrics:
        """Make one round's updates and return its mean losses. Raises if they diverge."""

    def evaluate(self) -> Metrics:
        """Score on validation rows, and remember what should be kept.

        For each λ there are `lambda_<λ>/validation_` + `objective`, `error`, `accuracy`, `cost`
        and `purchases`. The initial state's values are `initial_value/predict_best`,
        `initial_value/buy_best` and `initial_value/buy_worst`.
        """

    def finish(self) -> list[TrainedPoint]: ...

    def save(self) -> bytes:
        """A checkpoint that `start_learner` can resume from."""
