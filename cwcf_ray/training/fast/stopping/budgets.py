"""Choose the stop that makes the most of each mean budget, and say why where none fills it."""

import math
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from cwcf_ray.agents.kinds.fast import FastAgent
from cwcf_ray.core.arrays import Floats
from cwcf_ray.core.text import rounded
from cwcf_ray.results.selection.choice import ROUNDING
from cwcf_ray.training.fast.stopping.calibration import can_judge, excess, row_losses
from cwcf_ray.training.fast.stopping.costs import MEASURED_ROWS, NewRowCosts, Tried, matched, search
from cwcf_ray.training.fast.stopping.curve import HeldOut
from cwcf_ray.training.fast.stopping.grid import StopGrid, spaced_lambdas
from cwcf_ray.training.fast.stopping.ladder import ladder

# See `FastAgent.tie_spread`.
_TIE_SPREAD = 0.03
# The most purchases that every row may be made to make. After so many, few rows share a state.
_MOST_FORCED = 3
# A tight budget may go further on cheap features, and a loose one on telling ones.
_POWERS = (1.4, 0.7)
# The search for a stop ends once it leaves so little of the budget. Under the second it is full.
_CLOSE, _FULL = 0.005, 0.03
# A budget's stop is weighed against the cheaper ones among every so many of the spaced λ.
_STRIDE = 12


class Choice(NamedTuple):
    budget: float
    # A position among the grids, and one in that grid.
    grid: int
    setting: int
    why_unspent: str


class _Way(NamedTuple):
    """How a policy for a budget differs from one for a λ."""

    # The purchases that every row makes, whatever they are worth.
    forced: int = 0
    # A factor on the power of the price by which purchases are ranked.
    power: float = 1.0

    def of(self, agent: FastAgent) -> FastAgent:
        least = self.forced and self.forced + int(agent.spec.prices.free.sum())
        power = agent.price_power * self.power
        return replace(agent, tie_spread=_TIE_SPREAD, least_known=least, price_power=power)


class _Stop(NamedTuple):
    way: _Way
    lam: float
    cost: float

    @classmethod
    def at(cls, way: _Way, tried: Tried, at: int) -> "_Stop":
        at = tried.middle_of_its_like(at)
        return cls(way, tried.lambdas.item(at), tried.costs.item(at))


class _Options(NamedTuple):
    """What a budget could buy."""

    budget: float
    # The fullest stop of each way that was tried, from the plain one.
    stops: tuple[_Stop, ...] = ()
    # The least cost beyond the budget.
    beyond: float = math.inf

    @property
    def fullest(self) -> _Stop:
        return max((stop for stop in self.stops if stop.way.power == 1), key=lambda s: s.cost)

    def is_filled_by(self, stop: _Stop) -> bool:
        return stop.cost >= (1 - _FULL) * self.budget

    @property
    def is_short_of_a_step(self) -> bool:
        return not self.is_filled_by(self.fullest) and self.beyond < math.inf

    def plus(self, way: _Way, tried: Tried) -> "_Options":
        stop, most = _Stop.at(way, tried, tried.fullest(self.budget)), self.budget * ROUNDING
        least = self.fullest.cost + _FULL * self.budget if way.forced else 0
        stops = (*self.stops, stop) if least <= stop.cost <= most else self.stops
        beyond = tried.costs[tried.costs > most].min(initial=self.beyond)
        return _Options(self.budget, stops, beyond)

    def why_unspent(self, chosen: _Stop) -> str:
        if self.is_filled_by(chosen):
            return ""
        if chosen.cost < max(stop.cost for stop in self.stops) - _FULL * self.budget:
            return "Held-out rows showed no gain from spending more."
        if self.beyond == math.inf:
            return "No further purchase is expected to help."
        return (
            "Cases that look alike must buy alike, as all do before anything is known, "
            f"so the next dearer policy would spend {rounded(self.beyond)}."
        )


class _Finder:
    """It goes by costs alone."""

    def __init__(self, grid: StopGrid, training: HeldOut | None) -> None:
        self._policy, self._lambdas = grid.policy, spaced_lambdas(grid.parts[0])
        self._costs = NewRowCosts(grid.parts, training, self._lambdas)
        self._plain = self._tried(_Way(), self._lambdas)
        prices = grid.policy.spec.prices
        self._paid = prices.costs[grid.policy.readable & (prices.costs > 0)]
        # Rounds are not chosen by the ranking.
        ranks_by_price = grid.policy.price_power and not grid.parts[0].rounds
        self._powers = _POWERS if ranks_by_price and len(set(self._paid)) > 1 else ()

    def rungs(self) -> list[float]:
        ways = (_Way(1, power) for power in (1, *self._powers))
        firsts = [self._tried(way, self._lambdas[-2:-1]).costs for way in ways]
        return ladder(np.append(self._plain.costs, firsts), min(self._paid, default=1))

    def spread(self) -> list[_Stop]:
        """From the cheapest."""
        return [_Stop.at(_Way(), self._plain, at) for at in range(len(self._lambdas))[::-_STRIDE]]

    def options(self, budgets: Sequence[float], other_powers: bool) -> list[_Options]:
        options = self._with(_Way(), self._plain, list(map(_Options, budgets)))
        for way in map(_Way, range(1, _MOST_FORCED + 1)):
            if short := {at: each for at, each in enumerate(options) if each.is_short_of_a_step}:
                # Forcing only adds to a λ's cost. At NEVER, a forced round would go by price alone.
                is_within = self._plain.costs <= max(each.budget for each in short.values())
                tried = self._tried(way, self._lambdas[max(is_within.argmax() - 1, 0) : -1])
                more = dict(zip(short, self._with(way, tried, [*short.values()]), strict=True))
                options = [more.get(at, each) for at, each in enumerate(options)]
        for way in (_Way(power=power) for power in self._powers if other_powers):
            options = self._with(way, self._tried(way, self._lambdas), options)
        return options

    def _tried(self, way: _Way, lambdas: Floats) -> Tried:
        return Tried(lambdas, self._costs.of(way.of(self._policy), lambdas))

    def _with(self, way: _Way, spaced: Tried, options: list[_Options]) -> list[_Options]:
        spend = partial(self._costs.of, way.of(self._policy))
        found = search(spend, spaced, [each.budget for each in options], _CLOSE)
        return [each.plus(way, tried) for each, tried in zip(options, found, strict=True)]


def for_budgets(
    grid: StopGrid,
    for_stops: Sequence[HeldOut],
    training: HeldOut | None,
    budgets: Sequence[float],
    with_ladder: bool,
) -> tuple[list[StopGrid], list[Choice]]:
    """A choice for each budget, and then for a ladder of others, each at the cost of its stop."""
    judged, finder = [part.sample(MEASURED_ROWS) for part in for_stops], _Finder(grid, training)
    judges = can_judge(judged)
    options = finder.options([*budgets, *(finder.rungs() if with_ladder else ())], judges)
    most = max(each.fullest.cost for each in options)
    cheaper = [stop for stop in finder.spread() if judges and stop.cost < most]

    # The stops of one grid differ only in their λ, and all or none of them buy.
    by_way: dict[tuple[_Way, bool], list[_Stop]] = {}
    for stop in sorted({*cheaper, *(stop for each in options for stop in each.stops)}):
        by_way.setdefault((stop.way, stop.cost > 0), []).append(stop)
    grids = [_grid(grid, stops) for stops in by_way.values()]
    places = {s: (own, at) for own, each in enumerate(by_way.values()) for at, s in enumerate(each)}
    every = (losses for own in grids if judges for losses in row_losses(own.on(judged)))
    losses = dict(zip(places, every, strict=judges))

    stops = [_best(each, cheaper, losses) if judges else each.fullest for each in options]
    chosen = [(stop, each.why_unspent(stop)) for stop, each in zip(stops, options, strict=True)]
    asked = [Choice(b, *places[stop], why) for b, (stop, why) in zip(budgets, chosen, strict=False)]
    # Of the rungs that share a stop, the highest says why more buys no more.
    rungs = dict(chosen[len(budgets) :])
    return grids, asked + [Choice(stop.cost, *places[stop], why) for stop, why in rungs.items()]


def _grid(grid: StopGrid, stops: Sequence[_Stop]) -> StopGrid:
    way, lambdas = stops[0].way, np.array([stop.lam for stop in stops])
    policy = way.of(grid.policy)
    if stops[0].cost and not policy.spec.prices.free.any():
        # All rows start alike, so the policy buys for all. A member's first cliff may be elsewhere.
        way = way._replace(forced=max(way.forced, 1))
    parts = (part._replace(agent=way.of(part.agent)) for part in grid.parts)
    return StopGrid(policy, lambdas, [matched(part, policy, lambdas) for part in parts])


def _best(options: _Options, cheaper: Sequence[_Stop], losses: dict[_Stop, Floats]) -> _Stop:
    """The plain stop, unless held-out rows show another to be better."""
    plain, *others = options.stops
    # In standard errors. The planner expects spending to help, so it takes most to spend less.
    doubts = {stop: 2 for stop in cheaper if stop.cost < plain.cost}
    doubts = {plain: 0} | {stop: 0 if stop.way.forced else 1 for stop in others} | doubts
    return min(doubts, key=lambda stop: excess(losses[stop] - losses[plain], doubts[stop]))
