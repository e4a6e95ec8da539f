"""How the paper's recipe explores, and how it draws from replay. No torch."""

from dataclasses import dataclass

import numpy as np

from cwcf_ray.agents.q_agent import QAgent
from cwcf_ray.core.arrays import Floats, Records
from cwcf_ray.problem.states import States
from cwcf_ray.training.parts import Batches, Moves


@dataclass(frozen=True)
class EpsilonGreedy:
    agent: QAgent
    epsilon: float

    def move(self, encoded: Floats, states: States, random: np.random.Generator) -> Moves:
        values = self.agent.values(encoded, states)
        actions = values.argmax(axis=1)
        explored = random.random(len(states)) < self.epsilon
        legal = values[explored] > -np.inf
        actions[explored] = (legal * (1 + random.random(legal.shape, np.float32))).argmax(axis=1)
        return Moves(actions, explored)


@dataclass(frozen=True)
class Transitions:
    """Uniform steps, each with the step after it. An episode's last step gets itself."""

    batch: int

    def __call__(self, records: Records, updates: int, random: np.random.Generator) -> Batches:
        index = random.integers(len(records), size=(updates, self.batch))
        now = records.take(index)
        return {"now": now, "next": records.take(index + (now["steps_left"] > 0), mode="wrap")}
