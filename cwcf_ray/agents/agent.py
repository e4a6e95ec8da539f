"""What every kind of policy does: look at states, and buy or answer."""

import copy
from abc import ABC, abstractmethod
from dataclasses import replace
from typing import ClassVar, NamedTuple, Self

import numpy as np

from cwcf_ray.agents.predictors.encoding import Encoding
from cwcf_ray.core.arrays import Arrays, Bools, Floats, Ints, Labels
from cwcf_ray.decision.rule import Conclusions, DecisionRule
from cwcf_ray.problem.problem import ProblemSpec
from cwcf_ray.problem.states import States


class Choices(NamedTuple):
    # The next round, as `Episodes` takes it.
    purchases: Ints
    # The answer if the row stopped here, and the belief behind it. See `Agent.conclude`.
    predictions: Labels
    probabilities: Floats


class Agent(ABC):
    """A numpy function of the state, so one agent can serve many threads."""

    # Its name in a policy file. A file can name only the kind of a class that is already defined.
    kind: ClassVar[str]
    by_kind: ClassVar[dict[str, type["Agent"]]] = {}
    # Whether one state always gets one choice.
    deterministic: ClassVar[bool] = True
    # Whether a round never holds more than one feature.
    buys_singly: ClassVar[bool] = False
    # Whether its beliefs are the classes' own probabilities, even if it learned from weighted rows.
    states_true_odds: ClassVar[bool] = False
    # Whether `choose` weighs a row's own prices and stakes: see `States.terms`.
    heeds_terms: ClassVar[bool] = False

    spec: ProblemSpec
    encoding: Encoding

    def __init_subclass__(cls) -> None:
        if "kind" in vars(cls):
            cls.by_kind[cls.kind] = cls

    @abstractmethod
    def choose(self, encoded: Floats, states: States) -> Choices:
        """Decide for each row. Channels of features that aren't known are ignored if finite."""

    def conclude(
        self, predictions: Labels, beliefs: Floats, encoded: Floats, known: Bools
    ) -> Conclusions:
        """From the answers and beliefs that `choose` last gave these rows."""
        known_channels = known.take(self.encoding.feature_of_channel, axis=1)
        return self.spec.rule.conclude(predictions, beliefs, encoded, known_channels)

    def end(
        self, predictions: Labels, beliefs: Floats, encoded: Floats, states: States
    ) -> Conclusions:
        """`conclude`, for rows that may have weights of their own."""
        told = self.conclude(predictions, beliefs, encoded, states.known)
        if (terms := states.terms) is None:
            return told
        return self.spec.rule.at_stakes(told, terms.stakes, ~np.isnan(terms.weights))

    def with_rule(self, rule: DecisionRule) -> Self:
        agent = copy.copy(self)
        # Most agents are frozen, but not all are dataclasses.
        object.__setattr__(agent, "spec", replace(self.spec, rule=rule))
        return agent

    def arrays(self) -> Arrays:
        """All that was learned, apart from the encoding. An agent with a `kind` must give it."""
        raise NotImplementedError

    @classmethod
    def from_arrays(cls, spec: ProblemSpec, encoding: Encoding, arrays: Arrays) -> Self:
        """The inverse of `arrays`."""
        raise NotImplementedError
