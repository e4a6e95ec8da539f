"""What every kind of policy does: look at states, and buy or answer."""

import copy
from abc import ABC, abstractmethod
from typing import ClassVar, NamedTuple, Self

from cwcf_ray.agents.encoding import Encoding
from cwcf_ray.agents.unweighting import Unweighting, visible
from cwcf_ray.core.arrays import Arrays, Bools, Floats, Ints
from cwcf_ray.problem.problem import ProblemSpec
from cwcf_ray.problem.states import States


class Choices(NamedTuple):
    # The next round, as `Episodes` takes it. Callers that buy one at a time take its first column.
    purchases: Ints
    # The answer if the row stopped here, and the belief behind it. See `Agent.stated`.
    predictions: Ints
    probabilities: Floats


class Agent(ABC):
    """A numpy function of the state, so one agent can serve many threads."""

    # Its name in a policy file. A file can name only the kind of a class that is already defined.
    kind: ClassVar[str]
    by_kind: ClassVar[dict[str, type["Agent"]]] = {}
    # Whether one state always gets one choice.
    deterministic: ClassVar[bool] = True

    spec: ProblemSpec
    encoding: Encoding
    # For one that learned from weighted rows. It is set last, as `dataclasses.replace` drops it.
    unweighting: Unweighting | None = None

    def __init_subclass__(cls) -> None:
        if "kind" in vars(cls):
            cls.by_kind[cls.kind] = cls

    @abstractmethod
    def choose(self, encoded: Floats, states: States) -> Choices:
        """Decide for each row. Channels of features that aren't known are ignored if finite."""

    def stated(self, beliefs: Floats, encoded: Floats, known: Bools) -> Floats:
        """The probabilities to tell the user, for the beliefs that `choose` gave these rows."""
        if self.unweighting is None:
            return beliefs
        inputs = visible(encoded, known[:, self.encoding.feature_of_channel])
        return self.unweighting.probabilities(beliefs, inputs)

    def unweighted(self, unweighting: Unweighting | None) -> Self:
        agent = copy.copy(self)
        # Most agents are frozen.
        object.__setattr__(agent, "unweighting", unweighting)
        return agent

    def arrays(self) -> Arrays:
        """All that was learned, apart from the encoding. An agent with a `kind` must give it."""
        raise NotImplementedError

    @classmethod
    def from_arrays(cls, spec: ProblemSpec, encoding: Encoding, arrays: Arrays) -> Self:
        """The inverse of `arrays`."""
        raise NotImplementedError
