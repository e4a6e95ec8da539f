"""How the paper's recipe explores. No torch."""

from dataclasses import dataclass

import numpy as np

from cwcf_ray.agents.kinds.q import QAgent
from cwcf_ray.core.arrays import Floats
from cwcf_ray.problem.states import States
from cwcf_ray.training.experience.shard import Moves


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
