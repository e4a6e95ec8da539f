"""A shard plays episodes for replay. It needs numpy alone."""

import math
import time
from typing import NamedTuple, Protocol

import numpy as np

from cwcf_ray.core.arrays import Bools, Floats, Ints
from cwcf_ray.problem.states import States
from cwcf_ray.training.experience.environments import Environments, TrainingTable
from cwcf_ray.training.experience.records import Experience


class Moves(NamedTuple):
    # A feature to buy or, to end the episode, the number of features plus a class.
    actions: Ints
    explored: Bools


class Explorer(Protocol):
    """A snapshot of the learner's policy with its way of exploring, in numpy alone."""

    def move(self, encoded: Floats, states: States, random: np.random.Generator) -> Moves: ...


class Shard:
    def __init__(self, table: TrainingTable, environments: int, seed: int) -> None:
        self._random = np.random.default_rng([seed, 1])
        self._environments = Environments(table, environments, self._random)
        self._count = environments
        self._asked = 0
        self.steps = 0

    def collect(self, explorer: Explorer, steps: int) -> Experience:
        """Make `steps` more steps, and return the episodes that ended, with what they took.

        All environments step together, so any excess is taken off the next call.
        """
        environments, begun, before = self._environments, time.perf_counter(), self.steps
        self._asked += steps
        for _ in range(math.ceil((self._asked - self.steps) / self._count)):
            moves = explorer.move(environments.encoded, environments.states, self._random)
            environments.step(*moves)
            self.steps += self._count
        records = environments.take_finished()
        counts = {"transitions": self.steps - before, "seconds/play": time.perf_counter() - begun}
        return Experience(records, counts)
