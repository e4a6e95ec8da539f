"""`FastAgent.choose` for one row, in a third of the time. A test holds the two equal."""

import math

import numpy as np

from cwcf_ray.agents import fast_agent
from cwcf_ray.agents.agent import STOP
from cwcf_ray.agents.fast_agent import FastAgent
from cwcf_ray.agents.one_row import OneRow
from cwcf_ray.agents.perceptron import Layers, budget_left
from cwcf_ray.core.arrays import Floats

# numpy converts a Python number anew on every call, but not these.
_ONE, _CAP = np.array(1, np.float32), np.array(60, np.float32)


class FoldedAgent:
    """A `FastAgent` rearranged once, for all its rows to share.

    Both networks read one vector: sines, cosines, channels, known, blocked, and the summary
    (budget left, belief, risk, entropy). The classifier reads its start, and the planner its end.
    """

    def __init__(self, agent: FastAgent) -> None:
        self.agent = agent
        prices, encoding = agent.spec.prices, agent.encoding
        channels, frequencies = agent._waves
        self.cosines, self.channels = len(channels), 2 * len(channels)
        self.known = self.channels + encoding.width
        self.blocked = self.known + len(prices)
        self.summary = self.blocked + len(prices)
        # For each feature: its channels, and each of its waves' (position, channel, frequency).
        self.channels_of: list[list[int]] = [[] for _ in prices.features]
        self.waves_of: list[list[tuple[int, int, float]]] = [[] for _ in prices.features]
        for channel, feature in enumerate(encoding.feature_of_channel.tolist()):
            self.channels_of[feature].append(channel)
        for at, wave in enumerate(zip(channels.tolist(), frequencies.tolist(), strict=True)):
            self.waves_of[encoding.feature_of_channel[wave[0]]].append((at, *wave))

        (weights, bias), *later = agent.classifier
        self.classifier = _Network(((np.roll(weights, self.channels, axis=0), bias), *later))
        # The planner's outputs become each purchase's log-odds against, and then the gain.
        *earlier, (weights, bias) = agent.planner
        count, blend = len(prices), agent._own_blend
        weights = np.column_stack([-weights[:, :count], weights[:, count:] @ blend])
        bias = np.append(fast_agent.PURCHASE_OFFSET - bias[:count], bias[count:] @ blend)
        self.planner = _Network((*earlier, (weights, bias)))
        self.losses = np.column_stack([agent._tilted_loss, agent._inverse_stakes])
        ranking = fast_agent.ranking_prices(prices.costs, prices.largest, agent.price_power)
        self.ranking = np.where(agent.readable, ranking, math.inf)


class FastRow(OneRow):
    agent: FastAgent

    def __init__(self, folded: FoldedAgent, hard_budget: float | None) -> None:
        super().__init__(folded.agent, hard_budget)
        self._folded = folded
        self._inputs = np.zeros(folded.summary + len(folded.losses) + 3, np.float32)
        self._inputs[folded.blocked : folded.summary] = ~folded.agent.readable
        # Infinite for what can't be bought.
        self._ranking = folded.ranking.copy()
        # Whether one purchase can change which others are legal, or their prices.
        self._entangled = hard_budget is not None or self.states.prices.membership.size > 0
        if self._entangled:
            self._review_limits()

    def learn(self, feature: int, values: list[float], *, paid: bool) -> None:
        super().learn(feature, values, paid=paid)
        folded, inputs, level = self._folded, self._inputs, self.encoded.item
        for channel in folded.channels_of[feature]:
            inputs[folded.channels + channel] = level(channel)
        for at, channel, frequency in folded.waves_of[feature]:
            angle = level(channel) * frequency
            inputs[at], inputs[folded.cosines + at] = math.sin(angle), math.cos(angle)
        inputs[folded.known + feature], inputs[folded.blocked + feature] = 1, 0
        self._ranking[feature] = math.inf
        if self._entangled:
            self._review_limits()

    def rule_out(self, feature: int) -> None:
        super().rule_out(feature)
        self._inputs[self._folded.blocked + feature], self._ranking[feature] = 1, math.inf

    def choose(self) -> int:
        folded, inputs = self._folded, self._inputs
        logits = folded.classifier(inputs[: folded.blocked])
        self._logits = logits = logits - logits[logits.argmax()]
        odds = np.exp(logits)
        total = sum(odds.tolist())
        belief = np.divide(odds, total, out=inputs[folded.summary + 1 : -2])
        *self._risks, inverse_stake = belief.dot(folded.losses).tolist()
        risk = min(self._risks)
        inputs[-2], inputs[-1] = 3 * risk, math.log(total) - float(belief.dot(logits))
        outputs = folded.planner(inputs[folded.channels :])
        against = np.exp(np.minimum(outputs[:-1], _CAP))
        best = int(((against + _ONE) * self._ranking).argmin())
        gain = fast_agent.GAIN_SCALE * (risk + fast_agent.RISK_FLOOR) * outputs.item(-1)
        charge = self.price(best) / self.states.prices.largest * inverse_stake
        worth_it = self._ranking.item(best) < math.inf and gain > self.agent.stop_lambda * charge
        return best if worth_it else STOP

    def answer(self) -> tuple[int, Floats]:
        logits = self._logits / self.agent.temperature + self.agent.offsets
        odds = np.exp(logits - logits[logits.argmax()])
        return self._risks.index(min(self._risks)), odds / sum(odds.tolist())

    def _review_limits(self) -> None:
        agent, states, folded = self.agent, self.states, self._folded
        legal = states.legal()[0] & agent.readable
        prices = states.prices.after(states.bought).ravel()
        ranking = fast_agent.ranking_prices(prices, states.prices.largest, agent.price_power)
        self._ranking = np.where(legal, ranking, math.inf)
        self._inputs[folded.blocked : folded.summary] = ~(legal | states.known[0])
        self._inputs[folded.summary] = budget_left(agent.spec, states).item()


class _Network:
    """As relu(x + b) = max(x, -b) + b, each bias can be passed on to the next layer."""

    def __init__(self, layers: Layers) -> None:
        self._hidden = []
        owed = np.zeros(len(layers[0][0]))
        for weights, bias in layers:
            owed = owed @ weights + bias
            self._hidden.append(
                (np.ascontiguousarray(weights, np.float32), -owed.astype(np.float32))
            )
        self._last_weights, self._last_floor = self._hidden.pop()

    def __call__(self, inputs: Floats) -> Floats:
        for weights, floor in self._hidden:
            inputs = np.maximum(inputs.dot(weights), floor)
        outputs: Floats = inputs.dot(self._last_weights) - self._last_floor
        return outputs
