"""The fast recipe's policy under a limit on rounds or latency: it buys sets of features."""

from dataclasses import dataclass
from functools import cache
from typing import ClassVar, NamedTuple, Self

import numpy as np

from cwcf_ray.agents.agent import Agent, Choices
from cwcf_ray.agents.kinds.fast import CONTINUATION_SCALE, ActionValues, FastAgent
from cwcf_ray.agents.predictors.encoding import Encoding
from cwcf_ray.agents.predictors.inputs import assessment_blocks, state_blocks
from cwcf_ray.agents.predictors.perceptron import Layers, find_layers, forward, name_layers
from cwcf_ray.core.arrays import Arrays, Bools, Floats, Ints, Labels, pick
from cwcf_ray.decision.rule import Conclusions
from cwcf_ray.problem.episodes import round_from
from cwcf_ray.problem.problem import ProblemSpec
from cwcf_ray.problem.states import States


class Offers(NamedTuple):
    """The rounds that each row could ask for, and what the round planner reads of the row."""

    single: ActionValues
    inputs: Floats
    # Rows x offers x readable features.
    sets: Bools
    # Rows x offers, in the unit of a gain for a λ of 1. Infinite where one can't be taken.
    charges: Floats


class Menu(NamedTuple):
    """Rounds to choose from. Each leaves out what the row has, can't have or can't wait for."""

    # Sets x readable features, the smallest first.
    sets: Bools
    # And so many of the purchases that the planner of single purchases ranks first for the row.
    leading: Ints

    @property
    def size(self) -> int:
        return len(self.sets) + len(self.leading)

    def offers(self, agent: FastAgent, encoded: Floats, states: States) -> Offers:
        prices, readable, known = states.prices, agent.readable, states.known
        single = agent.action_values(encoded, states)
        legal = states.legal()[:, readable]
        dearness = np.where(legal, single.dearness[:, readable], np.inf)
        ranks = dearness.argsort(axis=1).argsort(axis=1)
        fixed = np.broadcast_to(self.sets, (len(states), *self.sets.shape))
        sets = np.hstack([fixed, ranks[:, None] < self.leading[:, None]]) & legal[:, None]

        costs = states.quoted.most_for(sets, readable, states.bought)
        possible = _first_of_their_kind(sets)
        if states.hard_budget is not None:
            possible &= states.fits(costs)
        belief, _, entropy, price_weight = single.assessed
        charges = np.where(possible, costs / prices.largest * price_weight[:, None], np.inf)

        masked = agent.encoding.masked(encoded, known)
        budget = states.budget_left(agent.spec.hard_budget)
        blocks = [
            *state_blocks(masked, known[:, readable], legal, budget).values(),
            *assessment_blocks(belief, single.risk[:, None], entropy[:, None]).values(),
            np.column_stack(_time_left(states)),
            CONTINUATION_SCALE * single.gains,
        ]
        inputs = np.concatenate(blocks, axis=1, dtype=np.float32)
        return Offers(single, inputs, sets, charges.astype(np.float32))


def _first_of_their_kind(sets: Bools) -> Bools:
    """Which of rows x sets are not empty, and equal no earlier set of their row."""
    keys = np.einsum("rsf,f->rs", sets, _keys(sets.shape[2]))
    order = keys.argsort(axis=1, kind="stable")
    keys = np.take_along_axis(keys, order, axis=1)
    is_new = keys != np.hstack([0 * keys[:, :1], keys[:, :-1]])
    return np.take_along_axis(is_new, order.argsort(axis=1), axis=1)


@cache
def _keys(features: int) -> Ints:
    """Numbers so large that no two sets of them have the same sum."""
    return np.random.default_rng(0).integers(1, 2**48, features)


def _time_left(states: States) -> list[Floats]:
    """The shares of the rounds and of the latency that are left, and whether this is the last."""
    max_rounds, max_latency = states.limits or (None, None)
    none = np.zeros(len(states))
    return [
        1 - states.rounds / max_rounds if max_rounds else none,
        1 - states.waited / max_latency if max_latency else none,
        states.rounds + 1 == max_rounds if max_rounds else none,
    ]


class RoundPlanner(NamedTuple):
    menu: Menu
    layers: Layers

    def gains(self, offers: Offers) -> Floats:
        """Rows x trained λ x offers: the value of each over stopping, before paying for it."""
        outputs = offers.single.scale * forward(self.layers, offers.inputs)
        return outputs.reshape(len(outputs), outputs.shape[1] // self.menu.size, self.menu.size)


def best_offers(gains: Floats, charges: Floats) -> tuple[Ints, Floats]:
    """Along the last axis: the best offer, and its margin over stopping."""
    margins = gains - charges
    best = margins.argmax(axis=-1)
    return best, np.take_along_axis(margins, best[..., None], axis=-1)[..., 0]


def round_of(agent: FastAgent, sets: Bools) -> Ints:
    """The round in which each row buys its set of the readable features."""
    return round_from(np.flatnonzero(agent.readable), sets)


@dataclass(frozen=True)
class RoundAgent(Agent):
    kind: ClassVar[str] = "rounds"
    heeds_terms: ClassVar[bool] = True

    spec: ProblemSpec
    encoding: Encoding
    # It gives the answers and the λ, and ranks single purchases.
    single: FastAgent
    planner: RoundPlanner

    def choose(self, encoded: Floats, states: States) -> Choices:
        agent = self.single
        offers = self.planner.menu.offers(agent, encoded, states)
        gains, hurdles, _ = self.weigh(offers, states)
        best, margins = best_offers(gains, hurdles)
        sets = pick(offers.sets, best) & (margins > offers.single.least_margin)[:, None]
        return agent.choices(round_of(agent, sets), offers.single)

    def weigh(self, offers: Offers, states: States) -> tuple[Floats, Floats, Floats | None]:
        """Each offer's gain, and what that must pass. For own terms, also the list's charge."""
        agent, gains, charges = self.single, self.planner.gains(offers), offers.charges
        if states.terms is None:
            return agent.own_blend @ gains, agent.stop_lambda * charges.astype(np.float64), None
        single, listed, readable = offers.single, states.listed, agent.readable
        rates, weight = agent.rates(single, states), single.assessed.price_weight[:, None]
        extras = (states.asking() - listed.after(states.bought)) / listed.largest * weight
        # After the last round, nothing is bought.
        extras *= (_time_left(states)[2] == 0)[:, None]
        gains, parts = rates.gains(gains, agent.trained_lambdas), agent.parts(single, states)
        gains = rates.less_extras(gains, offers.sets, parts[:, readable], extras[:, readable])
        usual = listed.most_for(offers.sets, readable, states.bought) / listed.largest * weight
        # As `charges` are rounded, so that a row on the usual terms is neither dearer nor cheaper.
        usual, own = (each.astype(np.float32).astype(np.float64) for each in (usual, charges))
        return gains, rates.hurdles(usual, own), usual

    def conclude(
        self, predictions: Labels, beliefs: Floats, encoded: Floats, known: Bools
    ) -> Conclusions:
        answer = self.single.answer(predictions, beliefs, encoded, known)
        return super().conclude(*answer, encoded, known)

    def arrays(self) -> Arrays:
        menu, layers = self.planner
        own = {"menu.sets": menu.sets, "menu.leading": menu.leading}
        return {**self.single.arrays(), **own, **name_layers("rounds", layers)}

    @classmethod
    def from_arrays(cls, spec: ProblemSpec, encoding: Encoding, arrays: Arrays) -> Self:
        menu = Menu(arrays["menu.sets"], arrays["menu.leading"])
        planner = RoundPlanner(menu, find_layers("rounds", arrays))
        return cls(spec, encoding, FastAgent.from_arrays(spec, encoding, arrays), planner)
