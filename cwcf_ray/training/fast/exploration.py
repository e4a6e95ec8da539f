"""How the fast recipe explores. No torch."""

from dataclasses import dataclass

import numpy as np

from cwcf_ray.agents.kinds.fast import FastAgent, ranking_prices
from cwcf_ray.core.arrays import Floats, Ints
from cwcf_ray.problem.prices import PriceList
from cwcf_ray.problem.states import States
from cwcf_ray.training.experience.shard import Moves

# An episode's chance of ending grows to this as more of the λ would stop. So training dwells on the
# states that many of them reach, and still looks a little beyond where they all stop.
_END_WHEN_DONE = 0.5


def warm_start_odds(prices: PriceList, importances: Floats, price_power: float) -> Floats:
    """How likely each feature is to be bought next, before the planner has learned."""
    odds: Floats = (importances / ranking_prices(prices.costs, prices.largest, price_power)) ** 2
    return odds


@dataclass(frozen=True)
class FastExplorer:
    agent: FastAgent
    epsilon: float
    # This share of the environments buys by the warm start's odds, not by the planner.
    warm_start_share: float
    warm_start_odds: Floats
    # The chance that an episode ends at any step.
    hazard: float
    # Whether the planner has learned enough to be asked when to stop.
    may_stop: bool
    # The higher, the longer episodes go on for the sake of the smallest λ alone.
    patience: float

    def move(self, encoded: Floats, states: States, random: np.random.Generator) -> Moves:
        count, legal = len(states), states.legal()
        warm = round(self.warm_start_share * count)
        actions = np.zeros(count, np.int64)
        # Training's episodes have no limit on rounds.
        goals = _draw(self.warm_start_odds * states.goals()[:warm], random)
        actions[:warm] = states.prices.prerequisites.first_steps(goals, states.known[:warm])
        ending = np.full(count, self.hazard)
        explored = random.random(count) < self.epsilon
        odds = legal.astype(np.float64)
        if warm < count:
            rest = slice(warm, None)
            values = self.agent.action_values(encoded[rest], states.take(rest))
            actions[rest] = values.best
            # Every other exploration tries a near rival of the best purchase.
            odds[rest][::2] *= np.maximum(values.scores[::2], 1e-30) ** 4
            if self.may_stop:
                done = values.continuations <= values.charge[:, None] * self.agent.trained_lambdas
                ending[rest] += _END_WHEN_DONE * done.mean(axis=1) ** self.patience
        actions[explored] = _draw(odds[explored], random)
        ends = (random.random(count) < ending) & states.bought.any(axis=1) | ~legal.any(axis=1)
        actions[ends] = legal.shape[1]
        return Moves(actions, explored)


def _draw(odds: Floats, random: np.random.Generator) -> Ints:
    totals = odds.cumsum(axis=1)
    drawn: Ints = (totals > random.random((len(odds), 1)) * totals[:, -1:]).argmax(axis=1)
    return drawn
