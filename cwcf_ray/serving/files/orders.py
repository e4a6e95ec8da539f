"""What each row of a table should order next, where a blank is a value that isn't bought yet."""

from dataclasses import dataclass, replace

import numpy as np

from cwcf_ray.agents.agent import Agent
from cwcf_ray.agents.rollout import Outcomes
from cwcf_ray.core.arrays import Bools, Floats, Ints
from cwcf_ray.core.threads import one_blas_thread
from cwcf_ray.problem.episodes import STOP, Episodes, round_in_order, within_budget
from cwcf_ray.problem.states import States
from cwcf_ray.serving.cases.decision import Decisions
from cwcf_ray.serving.cases.limits import Limits


@dataclass(frozen=True)
class Orders:
    # Each row's next round, padded with STOP. It is empty if the decision is final.
    rounds: Ints
    # What its first feature costs, and what all of it does.
    prices: Floats
    round_costs: Floats
    decisions: Decisions

    @property
    def features(self) -> Ints:
        return self.rounds[:, 0]


def next_orders(
    limits: Limits, values: Floats, filled: Bools, charges: Floats | None = None
) -> Orders:
    """Take one step from what each row has. `filled` marks the cells that were bought.

    They count as purchases, so that discounts and a hard budget hold from one round to the next.
    """
    policy = limits.policy
    agent, spec, prices = policy.agent, policy.agent.spec, policy.agent.spec.prices
    answered = np.column_stack([filled[:, r.positions].any(axis=1) for r in policy.readers.all])
    unavailable = (answered & spec.unavailable(values)) | limits.withheld
    came, everything = answered & ~unavailable, np.arange(len(prices))
    start = replace(spec.start(values, charges=charges), hard_budget=limits.hard_budget).under(
        limits.terms
    )
    budget = start.hard_budget
    start = replace(start, known=came & prices.free, unavailable=unavailable, hard_budget=None)
    paid = Episodes(replace(start, limits=None))
    paid.step(round_in_order(everything, came & ~prices.free))
    states, costs = paid.states, paid.states.spent
    if budget is not None:
        states = replace(states, spent=np.minimum(costs, np.ravel(budget)), hard_budget=budget)

    encoded = agent.encoding.encode(values)
    with one_blas_thread():
        seen, awaited = _replay(agent, encoded, states, limits) if spec.limits else (states, None)
        choices = agent.choose(encoded, seen)
        wanted = choices.purchases if awaited is None else awaited
        wanted = np.pad(wanted, ((0, 0), (0, len(prices) - wanted.shape[1])), constant_values=STOP)
        may_change = prices.support or prices.prerequisites or states.terms
        if may_change and not (spec.limits or agent.buys_singly):
            # Part of a round can change what may be bought, but a round that has begun goes on.
            replayed, awaited = _replay(agent, encoded, states, limits)
            follows = (replayed.bought == states.bought).all(axis=1, keepdims=True)
            wanted = np.where(follows, awaited, wanted)
        if prices.forecasts:
            # What a purchase was expected to cost depends on those before it.
            again = Episodes(_replay(agent, encoded, states, limits)[0])
            again.step(round_in_order(everything, states.bought & ~again.states.bought))
            costs = again.states.spent
    free = round_in_order(everything, prices.free & ~(came | unavailable))
    wanted = np.where(free[:, :1] != STOP, free, wanted)

    after = Episodes(replace(states.take(np.arange(len(values))), hard_budget=None, charges=None))
    after.step(wanted)
    ends = agent.end(choices.predictions, choices.probabilities, encoded, seen)
    outcomes = Outcomes(*ends[:2], costs, paid.purchases, referred=ends.referred)
    decisions = Decisions.of(spec, outcomes, values, came, came & prices.free)
    first = states.quoted.of(wanted[:, 0], states.bought)
    return Orders(wanted, first, after.states.spent - states.spent, decisions)


def _replay(agent: Agent, encoded: Floats, now: States, limits: Limits) -> tuple[States, Ints]:
    """A table doesn't say how many rounds its rows have had, so play them from the start.

    Returns where each row stops, and what it still awaits of the round that it is in.
    """
    prices, answered = now.prices, now.known | now.unavailable
    absent = (prices.free & ~now.known) | limits.withheld
    start = States.start(prices, absent, now.hard_budget, None, agent.spec.limits)
    start.charges, start.forecasts = now.charges, now.forecasts
    episodes = Episodes(replace(start, met=now.met, empty=now.empty, terms=now.terms))
    states, awaited = episodes.states, np.full(now.known.shape, STOP)

    def choose(rows: Ints) -> Ints:
        wanted = agent.choose(encoded[rows], states.take(rows)).purchases
        return np.where(awaited[rows, :1] == STOP, wanted, STOP)

    def buy(rows: Ints, wanted: Ints) -> None:
        at, asked = (rows[:, None], wanted), wanted != STOP
        episodes.charge_round(rows, np.where(now.bought[at], wanted, STOP))
        row, place = np.nonzero(asked & now.unavailable[at])
        states.unavailable[rows[row], wanted[row, place]] = True
        lacking = asked & ~answered[at]
        row, place = np.nonzero(lacking)
        awaited[rows[row], lacking.cumsum(axis=1)[row, place] - 1] = wanted[row, place]

    episodes.until_done(choose, buy)
    # Cells that it never asked for may have used up the budget. It must then answer as it stands.
    affordable = within_budget(awaited, now)
    is_stuck = affordable[:, :1] != awaited[:, :1]
    states.unavailable |= is_stuck & ~states.known
    return states, affordable
