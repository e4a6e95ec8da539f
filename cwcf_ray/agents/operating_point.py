"""A trained policy for one λ or budget, or a baseline's like of one, on its way to be scored."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Self, TypeAlias

from cwcf_ray.agents.agent import Agent
from cwcf_ray.agents.predictors.encoding import Encoding
from cwcf_ray.agents.rollout import Outcomes, play
from cwcf_ray.core.arrays import Floats
from cwcf_ray.decision.fitting import Ends, fit_rule, needs_fitting, with_threshold
from cwcf_ray.decision.rule import Conclusions
from cwcf_ray.problem.problem import Problem, ProblemSpec

Player: TypeAlias = Callable[[Floats], Outcomes]
Play: TypeAlias = Callable[[Agent, Floats], Outcomes]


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
    # If the agent learned from the validation rows: the part of it that did not, which stops
    # where it spends as the agent does.
    held_out: Agent | None = None
    # A sentence on why it doesn't fill its mean budget, if it doesn't.
    why_unspent: str = ""
    # Short cuts that play the agent and its held-out part, with whatever rule those have.
    rollout: Play = play
    held_out_rollout: Play = play

    def play(self, values: Floats) -> Outcomes:
        if self.player:
            return self.player(values)
        assert self.agent is not None
        return self.rollout(self.agent, values)

    def validate(self, values: Floats) -> Outcomes:
        """`play` for the validation rows. What answers them never learned from them."""
        played = self.play(values)
        if self.held_out is None:
            return played
        unseen = self.held_out_rollout(self.held_out, values)
        return replace(played, **{name: getattr(unseen, name) for name in Conclusions._fields})

    def with_fitted_rule(self, problem: Problem) -> Self:
        """Every point gets this before it is scored or saved."""
        spec, data, agent = problem.spec, problem.data, self.agent
        if not needs_fitting(spec.rule, data):
            return self
        if agent is None:
            # It can't be saved, so it is never recommended, and needs only one threshold.
            ends = partial(_ends, spec, Encoding.raw(spec.prices), self.play)
            rule = fit_rule(spec.rule, data, ends, ends, unweight=True)
            return replace(self, player=partial(_concluded, replace(spec, rule=rule), self.play))
        judge = self.held_out or agent
        ends, held = (partial(_ends, spec, a.encoding, partial(play, a)) for a in (agent, judge))
        rule = fit_rule(spec.rule, data, ends, held, unweight=not agent.states_true_odds)
        # The validation rows choose among policies. They get a threshold of their own, so that the
        # choice can't favour a policy that was lucky on the rows that were set aside.
        held_out = judge.with_rule(with_threshold(rule, held, data.validation))
        # A player is a short cut that knows no rule, so the agent itself plays from here on.
        rollout = self.held_out_rollout if self.held_out else self.rollout
        fitted = replace(self, agent=agent.with_rule(rule), player=None)
        return replace(fitted, held_out=held_out, held_out_rollout=rollout)

    def without_short_cuts(self) -> Self:
        """For rows that are played only once."""
        return self if self.agent is None else replace(self, player=None, rollout=play)


def _ends(spec: ProblemSpec, encoding: Encoding, player: Player, values: Floats) -> Ends:
    return _ends_of(spec, encoding, player(values), values)


def _ends_of(spec: ProblemSpec, encoding: Encoding, played: Outcomes, values: Floats) -> Ends:
    known = played.with_purchases(spec.start(values).known) & ~spec.empty(values)
    known = known[:, encoding.feature_of_channel]
    return Ends(played.predictions, played.probabilities, encoding.encode(values), known)


def concluded(spec: ProblemSpec, encoding: Encoding, played: Outcomes, values: Floats) -> Outcomes:
    """From outcomes that no decision rule has touched."""
    if spec.rule.changes_nothing:
        return played
    told = spec.rule.conclude(*_ends_of(spec, encoding, played, values))
    return replace(played, **told._asdict())


def _concluded(spec: ProblemSpec, player: Player, values: Floats) -> Outcomes:
    return concluded(spec, Encoding.raw(spec.prices), player(values), values)
