"""The fast recipe's policy: a classifier, and a planner that says what to buy and when to stop."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from cwcf_ray.agents.agent import STOP, Agent, Choices
from cwcf_ray.agents.encoding import Encoding
from cwcf_ray.agents.perceptron import (
    Layers,
    budget_left,
    find_layers,
    forward,
    name_layers,
    softmax,
)
from cwcf_ray.core.arrays import Bools, Floats, Ints
from cwcf_ray.problem.problem import ProblemSpec
from cwcf_ray.problem.states import States

# These turn the planner's outputs into values. Stored policies depend on them.
PURCHASE_OFFSET = 3.0
GAIN_SCALE = 0.3
RISK_FLOOR = 0.01
# Ranking divides by the price, and a discounted one may be zero.
LEAST_PRICE = 1e-4


def stakes(loss: Floats) -> Floats:
    """The most that a mistake on each class can cost.

    The recipe draws classes in proportion to their stakes and divides their losses by them. So a
    rare class that matters is learned as well as a common one, and the objective is unchanged.
    """
    most: Floats = np.maximum(loss.max(axis=1), 1e-6)
    return most


def ranking_prices(prices: Floats, largest: float, power: float) -> Floats:
    ranking: Floats = np.maximum(prices / largest, LEAST_PRICE) ** power
    return ranking


class Appraisal(NamedTuple):
    logits: Floats
    predictions: Ints
    # Each purchase's worth for its price, up to a factor for the row. -1 where it is illegal.
    scores: Floats
    best: Ints
    # For each head: what going on would gain, before paying for `best`.
    gains: Floats
    # What `best` costs, in the unit of the gains for a λ of 1. Infinite if nothing is legal.
    charge: Floats
    risk: Floats


@dataclass(frozen=True)
class FastAgent(Agent):
    kind: ClassVar[str] = "fast"
    spec: ProblemSpec
    encoding: Encoding
    classifier: Layers
    planner: Layers
    # The classifier also sees each number's sine and cosine at these frequencies.
    frequencies: Floats
    # The λ that each of the planner's last outputs was trained for, ascending.
    heads: Floats
    # Purchases are ranked by value / price ** price_power.
    price_power: float
    # The λ that the agent acts on, as calibrated on validation rows.
    stop_lambda: float
    # These two calibrate the probabilities that are reported. They change no decision.
    temperature: float = 1.0
    bias: Floats | float = 0.0

    def appraise(self, encoded: Floats, states: States) -> Appraisal:
        known, legal, prices = states.known, states.legal() & self.readable, self.spec.prices
        visible = known.take(self.encoding.feature_of_channel, axis=1)
        seen = np.concatenate([encoded * visible, known], axis=1, dtype=np.float32)
        logits = forward(self.classifier, self._with_waves(seen, visible))
        belief = softmax(logits)
        risks = belief @ self._tilted_loss
        risk = risks.min(axis=1, keepdims=True)
        entropy = -(belief * np.log(belief + 1e-12)).sum(axis=1, keepdims=True)
        limits = [~(legal | known), budget_left(self.spec, states)]
        inputs = np.concatenate(
            [seen, *limits, belief, 3 * risk, entropy], axis=1, dtype=np.float32
        )
        outputs = forward(self.planner, inputs)

        now = prices.after(states.bought)
        odds = np.exp(np.minimum(PURCHASE_OFFSET - outputs[:, : len(prices)], 60))
        worth = 1 / (1 + odds) / ranking_prices(now, prices.largest, self.price_power)
        scores = np.where(legal, worth, -1)
        best = scores.argmax(axis=1)
        charge = prices.of(best, states.bought) / prices.largest * (belief @ self._inverse_stakes)
        charge[~legal.any(axis=1)] = np.inf
        gains = GAIN_SCALE * (risk + RISK_FLOOR) * outputs[:, len(prices) :]
        return Appraisal(logits, risks.argmin(axis=1), scores, best, gains, charge, risk[:, 0])

    def margins(self, appraisal: Appraisal, stop_lambdas: Floats) -> Floats:
        """Rows x stop_lambdas: the value of going on over stopping, if the stop_lambda were set there."""
        return appraisal.gains @ self.blend(stop_lambdas) - appraisal.charge[:, None] * stop_lambdas

    def blend(self, stop_lambdas: Floats) -> Floats:
        """Heads x stop_lambdas: how much each head counts, interpolating in log λ."""
        units = np.eye(len(self.heads))
        return np.array(
            [np.interp(np.log(stop_lambdas), np.log(self.heads), unit) for unit in units]
        )

    def choose(self, encoded: Floats, states: States) -> Choices:
        appraisal = self.appraise(encoded, states)
        going = appraisal.gains @ self._own_blend > self.stop_lambda * appraisal.charge
        probabilities = softmax(appraisal.logits / self.temperature + self.offsets)
        return Choices(np.where(going, appraisal.best, STOP), appraisal.predictions, probabilities)

    def _with_waves(self, seen: Floats, visible: Bools) -> Floats:
        if not len(self.frequencies):
            return seen
        channels, frequencies = self._waves
        angles = seen.take(channels, axis=1) * frequencies
        cosines = np.cos(angles) * visible.take(channels, axis=1)
        return np.concatenate([seen, np.sin(angles), cosines], axis=1)

    @cached_property
    def _waves(self) -> tuple[Ints, Floats]:
        continuous = self.encoding.continuous
        frequencies = np.repeat(self.frequencies, len(continuous)).astype(np.float32)
        return np.tile(continuous, len(self.frequencies)), frequencies

    @cached_property
    def readable(self) -> Bools:
        """The features with a channel. The others were left out of training, and aren't bought."""
        return np.isin(np.arange(len(self.spec.prices)), self.encoding.feature_of_channel)

    @cached_property
    def _own_blend(self) -> Floats:
        return self.blend(np.array([self.stop_lambda]))[:, 0]

    @cached_property
    def _inverse_stakes(self) -> Floats:
        return (1 / stakes(self.spec.loss)).astype(np.float32)

    @cached_property
    def offsets(self) -> Floats:
        """Added to the logits, these give the classes' true odds back."""
        return (np.log(self._inverse_stakes) + self.bias).astype(np.float32)

    @cached_property
    def _tilted_loss(self) -> Floats:
        return (self.spec.loss * self._inverse_stakes[:, None]).astype(np.float32)

    def arrays(self) -> dict[str, NDArray[Any]]:
        numbers = ("frequencies", "heads", "price_power", "dial", "temperature", "bias")
        return {
            **name_layers("classifier", self.classifier),
            **name_layers("planner", self.planner),
            **{name: np.array(getattr(self, name), np.float64, ndmin=1) for name in numbers},
        }

    @classmethod
    def from_arrays(
        cls, spec: ProblemSpec, encoding: Encoding, arrays: Mapping[str, NDArray[Any]]
    ) -> Self:
        return cls(
            spec,
            encoding,
            find_layers("classifier", arrays),
            find_layers("planner", arrays),
            arrays["frequencies"],
            arrays["heads"],
            price_power=float(arrays["price_power"][0]),
            stop_lambda=float(arrays["dial"][0]),
            temperature=float(arrays["temperature"][0]),
            bias=arrays["bias"],
        )
