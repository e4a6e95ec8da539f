"""A trained policy for one λ or budget, or a baseline's like of one, on its way to be scored."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Self, TypeAlias

import numpy as np

from cwcf_ray.agents.agent import Agent
from cwcf_ray.agents.predictors.encoding import Encoding
from cwcf_ray.agents.rollout import Outcomes, chunks, play
from cwcf_ray.core.arrays import Floats
from cwcf_ray.decision.fitting import Ends, fit_rule, needs_fitting
from cwcf_ray.problem.episodes import STOP
from cwcf_ray.problem.problem import Problem, ProblemSpec

Player: TypeAlias = Callable[[Floats], Outcomes]


@dataclass(frozen=True)
class OperatingPoint:
    # None if it can't be saved as a policy.
    agent: Agent | None
    # What it was made for, or else what tells it from a baseline's other points.
    lam: float | None = None
    mean_budget: float | None = None
    detail: str = ""
    # Plays raw values in the agent's place.
    player: Player | None = None
    # If the agent learned from the validation rows: the part of it that did not.
    held_out: Agent | None = None

    def play(self, values: Floats) -> Outcomes:
        if self.player:
            return self.player(values)
        assert self.agent is not None
        return play(self.agent, values)

    def validate(self, values: Floats) -> Outcomes:
        """`play` for the validation rows, by something that never learned from them."""
        return play(self.held_out, values) if self.held_out else self.play(values)

    def with_fitted_rule(self, problem: Problem) -> Self:
        """Every point gets this before it is scored or saved."""
        spec, agent = problem.spec, self.agent
        if not needs_fitting(spec.rule, problem.data):
            return self
        encoding = agent.encoding if agent else Encoding.raw(spec.prices)
        ends, held_ends = (partial(_ends, spec, encoding, p) for p in (self.play, self.validate))
        unweight = agent is None or not agent.states_true_odds
        rule, validation_rule = fit_rule(spec.rule, problem.data, ends, held_ends, unweight)
        # A point that can't be saved is never recommended, so it needs only one threshold.
        held_out = self.held_out or (None if validation_rule is rule else agent)
        fitted = replace(spec, rule=rule)
        return replace(
            self,
            agent=agent and agent.with_rule(rule),
            held_out=held_out and held_out.with_rule(validation_rule),
            player=self.player and partial(_concluded, fitted, encoding, self.player),
        )


def _ends(spec: ProblemSpec, encoding: Encoding, player: Player, values: Floats) -> Ends:
    return _ends_of(spec, encoding, player(values), values, slice(None))


def _ends_of(
    spec: ProblemSpec, encoding: Encoding, played: Outcomes, values: Floats, at: slice
) -> Ends:
    known, purchases = spec.start(values[at]).known, played.purchases[at]
    rows, steps = np.nonzero(purchases != STOP)
    known[rows, purchases[rows, steps]] = True
    seen = encoding.encode(values[at]), known[:, encoding.feature_of_channel]
    return Ends(played.predictions[at], played.probabilities[at], *seen)


def _concluded(spec: ProblemSpec, encoding: Encoding, player: Player, values: Floats) -> Outcomes:
    played = player(values)
    ends = (_ends_of(spec, encoding, played, values, at) for at in chunks(len(values)))
    answers, beliefs, referred = zip(*(spec.rule.conclude(*each) for each in ends), strict=True)
    return replace(
        played,
        predictions=np.concatenate(answers),
        probabilities=np.concatenate(beliefs),
        referred=None if referred[0] is None else np.concatenate(referred),
    )
