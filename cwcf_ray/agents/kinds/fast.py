"""The fast recipe's policy: a predictor, and a planner that says what to buy and when to stop."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np

from cwcf_ray.agents.agent import Agent, Choices
from cwcf_ray.agents.predictors.blend import TreeBlend
from cwcf_ray.agents.predictors.encoding import Encoding
from cwcf_ray.agents.predictors.forest import AnyBlend, ForestBlend
from cwcf_ray.agents.predictors.inputs import (
    VectorLayout,
    assessment_blocks,
    planner_inputs,
    planner_outputs,
    state_blocks,
)
from cwcf_ray.agents.predictors.perceptron import Layers, find_layers, forward_blocks, name_layers
from cwcf_ray.agents.predictors.predictor import Predictor
from cwcf_ray.agents.stakes import Rates
from cwcf_ray.core.arrays import Arrays, Bools, Floats, Ints, Labels, look_up, pick
from cwcf_ray.decision.rule import Conclusions
from cwcf_ray.problem.episodes import STOP
from cwcf_ray.problem.problem import ProblemSpec
from cwcf_ray.problem.states import States
from cwcf_ray.tasks.task import Assessment

# These scale the planner's outputs. Stored policies depend on them.
PURCHASE_OFFSET = 3.0
CONTINUATION_SCALE = 0.3
# Ranking divides by the price, and a discounted one may be zero.
LEAST_PRICE = 1e-4
# The fractional parts of its multiples spread evenly, and never repeat.
_GOLDEN = (1 + 5**0.5) / 2
# Each field's key in a policy file. A gate knows its teacher by a hash that includes these keys.
_KEYS = {
    "trained_lambdas": "heads",
    "stop_lambda": "dial",
    **{name: name for name in ("price_power", "temperature", "bias")},
}
# These are stored only where they differ from their defaults.
_OPTIONAL = ("risk_floor", "tie_spread", "least_known")


def ranking_prices(prices: Floats, largest: float, power: float) -> Floats:
    ranking: Floats = np.maximum(prices / largest, LEAST_PRICE) ** power
    return ranking


class ActionValues(NamedTuple):
    logits: Floats
    # Its price weight has the row's tie-break in it.
    assessed: Assessment
    # Each purchase's price for its worth, up to a factor for the row. Infinite where it is illegal.
    dearness: Floats
    best: Ints
    # What `best` is bought for: itself, or a feature that waits for it.
    goal: Ints
    # For each trained λ, in units of `scale`: see `continuations`.
    gains: Floats
    scale: Floats
    # What `best` costs, in the unit of continuations for a λ of 1. Infinite if nothing is legal.
    charge: Floats
    risk: Floats
    # Whether the row goes on whatever that is worth: see `FastAgent.least_known`.
    must_buy: Bools
    # Each purchase's value is 1 / (1 + this), up to a factor for the row.
    odds_against: Floats

    @property
    def least_margin(self) -> Floats:
        """What a round must gain, once it is paid for."""
        return np.where(self.must_buy, -np.inf, 0)

    @property
    def scores(self) -> Floats:
        return 1 / self.dearness.astype(np.float64)

    @property
    def continuations(self) -> Floats:
        """For each trained λ: the value of going on over stopping, before paying for `best`."""
        return self.scale * self.gains


@dataclass(frozen=True)
class FastAgent(Agent):
    kind: ClassVar[str] = "fast"
    buys_singly: ClassVar[bool] = True
    heeds_terms: ClassVar[bool] = True

    spec: ProblemSpec
    encoding: Encoding
    predictor: Predictor
    planner: Layers
    # The λ that each of the planner's continuation values was trained for, ascending.
    trained_lambdas: Floats
    # Purchases are ranked by value / price ** price_power.
    price_power: float
    # The λ that the agent stops by, as calibrated on validation rows.
    stop_lambda: float
    # These two calibrate the probabilities, or a number's interval. They change no decision.
    temperature: float = 1.0
    bias: Floats | float = 0.0
    # Continuation values are in units of the risk plus this.
    risk_floor: float = 0.01
    # They have a share in the answer, and none in a step, which so stays quick.
    trees: AnyBlend | None = None
    # These two let it fill a mean budget where many rows would stop at one λ. A hash of the values
    # known moves each price by up to this share, which parts rows that the planner values alike.
    tie_spread: float = 0.0
    # It goes on until so many features are known, as no hash parts rows that know the same.
    least_known: int = 0

    def choose(self, encoded: Floats, states: States) -> Choices:
        values = self.action_values(encoded, states)
        if states.terms is None:
            continuation = values.gains @ self.own_blend * values.scale[:, 0]
            best, going = values.best, continuation > self.stop_lambda * values.charge
        else:
            best, going, _ = self.on_own_terms(values, states)
        return self.choices(np.where(going | values.must_buy, best, STOP)[:, None], values)

    def on_own_terms(self, values: ActionValues, states: States) -> tuple[Ints, Bools, Floats]:
        """Each row's best purchase, whether it pays, and the most that the row would pay for it."""
        prices, known, rates = states.prices, states.known, self.rates(values, states)
        listed = np.broadcast_to(states.listed.after(states.bought), known.shape)
        usual = states.listed.of_paths(listed, known)
        own = states.quoted.of_paths(states.asking(), known)
        unit, goal = values.assessed.price_weight[:, None] / prices.largest, values.goal
        # Going on has paid for the rest of the goal's path, which here counts as part of its price.
        rest = unit * (pick(usual, goal) - pick(listed, values.best))[:, None]
        going_on = rates.gains(values.continuations[..., None], self.trained_lambdas)
        parts = self.parts(values, states)
        gains = rates.of_each(
            going_on + rates.lambdas * rest, goal, parts, unit * usual, unit * own
        )

        ranks = parts / ranking_prices(own, prices.largest, self.price_power)
        goal, pays = rates.choose(gains, goal, parts, ranks, unit * usual, unit * own)
        worth = pick(rates.worth(gains, unit * usual) / unit, goal)
        return prices.prerequisites.first_steps(goal, known), pays, worth

    def parts(self, values: ActionValues, states: States) -> Floats:
        """Each feature's value as a share of the most valuable one's, and 0 if it can't be had."""
        worth = (states.goals() & self.readable) / (1 + values.odds_against.astype(np.float64))
        parts: Floats = worth / worth.max(axis=1, keepdims=True).clip(1e-30)
        return parts

    def rates(self, values: ActionValues, states: States) -> Rates:
        """For rows that have terms of their own."""
        assert states.terms is not None
        stakes = self.spec.rule.buying_stakes(states.terms.stakes, values.assessed.risks)
        return Rates.of(self.stop_lambda, states.terms.lam, self.trained_lambdas, stakes)

    def choices(self, purchases: Ints, values: ActionValues) -> Choices:
        predictions = self.spec.task.answers(values.assessed.belief, values.assessed.risks)
        return Choices(purchases, predictions, self.probabilities(values.logits))

    def conclude(
        self, predictions: Labels, beliefs: Floats, encoded: Floats, known: Bools
    ) -> Conclusions:
        return super().conclude(*self.answer(predictions, beliefs, encoded, known), encoded, known)

    def answer(
        self, predictions: Labels, beliefs: Floats, encoded: Floats, known: Bools
    ) -> tuple[Labels, Floats]:
        """What `choose` gave, once any trees have had their share."""
        if self.trees is None:
            return predictions, beliefs
        outputs = self.final_outputs(encoded, known)
        return self.predictions(outputs), self.probabilities(outputs)

    def final_outputs(self, encoded: Floats, known: Bools) -> Floats:
        outputs = self.predictor.outputs(self.encoding.masked(encoded, known), known)
        return self.with_trees(outputs, encoded, known)

    def with_trees(self, outputs: Floats, encoded: Floats, known: Bools) -> Floats:
        """The predictor's `outputs`, once any trees have had their share."""
        if self.trees is None:
            return outputs
        channels = known.take(self.encoding.feature_of_channel, axis=1)
        return self.trees.mixed(outputs, self.trees.outputs(encoded, channels))

    def members(self) -> list[Self]:
        """Of an ensemble. The first never saw the validation rows, and each other a fold."""
        return [
            replace(self, predictor=network, trees=self.trees and self.trees.member(at))
            for at, network in enumerate(self.predictor.members())
        ]

    def action_values(self, encoded: Floats, states: States) -> ActionValues:
        known, legal, prices = states.known, states.goals() & self.readable, self.spec.prices
        masked = self.encoding.masked(encoded, known)
        logits = self.predictor.outputs(masked, known)
        belief, risks, entropy, price_weight = self.spec.task.assess(logits)
        if self.tie_spread:
            price_weight = price_weight * self.tie_break(masked)
        risk = risks.min(axis=1, keepdims=True)
        state = state_blocks(masked, known, legal, states.budget_left(self.spec.hard_budget))
        blocks = self.inputs.arrange(**state, **assessment_blocks(belief, risk, entropy[:, None]))
        outputs = forward_blocks(self.planner, blocks)
        purchases, gains = (outputs[:, at] for at in self.outputs.at.values())

        # The planner learned at the list's prices. See `on_own_terms`.
        asked = states.listed.after(states.bought)
        paths = prices.of_paths(asked, known)
        ranking = ranking_prices(paths, prices.largest, self.price_power).astype(np.float32)
        odds_against = np.exp(np.minimum(PURCHASE_OFFSET - purchases, 60))
        dearness = (1 + odds_against) * np.where(legal, ranking, np.inf)
        best = goal = dearness.argmin(axis=1)
        if prerequisites := prices.prerequisites:
            # The best goal's first step takes its rank, and what is locked has none.
            best = prerequisites.first_steps(goal, known)
            is_best = best[:, None] == np.arange(len(prices))
            others = np.where(prerequisites.unlocked(known), dearness, np.inf)
            dearness = np.where(is_best, dearness.min(axis=1, keepdims=True), others)
            legal = dearness < np.inf
        price = look_up(best, asked) if asked.ndim == 1 else pick(asked, best)
        charge = np.where(pick(legal, best), price / prices.largest, np.inf) * price_weight
        scale = CONTINUATION_SCALE * (risk + self.risk_floor)
        must_buy = np.zeros(len(known), bool)
        if self.least_known:
            count = (known & self.readable).astype(np.float32).sum(axis=1)
            must_buy = (count < self.least_known) & legal.any(axis=1)
            if states.terms is not None:
                # The mean budget pays for that only at the usual stakes and prices, or better.
                stakes = self.spec.rule.buying_stakes(states.terms.stakes, risks)
                must_buy &= pick(states.asking() <= stakes[:, None] * asked, best)
        assessed = Assessment(belief, risks, entropy, price_weight)
        return ActionValues(
            logits,
            assessed,
            dearness,
            best,
            goal,
            gains,
            scale,
            charge,
            risk[:, 0],
            must_buy,
            odds_against,
        )

    def margins(self, values: ActionValues, lambdas: Floats) -> Floats:
        """Rows x λ: the value of going on over stopping, with the next purchase paid for."""
        is_legal = values.charge < np.inf
        terms = np.column_stack([values.continuations, np.where(is_legal, -values.charge, 0)])
        margins: Floats = terms @ np.vstack([self.blend(lambdas), lambdas])
        margins[~is_legal], margins[values.must_buy] = -np.inf, np.inf
        return margins

    def tie_break(self, masked: Floats) -> Floats:
        """Each row's factor on the prices. Stored policies depend on this hash.

        It zigzags, and never jumps as a hash of bits would, so an export's rounding can't move it.
        """
        place = masked @ self._hash_keys
        place = place - np.floor(place)
        factor: Floats = 1 + self.tie_spread * (4 * np.minimum(place, 1 - place) - 1)
        return factor

    def blend(self, lambdas: Floats) -> Floats:
        """Trained λ x these λ: how much each counts, interpolating in log λ."""
        trained, units = np.log(self.trained_lambdas), np.eye(len(self.trained_lambdas))
        return np.array([np.interp(np.log(lambdas), trained, unit) for unit in units])

    def predictions(self, logits: Floats) -> Labels:
        assessed = self.spec.task.assess(logits)
        return self.spec.task.answers(assessed.belief, assessed.risks)

    def probabilities(self, logits: Floats) -> Floats:
        return self.spec.task.calibrated(logits, self.temperature, self.bias)

    @cached_property
    def inputs(self) -> VectorLayout:
        return planner_inputs(self.encoding, self.spec.task)

    @cached_property
    def outputs(self) -> VectorLayout:
        return planner_outputs(self.encoding, len(self.trained_lambdas))

    @cached_property
    def own_blend(self) -> Floats:
        return self.blend(np.array([self.stop_lambda]))[:, 0]

    @cached_property
    def _hash_keys(self) -> Floats:
        return (2 + np.arange(1, self.encoding.width + 1) * _GOLDEN % 1).astype(np.float32)

    @cached_property
    def readable(self) -> Bools:
        """The features with a channel. The others were left out of training, and aren't bought."""
        return np.isin(np.arange(len(self.spec.prices)), self.encoding.feature_of_channel)

    @cached_property
    def first_ranking(self) -> Floats:
        """The ranking prices before any purchase. Infinite for what is never bought."""
        prices = self.spec.prices
        ranking = ranking_prices(prices.costs, prices.largest, self.price_power)
        return np.where(self.readable & ~prices.gone, ranking, np.inf)

    @cached_property
    def first_inputs(self) -> Floats:
        """The planner's inputs before any purchase, but for the budget and the assessment."""
        inputs = np.zeros(self.inputs.width, np.float32)
        inputs[self.inputs.at["blocked"]] = self.first_ranking == np.inf
        return inputs

    def arrays(self) -> Arrays:
        own = {key: np.array(getattr(self, n), np.float64, ndmin=1) for n, key in _KEYS.items()}
        unusual = (name for name in _OPTIONAL if getattr(self, name) != getattr(FastAgent, name))
        own |= {name: np.array([getattr(self, name)]) for name in unusual}
        own |= self.trees.arrays() if self.trees else {}
        return {**self.predictor.arrays(), **name_layers("planner", self.planner), **own}

    @classmethod
    def from_arrays(cls, spec: ProblemSpec, encoding: Encoding, arrays: Arrays) -> Self:
        own: dict[str, Any] = {name: arrays[key] for name, key in _KEYS.items()}
        own |= {name: own[name].item() for name in ("price_power", "stop_lambda", "temperature")}
        own |= {name: arrays[name].item() for name in _OPTIONAL if name in arrays}
        own["trees"] = TreeBlend.find(arrays) or ForestBlend.find(arrays)
        predictor = Predictor.from_arrays(encoding, arrays)
        return cls(spec, encoding, predictor, find_layers("planner", arrays), **own)
