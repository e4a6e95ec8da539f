"""An agent's state for one row, changed a feature at a time.

For one row, numpy's cost for each call outweighs the arithmetic. So this repeats parts of `States`
and `FastAgent` with plain numbers, and a test holds them equal.
"""

import math

import numpy as np

from cwcf_ray.agents.agent import Agent, Choices
from cwcf_ray.agents.kinds import fast
from cwcf_ray.agents.kinds.fast import FastAgent, ranking_prices
from cwcf_ray.agents.predictors.inputs import RISK_SCALE
from cwcf_ray.agents.predictors.perceptron import forward, mean_forward
from cwcf_ray.agents.predictors.predictor import NetworkPredictor
from cwcf_ray.core.arrays import Floats
from cwcf_ray.problem.episodes import STOP
from cwcf_ray.problem.states import States
from cwcf_ray.problem.terms import Terms
from cwcf_ray.tasks.classification.task import Classification

# numpy converts a Python number anew on every call, but not these.
_ONE, _CAP, _OFFSET = (np.array(n, np.float32) for n in (1, 60, fast.PURCHASE_OFFSET))


class OneRow:
    def __init__(self, agent: Agent, hard_budget: float | None, terms: Terms | None = None) -> None:
        self.agent = agent
        prices = agent.spec.prices
        shape, time = (1, len(prices)), (np.zeros(1, np.int64), np.zeros(1))
        masks = np.zeros(shape, bool), np.zeros(shape, bool), np.zeros(shape, bool)
        self.states = States(prices, *masks, np.zeros(1), hard_budget, agent.spec.limits, *time)
        self.states.terms, self._budget = terms, hard_budget
        # Zero wherever nothing is known.
        self.encoded = np.zeros((1, agent.encoding.width), np.float32)
        self._choices: Choices | None = None
        # Kept only if some feature has unexplored regions, or a forecast of its charge.
        self._values = np.zeros((1, len(prices.feature_of_column)), np.float32)
        self.states.met = prices.support.met(self._values)
        self.states.forecasts = prices.forecast(self._values)

    def price(self, feature: int) -> float:
        prices = self.states.prices
        listed = prices.features[feature]
        if listed.group is None and listed.cost_column is None and self.states.terms is None:
            return listed.cost
        return self.states.asking().item(feature)

    def pay(self, feature: int, charge: float | None = None) -> None:
        """For a feature that is then learned or, if it came back empty, ruled out."""
        states = self.states
        paid = self.price(feature) if charge is None else charge
        spent, budget = states.spent.item() + paid, self._budget
        states.spent[0] = spent if budget is None else min(spent, budget)
        states.bought[0, feature] = True

    def learn(self, feature: int, values: list[float]) -> None:
        encoding = self.agent.encoding
        columns = self.states.prices.features[feature].columns
        for column, value in zip(columns, values, strict=True):
            self.encoded[0, encoding.channels[column]] = encoding.encode_value(column, value)
        self._know(feature, values)

    def _know(self, feature: int, values: list[float]) -> None:
        states, prices = self.states, self.states.prices
        if states.met is not None or prices.forecasts:
            self._values[0, prices.features[feature].columns] = values
            states.met = prices.support.met(self._values)
            states.forecasts = prices.forecast(self._values)
        states.known[0, feature], states.unavailable[0, feature] = True, False

    def rule_out(self, feature: int) -> None:
        self.states.unavailable[0, feature] = True

    def choose(self) -> list[int]:
        """The features of the next round, if there is one."""
        self._choices = self.agent.choose(self.encoded, self.states)
        return [feature for feature in self._choices.purchases[0].tolist() if feature != STOP]

    def answer(self) -> tuple[float, Floats]:
        """The prediction and the probabilities, as of the last `choose`."""
        assert self._choices is not None
        return self._choices.predictions.item(), self._choices.probabilities[0]


class FastRow(OneRow):
    """For a network, classes and the usual terms. It keeps both networks' inputs between steps."""

    agent: FastAgent
    # Whether what is legal, or any price, may have changed since the ranking was made.
    _is_stale = True

    def __init__(
        self,
        agent: FastAgent,
        network: NetworkPredictor,
        task: Classification,
        budget: float | None,
    ) -> None:
        super().__init__(agent, budget)
        self._network, self._task = network, task
        self._seen = np.zeros(network.inputs.width, np.float32)
        self._state, self._ranking = agent.first_inputs.copy(), agent.first_ranking.copy()
        self._prices: Floats = agent.spec.prices.costs
        self._has_regions = self.states.met is not None
        self._prerequisites = agent.spec.prices.prerequisites or None
        self._is_stale = budget is not None or agent.spec.limits is not None or self._has_regions
        self._is_stale |= bool(self._prerequisites)

    def pay(self, feature: int, charge: float | None = None) -> None:
        super().pay(feature, charge)
        # One purchase can change which others are legal, or their prices.
        if self.states.hard_budget is not None or self.states.prices.grouped[feature]:
            self._is_stale = True

    def learn(self, feature: int, values: list[float]) -> None:
        super().learn(feature, values)
        seen, at = self._seen, self._network.inputs.at
        seen[at["known"].start + feature] = 1
        for term, channel, frequency in self._network.periodic_terms.get(feature, ()):
            angle = self.encoded.item(channel) * frequency
            seen[at["sines"].start + term] = math.sin(angle)
            seen[at["cosines"].start + term] = math.cos(angle)
        if feature in self._network.cuts_by_feature:
            places, cuts = self._network.cuts_by_feature[feature]
            past = self.encoded[0].take(cuts.channels) > cuts.thresholds
            seen[places] = cuts.below + cuts.rise * past
        self._close(feature, blocked=False)
        if self._has_regions and self.states.prices.support.asks_about[:, feature].any():
            self._is_stale = True

    def rule_out(self, feature: int) -> None:
        super().rule_out(feature)
        self._close(feature, blocked=True)

    def choose(self) -> list[int]:
        agent, state, at = self.agent, self._state, self.agent.inputs.at
        if self._is_stale:
            self._review_limits()
        self._seen[self._network.inputs.at["values"]] = state[at["values"]] = self.encoded[0]
        logits = mean_forward(self._network.layers, self._seen)
        self._logits = logits = logits - logits[logits.argmax()]
        odds = np.exp(logits)
        total = sum(odds.tolist())
        belief = np.divide(odds, total, out=state[at["belief"]])
        self._risks = belief.dot(self._task.balanced_loss).tolist()
        risk = min(self._risks)
        state[at["risk"].start] = RISK_SCALE * risk
        state[at["entropy"].start] = math.log(total) - float(belief.dot(logits))
        outputs, at = forward(agent.planner, state), agent.outputs.at

        against = np.exp(np.minimum(_OFFSET - outputs[at["purchases"]], _CAP))
        best = goal = int(((against + _ONE) * self._ranking).argmin())
        if self._prerequisites:
            best = self._prerequisites.first_steps(np.array([goal]), self.states.known).item()
        continuation = float(outputs[at["continuations"]].dot(agent.own_blend))
        continuation *= fast.CONTINUATION_SCALE * (risk + agent.risk_floor)
        weight = float(belief.dot(self._task.inverse_weights))
        charge = self._prices.item(best) / self.states.prices.largest * weight
        if agent.tie_spread:
            charge *= agent.tie_break(self.encoded[0]).item()
        goes_on = continuation > agent.stop_lambda * charge
        if agent.least_known and not goes_on:
            goes_on = np.count_nonzero(self.states.known & agent.readable) < agent.least_known
        return [best] if goes_on and self._ranking.item(goal) < math.inf else []

    def answer(self) -> tuple[int, Floats]:
        risks, odds = self._risks[: len(self._logits)], self._logits / self.agent.temperature
        odds += self._task.offsets + self.agent.bias
        odds = np.exp(odds - odds[odds.argmax()])
        odds /= np.add.reduce(odds)
        return risks.index(min(risks)), odds

    def _close(self, feature: int, *, blocked: bool) -> None:
        at = self.agent.inputs.at
        self._state[at["known"].start + feature] = not blocked
        self._state[at["blocked"].start + feature] = blocked
        self._ranking[feature] = math.inf
        if self._prerequisites and self._prerequisites.is_required[feature]:
            self._is_stale = True

    def _review_limits(self) -> None:
        agent, states, at = self.agent, self.states, self.agent.inputs.at
        legal = states.in_time(states.goals())[0] & agent.readable
        self._prices = states.asking().ravel()
        paths = states.quoted.of_paths(self._prices, states.known).ravel()
        ranking = ranking_prices(paths, states.prices.largest, agent.price_power)
        self._ranking = np.where(legal, ranking, math.inf)
        self._state[at["blocked"]] = ~(legal | states.known[0])
        self._state[at["budget"]] = states.budget_left(agent.spec.hard_budget)
        self._is_stale = False


def start_row(agent: Agent, hard_budget: float | None, terms: Terms | None = None) -> OneRow:
    task = agent.spec.task
    if isinstance(agent, FastAgent) and isinstance(task, Classification) and terms is None:
        network = agent.predictor
        if type(network) is NetworkPredictor and not agent.spec.prices.forecasts:
            return FastRow(agent, network, task, hard_budget)
    return OneRow(agent, hard_budget, terms)
