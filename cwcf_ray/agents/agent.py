"""What every kind of policy does: look at states, and buy or predict."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from typing import Any, ClassVar, NamedTuple, Self

from numpy.typing import NDArray

from cwcf_ray.agents.encoding import Encoding
from cwcf_ray.core.arrays import Floats, Ints
from cwcf_ray.problem.problem import ProblemSpec
from cwcf_ray.problem.states import States

STOP = -1


class Choices(NamedTuple):
    # A legal feature for each row, or STOP.
    purchases: Ints
    # The answer if the row stopped here, and the classes' probabilities.
    predictions: Ints
    probabilities: Floats


class Agent(ABC):
    """A pure numpy function of the state, so one agent can serve many threads."""

    # The name that a policy file gives to this kind of agent.
    kind: ClassVar[str]
    spec: ProblemSpec
    encoding: Encoding

    @abstractmethod
    def choose(self, encoded: Floats, states: States) -> Choices:
        """Decide for each row. Channels of features that aren't known are ignored if finite."""

    @abstractmethod
    def arrays(self) -> dict[str, NDArray[Any]]:
        """All that was learned, apart from the encoding."""

    @classmethod
    @abstractmethod
    def from_arrays(
        cls, spec: ProblemSpec, encoding: Encoding, arrays: Mapping[str, NDArray[Any]]
    ) -> Self:
        """The inverse of `arrays`."""
