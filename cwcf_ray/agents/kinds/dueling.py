"""A Q function with dueling heads: what answering is worth, and what each purchase adds to that."""

from dataclasses import dataclass, field, replace
from typing import Any, ClassVar, Self

import numpy as np

from cwcf_ray.agents.kinds.fast import ranking_prices
from cwcf_ray.agents.kinds.q import QAgent
from cwcf_ray.agents.predictors.encoding import Encoding
from cwcf_ray.agents.predictors.inputs import dueling_outputs
from cwcf_ray.core.arrays import Arrays, Floats, look_up, pick, softmax
from cwcf_ray.problem.problem import ProblemSpec
from cwcf_ray.problem.states import States

# Gains are small, so their logits start low. Stored policies depend on this.
_GAIN_OFFSET = 5


def head_logits(outputs: Any, spec: ProblemSpec) -> tuple[Any, Any, Any]:
    """Of each class, of the gain of going on, and of each purchase's. For numpy and torch."""
    at = dueling_outputs(spec).at
    purchases = outputs[:, at["any_purchase"]] + outputs[:, at["purchases"]]
    going_on = outputs[:, at["going_on"]]
    return outputs[:, at["classes"]], going_on - _GAIN_OFFSET, purchases - _GAIN_OFFSET


@dataclass(frozen=True)
class DuelingAgent(QAgent):
    kind: ClassVar[str] = "dueling-q"
    # It goes on while that gains more than this times the price.
    stop_lambda: float = 0.0
    frequencies: Floats = field(default_factory=lambda: np.zeros(0, np.float32))

    def values(self, encoded: Floats, states: States) -> Floats:
        """The best purchase has the value of going on, and each other falls short of it."""
        legal = states.legal()
        outputs = self.forward(self._with_sines(self.read(encoded, states, legal), states))
        classes, going_on, purchases = head_logits(outputs, self.spec)
        answering = -softmax(classes).dot(self.spec.task.loss.astype(np.float32))
        prices = ranking_prices(states.asking(), self.spec.prices.largest, 1).astype(np.float32)
        ranks = np.where(legal, _sigmoid(purchases) / prices, 0)
        best = ranks.argmax(axis=1)
        price = look_up(best, prices) if prices.ndim == 1 else pick(prices, best)
        advantage = _sigmoid(going_on) - self.stop_lambda * price[:, None]
        shortfall = (ranks.max(axis=1, keepdims=True) - ranks) * prices
        buying = answering.max(axis=1, keepdims=True) + advantage - shortfall
        return np.concatenate([np.where(legal, buying, -np.inf), answering], axis=1)

    def _with_sines(self, inputs: Floats, states: States) -> Floats:
        channels = np.tile(self.encoding.continuous, len(self.frequencies))
        if not len(channels):
            return inputs
        frequencies = np.repeat(self.frequencies, len(self.encoding.continuous))
        angles = inputs.take(channels, axis=1) * frequencies
        known = states.known.take(self.encoding.feature_of_channel[channels], axis=1)
        return np.concatenate([inputs, np.sin(angles), np.cos(angles) * known], axis=1)

    def arrays(self) -> Arrays:
        own = {"stop_lambda": np.array([self.stop_lambda]), "frequencies": self.frequencies}
        return {**super().arrays(), **own}

    @classmethod
    def from_arrays(cls, spec: ProblemSpec, encoding: Encoding, arrays: Arrays) -> Self:
        return replace(
            super().from_arrays(spec, encoding, arrays),
            stop_lambda=float(arrays["stop_lambda"][0]),
            frequencies=arrays["frequencies"],
        )


def _sigmoid(logits: Floats) -> Floats:
    shares: Floats = 1 / (1 + np.exp(-logits.clip(-50, 50)))
    return shares
