"""An agent's state for one row, changed a feature at a time.

For one row, numpy's cost for each call outweighs the arithmetic. So this repeats parts of
`Encoding` and `States` with plain numbers, and a test holds them equal.
"""

import math
from bisect import bisect_right

import numpy as np

from cwcf_ray.agents.agent import Agent, Choices
from cwcf_ray.core.arrays import Floats
from cwcf_ray.problem.states import States


class OneRow:
    def __init__(self, agent: Agent, hard_budget: float | None) -> None:
        self.agent = agent
        prices = agent.spec.prices
        known, bought, unavailable = (np.zeros((1, len(prices)), bool) for _ in range(3))
        self.states = States(prices, known, bought, unavailable, np.zeros(1), hard_budget)
        # Zero wherever nothing is known.
        self.encoded = np.zeros((1, agent.encoding.width), np.float32)
        self._choices: Choices | None = None

    def price(self, feature: int) -> float:
        return self.states.prices.after(self.states.bought).item(feature)

    def learn(self, feature: int, values: list[float], *, paid: bool) -> None:
        states = self.states
        for column, value in zip(states.prices.features[feature].columns, values, strict=True):
            self._encode(column, float(np.float32(value)))
        if paid:
            spent, budget = states.spent.item() + self.price(feature), states.hard_budget
            states.spent[0] = spent if budget is None else min(spent, budget)
            states.bought[0, feature] = True
        states.known[0, feature], states.unavailable[0, feature] = True, False

    def rule_out(self, feature: int) -> None:
        self.states.unavailable[0, feature] = True

    def choose(self) -> int:
        """The feature to buy, or STOP."""
        self._choices = self.agent.choose(self.encoded, self.states)
        return int(self._choices.purchases[0])

    def answer(self) -> tuple[int, Floats]:
        """The prediction and the probabilities, as of the last `choose`."""
        assert self._choices is not None
        return int(self._choices.predictions[0]), self._choices.probabilities[0]

    def _encode(self, column: int, value: float) -> None:
        encoding = self.agent.encoding
        code, channels = encoding.columns[column], encoding.channels[column]
        if code.form != "curve" or math.isnan(value):
            self.encoded[:, channels] = encoding.encode_column(
                column, np.array([value], np.float32)
            )
            return
        knots, levels = code.knots, code.levels
        at = max(bisect_right(knots, value) - 1, 0)
        level = levels[at]
        if knots[0] < value < knots[-1]:
            level += (levels[at + 1] - level) / (knots[at + 1] - knots[at]) * (value - knots[at])
        self.encoded[0, channels.start] = level
