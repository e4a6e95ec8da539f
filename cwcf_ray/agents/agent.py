"""What every kind of policy does: look at states, and buy or answer."""

import copy
from abc import ABC, abstractmethod
from typing import ClassVar, NamedTuple, Self

from cwcf_ray.agents.encoding import Encoding
from cwcf_ray.agents.unweighting import Unweighting, visible
from cwcf_ray.core.arrays import Arrays, Bools, Floats, Ints, Labels
from cwcf_ray.problem.problem import ProblemSpec
from cwcf_ray.problem.states import States


class Choices(NamedTuple):
    # The next round, as `Episodes` takes it.
    purchases: Ints
    # The answer if the row stopped here, and the belief behind it. See `Agent.conclude`.
    predictions: Labels
    probabilities: Floats


class Conclusions(NamedTuple):
    """What the user is told of rows that have ended."""

    predictions: Labels
    probabilities: Floats
    # None if the problem has no referral.
    referred: Bools | None


class Agent(ABC):
    """A numpy function of the state, so one agent can serve many threads."""

    # Its name in a policy file. A file can name only the kind of a class that is already defined.
    kind: ClassVar[str]
    by_kind: ClassVar[dict[str, type["Agent"]]] = {}
    # Whether one state always gets one choice.
    deterministic: ClassVar[bool] = True
    # Whether a round never holds more than one feature.
    buys_singly: ClassVar[bool] = False

    spec: ProblemSpec
    encoding: Encoding
    # For one that learned from weighted rows, and for one that keeps a floor on recall. They are
    # set last, as `dataclasses.replace` drops them.
    unweighting: Unweighting | None = None
    floor_threshold: float | None = None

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
        spec, probabilities, weights = self.spec, beliefs, None
        if self.unweighting is not None:
            inputs = visible(encoded, known[:, self.encoding.feature_of_channel])
            probabilities = self.unweighting.probabilities(beliefs, inputs)
            weights = self.unweighting.weights(inputs) if spec.target.referral else None
        answers = spec.answers(predictions, probabilities, self.floor_threshold)
        if spec.target.referral is None:
            return Conclusions(answers, probabilities, None)
        referred = spec.classification.refers(answers, probabilities, weights)
        return Conclusions(answers, probabilities, referred)

    def unweighted(self, unweighting: Unweighting | None) -> Self:
        return self._with("unweighting", unweighting)

    def with_threshold(self, floor_threshold: float | None) -> Self:
        return self._with("floor_threshold", floor_threshold)

    def _with(self, name: str, value: object) -> Self:
        agent = copy.copy(self)
        # Most agents are frozen.
        object.__setattr__(agent, name, value)
        return agent

    def arrays(self) -> Arrays:
        """All that was learned, apart from the encoding. An agent with a `kind` must give it."""
        raise NotImplementedError

    @classmethod
    def from_arrays(cls, spec: ProblemSpec, encoding: Encoding, arrays: Arrays) -> Self:
        """The inverse of `arrays`."""
        raise NotImplementedError
