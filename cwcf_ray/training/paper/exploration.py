"""How the paper's recipe explores. No torch."""

from dataclasses import dataclass

import numpy as np

from cwcf_ray.agents.kinds.q import QAgent
from cwcf_ray.core.arrays import Floats, Ints, pick
from cwcf_ray.problem.states import States
from cwcf_ray.training.experience.shard import Moves

# The chances that `NearGreedy`'s random move is an answer, that it buys where the policy would
# answer, and that it buys one of the few best features. Each of those is likelier than the next.
_ANSWER, _OVERRUN, _RUNNER_UP, _NEXT_BEST = 0.2, 0.4, 0.1, 0.7


@dataclass(frozen=True)
class EpsilonGreedy:
    agent: QAgent
    epsilon: float

    def move(self, encoded: Floats, states: States, random: np.random.Generator) -> Moves:
        values = self.agent.values(encoded, states)
        actions = values.argmax(axis=1)
        explored = random.random(len(states)) < self.epsilon
        actions[explored] = _any_legal(values[explored], random)
        return Moves(actions, explored)


@dataclass(frozen=True)
class NearGreedy(EpsilonGreedy):
    """Most features are of no use, so it mostly tries the next best ones, and one purchase more."""

    def move(self, encoded: Floats, states: States, random: np.random.Generator) -> Moves:
        values = self.agent.values(encoded, states)
        buying, greedy = values[:, : len(states.prices)], values.argmax(axis=1)
        choices = (buying > -np.inf).sum(axis=1)
        chances = np.array([self.epsilon, _ANSWER, _OVERRUN, _RUNNER_UP])[:, None]
        at_random, answers, overruns, varies = random.random((4, len(states))) < chances
        actions = np.where(overruns & (choices > 0), buying.argmax(axis=1), greedy)
        varied = np.flatnonzero(varies & (choices > 0))
        places = np.minimum(random.geometric(1 - _NEXT_BEST, len(varied)), choices[varied]) - 1
        actions[varied] = pick(np.argsort(-buying[varied], axis=1), places)
        buying[answers] = -np.inf
        actions[at_random] = _any_legal(values[at_random], random)
        return Moves(actions, actions != greedy)


def _any_legal(values: Floats, random: np.random.Generator) -> Ints:
    legal = values > -np.inf
    actions: Ints = (legal * (1 + random.random(legal.shape, np.float32))).argmax(axis=1)
    return actions
