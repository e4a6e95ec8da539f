"""Play a training's policies for all its λ at once. They differ only in where they stop."""

import weakref
from collections.abc import Iterable

import numpy as np

from cwcf_ray.agents.agent import Agent
from cwcf_ray.agents.kinds.fast import FastAgent
from cwcf_ray.agents.operating_point import concluded
from cwcf_ray.agents.rollout import Outcomes, chunks, play
from cwcf_ray.core.arrays import Floats, Ints
from cwcf_ray.core.spare_cores import side_by_side
from cwcf_ray.problem.episodes import STOP, Episodes
from cwcf_ray.training.fast.stopping.curve import Ends, ends_of, one_at_a_time

# Some rows' purchases under the λ that buys most, and where they end under each.
_Pass = tuple[Ints, Ends]
# With fewer, the last steps have too few rows left to be worth their calls.
_ROWS = 4096


class OnePass:
    """It keeps what it found of an array of rows for as long as that array lives."""

    def __init__(self, agents: Iterable[Agent]) -> None:
        self._agents = [agent for agent in agents if isinstance(agent, FastAgent)]
        self._lambdas = np.array([agent.stop_lambda for agent in self._agents])
        self._passes: list[tuple[weakref.ref[Floats], list[_Pass]]] = []

    def __call__(self, agent: Agent, values: Floats) -> Outcomes:
        """`play`, for one of its agents, which may since have got a decision rule of its own."""
        if not (isinstance(agent, FastAgent) and len(values)):
            return play(agent, values)
        setting = self._lambdas.tolist().index(agent.stop_lambda)
        parts = [_outcomes(agent, setting, *part) for part in self._passes_of(values)]
        return concluded(agent.spec, agent.encoding, Outcomes.join(parts), values)

    def _passes_of(self, values: Floats) -> list[_Pass]:
        self._passes = [(seen, passes) for seen, passes in self._passes if seen() is not None]
        for seen, passes in self._passes:
            if seen() is values:
                return passes
        passes = list(side_by_side(self._pass, (values[at] for at in chunks(len(values), _ROWS))))
        self._passes.append((weakref.ref(values), passes))
        return passes

    def _pass(self, values: Floats) -> _Pass:
        agent = self._agents[0]
        encoded, episodes = agent.encoding.encode(values), Episodes(agent.spec.start(values))
        steps = one_at_a_time(agent, encoded, episodes, self._lambdas)
        ends = ends_of(agent, encoded, steps, len(self._lambdas))
        return episodes.purchases, ends


def _outcomes(agent: FastAgent, setting: int, purchases: Ints, ends: Ends) -> Outcomes:
    at = ends.places[setting]
    logits, counts = ends.logits[at], ends.purchases[at]
    made = np.arange(counts.max()) < counts[:, None]
    own = np.where(made, purchases[:, : counts.max()], STOP)
    answers = agent.predictions(logits), agent.probabilities(logits)
    return Outcomes(*answers, ends.costs[at], own, ends.rounds[at], ends.latencies[at])
