"""A shard plays episodes for replay. It needs numpy alone."""

import math
import time

import numpy as np

from cwcf_ray.core.arrays import Records
from cwcf_ray.training.environments import Environments, TrainingTable
from cwcf_ray.training.parts import Experience, Explorer


class Shard:
    def __init__(self, table: TrainingTable, environments: int, seed: int) -> None:
        self._random = np.random.default_rng([seed, 1])
        self._environments = Environments(table, environments, self._random)
        self._count = environments
        self._asked = 0
        self.steps = 0

    def collect(self, explorer: Explorer, steps: int) -> Experience:
        """`play`, with what it took."""
        begun, before = time.perf_counter(), self.steps
        records = self.play(explorer, steps)
        counts = {"transitions": self.steps - before, "seconds/play": time.perf_counter() - begun}
        return Experience(records, counts)

    def play(self, explorer: Explorer, steps: int) -> Records:
        """Make `steps` more steps, and return the episodes that ended.

        All environments step together, so any excess is taken off the next call.
        """
        environments = self._environments
        self._asked += steps
        for _ in range(math.ceil((self._asked - self.steps) / self._count)):
            moves = explorer.move(environments.encoded, environments.states, self._random)
            environments.step(*moves)
            self.steps += self._count
        return environments.take_finished()
