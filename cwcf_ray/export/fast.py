"""The fast recipe's agents: `FastAgent`, and `RoundAgent`, which is built on it."""

from functools import cached_property

import numpy as np

from cwcf_ray.agents.fast_agent import (
    CONTINUATION_SCALE,
    PURCHASE_OFFSET,
    RISK_SCALE,
    FastAgent,
    ranking_prices,
)
from cwcf_ray.agents.round_agent import Menu, RoundAgent
from cwcf_ray.core.arrays import Floats
from cwcf_ray.export import targets
from cwcf_ray.export.networks import blocks_of, dense, first_weights, last_layer
from cwcf_ray.export.predictors import outputs_of
from cwcf_ray.export.state import OPEN, UNAVAILABLE, State, round_in_order
from cwcf_ray.export.targets import Choice
from cwcf_ray.export.tensor import Tensor, join, where
from cwcf_ray.problem.episodes import STOP
from cwcf_ray.tasks.classification.task import Classification
from cwcf_ray.tasks.regression.belief import MEAN, VARIANCE

# Beyond these, the agent's odds against purchases tie: by float32's rounding, and by its cap.
_SATURATED = (2.0**-24, 60)


class _Assessed:
    """As `FastAgent.action_values`. A step's time goes on its operators, so few are spent."""

    # The risk plus its floor, which is the unit of the planners' gains.
    scale: Tensor
    belief: Tensor

    def __init__(self, state: State, agent: FastAgent) -> None:
        self.state, self.agent, spec = state, agent, agent.spec
        self.logits = outputs_of(state, agent.predictor).cast(np.float32)
        self.belief = belief = targets.belief_of(spec, self.logits)
        if not isinstance(spec.task, Classification):
            self.scale = belief.take([VARIANCE]) + agent.risk_floor
            self.predictions = targets.decide(spec, belief)
            # The entropy is these terms times a matrix.
            self.entropy_terms, self.to_entropy = (
                belief.take([VARIANCE]).apply("Log"),
                np.full((1, 1), 0.5),
            )
        else:
            risks = dense(belief, spec.task.balanced_loss, np.array([agent.risk_floor]))
            self.scale, self.predictions = risks.min(), targets.best_answer(spec, risks)
            self.entropy_terms = belief * self.logits.apply("LogSoftmax")
            self.to_entropy = np.full((spec.task.outputs, 1), -1.0)

    @cached_property
    def _planned(self) -> tuple[Tensor, Floats, Floats]:
        state, agent = self.state, self.agent
        weights = first_weights(agent.planner, agent.inputs)
        weights["risk"] = RISK_SCALE * weights["risk"]
        (first, bias), *rest = agent.planner
        bias = bias - agent.risk_floor * weights["risk"][0]
        weights["entropy"] = self.to_entropy @ weights["entropy"]
        if state.hard_budget is None:
            closed = {OPEN: ~(agent.readable & state.on_offer), UNAVAILABLE: True}
            blocked = state.by_status(closed, 0, np.float32)
        else:
            blocked = (~(state.affordable & agent.readable | state.known)).cast(np.float32)
        blocks = blocks_of(
            weights,
            values=state.masked,
            known=state.known_numbers,
            blocked=blocked,
            budget=state.budget_left,
            belief=self.belief,
            risk=self.scale,
            entropy=self.entropy_terms,
        )
        return last_layer(((first, bias), *rest), blocks)

    def reluctance(self) -> Tensor:
        """Minus the logarithm of each purchase's score. Infinite where it is illegal."""
        (hidden, weights, bias), agent, state = self._planned, self.agent, self.state
        at, prices = agent.outputs.at["purchases"], state.prices
        against = dense(hidden, -weights[:, at], PURCHASE_OFFSET - bias[at])
        full, discounted = (
            np.log(ranking_prices(each, prices.largest, agent.price_power)).astype(np.float32)
            for each in (prices.costs, prices.discounted)
        )
        ranking = state.if_affordable(agent.readable, state.priced(full, discounted), np.inf)
        return against.apply("Softplus").apply("Clip", *_SATURATED) + ranking

    def continuations(self, blend: Floats) -> Tensor:
        """In units of `scale`, and times this matrix."""
        (hidden, weights, bias), at = self._planned, self.agent.outputs.at["continuations"]
        blend = CONTINUATION_SCALE * blend
        return dense(hidden, weights[:, at] @ blend, bias[at] @ blend)

    def weighed(self, charges: Tensor) -> Tensor:
        """Times `Assessment.price_weight`."""
        spec = self.agent.spec
        if not isinstance(spec.task, Classification) or (spec.task.inverse_weights == 1).all():
            return charges
        weights: Floats = spec.task.inverse_weights[:, None]
        return charges * (self.belief @ weights)

    def choice(self, purchases: Tensor, width: int) -> Choice:
        agent = self.agent
        if not isinstance(task := agent.spec.task, Classification):
            variance = self.belief.take([VARIANCE])
            mean = self.belief.take([MEAN]) + variance.apply("Sqrt") * agent.bias
            beliefs = join([mean, variance * agent.temperature**2])
        else:
            cooling = np.eye(task.outputs) / agent.temperature
            beliefs = dense(self.logits, cooling, task.offsets + agent.bias).apply("Softmax")
        return Choice(purchases, width, self.predictions, beliefs)


def choose_one(state: State, agent: FastAgent) -> Choice:
    assessed, prices = _Assessed(state, agent), state.prices
    best = assessed.reluctance().argmin()
    full, discounted = (
        (agent.stop_lambda * each / prices.largest).astype(np.float32)
        for each in (prices.costs, prices.discounted)
    )
    charges = state.if_affordable(agent.readable, state.priced(full, discounted), np.inf)
    gain = assessed.continuations(agent.own_blend[:, None]) * assessed.scale
    return assessed.choice(where(gain > assessed.weighed(charges.pick(best)), best, STOP), 1)


def choose_round(state: State, agent: RoundAgent) -> Choice:
    single, menu = agent.single, agent.planner.menu
    assessed, readable = _Assessed(state, single), np.flatnonzero(single.readable)
    sets = _offers(state, assessed, menu).cast(np.float64)
    costs, possible = _most_for(state, single, sets), _first_of_their_kind(sets, menu)
    if state.hard_budget is not None:
        possible &= state.can_pay(costs)
    charges = (costs * (single.stop_lambda / state.prices.largest)).cast(np.float32)
    margins = where(possible, _gains(state, assessed, agent) - assessed.weighed(charges), -np.inf)
    is_best = margins.argmax().equals(np.arange(menu.size)) & (margins > 0)
    wanted = (sets * is_best.cast(np.float64).unsqueeze(2)).sum(keep=False) > 0
    return assessed.choice(round_in_order(readable, wanted), len(readable))


def _offers(state: State, assessed: _Assessed, menu: Menu) -> Tensor:
    """Rows x offers x readable features, as in `Menu.offers`."""
    readable = np.flatnonzero(assessed.agent.readable)
    legal = state.legal.take(readable)
    sets = [legal.unsqueeze(1) & menu.sets]
    if len(menu.leading):
        reluctance = where(legal, assessed.reluctance().take(readable), np.inf)
        ranks = reluctance.sorted(len(readable))[1].sorted(len(readable))[1]
        sets.append(legal.unsqueeze(1) & (ranks.unsqueeze(1) < menu.leading[:, None]))
    return join(sets)


def _first_of_their_kind(sets: Tensor, menu: Menu) -> Tensor:
    """Which offers are not empty, and equal no earlier one."""
    signs = sets.cast(np.float32) * 2 - 1
    agreements = signs @ signs.apply("Transpose", perm=[0, 2, 1])
    with_earlier = (agreements * np.tri(menu.size, k=-1)).max(axis=2, keep=False)
    return (with_earlier < len(menu.sets.T)) & sets.any(axis=2, keep=False)


def _most_for(state: State, agent: FastAgent, sets: Tensor) -> Tensor:
    """As `PriceList.most_for`."""
    prices, readable = state.prices, agent.readable
    totals = (sets * prices.discounted[readable]).sum(axis=2, keep=False)
    for group, members in enumerate(prices.membership[readable].T):
        fee = (sets * (members * (prices.costs - prices.discounted)[readable])).max(2, keep=False)
        totals += where(state.first_turns.take([group]) < np.inf, 0, fee)
    return totals


def _gains(state: State, assessed: _Assessed, agent: RoundAgent) -> Tensor:
    """Rows x offers, for the agent's own λ."""
    single, (menu, layers) = agent.single, agent.planner
    readable, (rounds, waited) = np.flatnonzero(single.readable), state.waiting
    zero = state.constant([0])
    time_left = [
        rounds / -state.max_rounds + 1 if state.max_rounds else zero,
        waited / -state.max_latency + 1 if state.max_latency else zero,
        rounds.equals(state.max_rounds - 1) if state.max_rounds else zero,
    ]
    blocks = [
        state.masked,
        state.known_numbers.take(readable),
        (~(state.legal | state.known)).take(readable),
        state.budget_left or zero,
        assessed.belief,
        (assessed.scale - single.risk_floor) * RISK_SCALE,
        assessed.entropy_terms @ assessed.to_entropy,
        *time_left,
        assessed.continuations(np.eye(len(single.trained_lambdas))),
    ]
    inputs = join([block.cast(np.float32) for block in blocks])
    hidden, weights, bias = last_layer(layers, [(inputs, layers[0][0])])
    blend = CONTINUATION_SCALE * np.kron(single.own_blend[:, None], np.eye(menu.size))
    return dense(hidden, weights @ blend, bias @ blend) * assessed.scale
