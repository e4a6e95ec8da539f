"""Decisions for rows whose converted values are already in a table."""

from collections.abc import Iterable
from dataclasses import dataclass, replace

import numpy as np

from cwcf_ray.agents.rollout import Outcomes, play
from cwcf_ray.core.arrays import Bools, Floats, Ints
from cwcf_ray.core.threads import one_blas_thread
from cwcf_ray.problem.episodes import STOP, Episodes, round_in_order
from cwcf_ray.problem.states import States
from cwcf_ray.serving.decision import Decisions
from cwcf_ray.serving.policy import Policy


@dataclass(frozen=True)
class Limits:
    """What a command may impose on every row."""

    withheld: Bools
    hard_budget: float | None

    @classmethod
    def of(
        cls, policy: Policy, withheld: Iterable[str] = (), hard_budget: float | None = None
    ) -> "Limits":
        mask = np.zeros(len(policy.prices), bool)
        mask[[reader.index for reader in policy.readers.several(withheld)]] = True
        return cls(mask, policy.budget(hard_budget))

    def withheld_columns(self, policy: Policy) -> list[str]:
        readers = (reader for reader in policy.readers.all if self.withheld[reader.index])
        return [name for reader in readers for name in reader.column_names]


@dataclass(frozen=True)
class Orders:
    # The feature that each row wants next, or STOP if its decision is final.
    features: Ints
    prices: Floats
    decisions: Decisions


def play_table(policy: Policy, values: Floats, limits: Limits) -> Decisions:
    """Decide each row, paying only for the values that the policy looks at."""
    spec = policy.agent.spec
    outcomes = play(policy.agent, values, limits.withheld, limits.hard_budget)
    free = spec.prices.free & ~(spec.unavailable(values) | limits.withheld)
    seen = free.copy()
    rows, steps = np.nonzero(outcomes.purchases != STOP)
    seen[rows, outcomes.purchases[rows, steps]] = True
    return Decisions(spec, outcomes, values, seen, free)


def next_orders(policy: Policy, values: Floats, filled: Bools, limits: Limits) -> Orders:
    """Take one step from what each row has. `filled` marks the cells that were bought.

    They count as purchases, so that discounts and a hard budget hold from one round to the next.
    """
    agent, spec, prices = policy.agent, policy.agent.spec, policy.agent.spec.prices
    answered = np.column_stack([filled[:, r.positions].any(axis=1) for r in policy.readers.all])
    unavailable = (answered & spec.unavailable(values)) | limits.withheld
    known = answered & ~unavailable
    paid = known & ~prices.free
    states = States(prices, known, np.zeros_like(known), unavailable, np.zeros(len(values)))
    episodes = Episodes(states)
    episodes.step(round_in_order(np.arange(len(prices)), paid))
    costs = states.spent
    if limits.hard_budget is not None:
        spent = np.minimum(costs, limits.hard_budget)
        states = replace(states, spent=spent, hard_budget=limits.hard_budget)
    encoded = agent.encoding.encode(values)
    with one_blas_thread():
        choices = agent.choose(encoded, states)
    stated = agent.stated(choices.probabilities, encoded, known)
    free_to_ask = prices.free & ~(known | unavailable)
    wanted = np.where(free_to_ask.any(axis=1), free_to_ask.argmax(axis=1), choices.purchases[:, 0])
    outcomes = Outcomes(choices.predictions, stated, costs, episodes.purchases)
    decisions = Decisions(spec, outcomes, values, known, known & prices.free)
    return Orders(wanted, prices.of(wanted, states.bought), decisions)
