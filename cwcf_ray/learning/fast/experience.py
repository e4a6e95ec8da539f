"""How the fast recipe explores, and how it draws from replay. No torch."""

from dataclasses import dataclass

import numpy as np

from cwcf_ray.acquisition.states import States
from cwcf_ray.arrays import Floats, Ints, Records
from cwcf_ray.learning.roles import Batches, Moves
from cwcf_ray.policy.fast_agent import FastAgent

# Once even the smallest λ would stop, episodes still go on a little, to check that it is right.
_END_WHEN_DONE = 0.4


@dataclass(frozen=True)
class GuidedExplorer:
    agent: FastAgent
    update: int
    epsilon: float
    # This share of the environments buys in proportion to the guide's odds, not by the planner.
    guided_share: float
    guide: Floats
    # The chance that an episode ends at any step.
    hazard: float
    # Whether the planner has learned enough to be asked when to stop.
    may_stop: bool

    def move(self, encoded: Floats, states: States, random: np.random.Generator) -> Moves:
        count, legal = len(states), states.legal()
        guided = round(self.guided_share * count)
        actions = np.zeros(count, np.int64)
        actions[:guided] = _draw(self.guide * legal[:guided], random)
        ending = np.full(count, self.hazard)
        explored = random.random(count) < self.epsilon
        odds = legal.astype(np.float64)
        if guided < count:
            rest = slice(guided, None)
            appraisal = self.agent.appraise(encoded[rest], states.take(rest))
            actions[rest] = appraisal.best
            # Every other exploration tries a near rival of the best purchase.
            odds[rest][::2] *= np.maximum(appraisal.scores[::2], 1e-30) ** 4
            if self.may_stop:
                done = (appraisal.gains <= appraisal.charge[:, None] * self.agent.heads).all(axis=1)
                ending[rest][done] = _END_WHEN_DONE
        actions[explored] = _draw(odds[explored], random)
        ends = (random.random(count) < ending) & states.bought.any(axis=1) | ~legal.any(axis=1)
        actions[ends] = legal.shape[1]
        return Moves(actions, explored)


def _draw(odds: Floats, random: np.random.Generator) -> Ints:
    totals = odds.cumsum(axis=1)
    drawn: Ints = (totals > random.random((len(odds), 1)) * totals[:, -1:]).argmax(axis=1)
    return drawn


@dataclass(frozen=True)
class StatesAndWindows:
    """Single states for the classifier, and runs of consecutive steps for the planner."""

    states: int
    windows: int
    window: int
    # The planner learns from this row of the table onwards.
    first_planner_row: int

    def __call__(self, records: Records, updates: int, random: np.random.Generator) -> Batches:
        states = records.take(random.integers(len(records), size=(updates, self.states)))
        eligible = np.flatnonzero(records["row"] >= self.first_planner_row)
        # Updates x place in the window x windows. A window may run on into the next episode.
        starts = random.integers(len(eligible), size=(updates, 1, self.windows))
        index = eligible.take(starts + np.arange(self.window)[:, None], mode="wrap")
        return {"states": states, "windows": records.take(index.reshape(updates, -1))}
