"""What every kind of policy does: look at states, and buy or answer."""

from abc import ABC, abstractmethod
from typing import ClassVar, NamedTuple, Self

from cwcf_ray.agents.encoding import Encoding
from cwcf_ray.core.arrays import Arrays, Floats, Ints
from cwcf_ray.problem.problem import ProblemSpec
from cwcf_ray.problem.states import States


class Choices(NamedTuple):
    # The next round, as `Episodes` takes it. Callers that buy one at a time take its first column.
    purchases: Ints
    # The answer if the row stopped here, and the classes' probabilities.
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

    def __init_subclass__(cls) -> None:
        if "kind" in vars(cls):
            cls.by_kind[cls.kind] = cls

    @abstractmethod
    def choose(self, encoded: Floats, states: States) -> Choices:
        """Decide for each row. Channels of features that aren't known are ignored if finite."""

    def arrays(self) -> Arrays:
        """All that was learned, apart from the encoding. An agent with a `kind` must give it."""
        raise NotImplementedError

    @classmethod
    def from_arrays(cls, spec: ProblemSpec, encoding: Encoding, arrays: Arrays) -> Self:
        """The inverse of `arrays`."""
        raise NotImplementedError
