"""The paper's policy: one network gives the value of every purchase and every prediction."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any, ClassVar, Self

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
from cwcf_ray.core.arrays import Floats
from cwcf_ray.problem.problem import ProblemSpec
from cwcf_ray.problem.states import States

_LEAST_PROBABILITY = 1e-3


def has_limits(spec: ProblemSpec) -> bool:
    """Whether a state is more than what is known, so that the network must see the rest."""
    columns = spec.schema.columns
    return spec.hard_budget is not None or any(c.missing_is_unavailable for c in columns)


@dataclass(frozen=True)
class QAgent(Agent):
    kind: ClassVar[str] = "q"
    spec: ProblemSpec
    encoding: Encoding
    layers: Layers
    temperature: float = 1.0

    def values(self, encoded: Floats, states: States) -> Floats:
        """Q for each feature and then each class. An illegal purchase gets minus infinity."""
        legal = states.legal()
        parts = [encoded * states.known.take(self.encoding.feature_of_channel, 1), states.known]
        if self._has_limits:
            parts += [~(legal | states.known), budget_left(self.spec, states)]
        values = forward(self.layers, np.concatenate(parts, axis=1, dtype=np.float32))
        np.copyto(values[:, : legal.shape[1]], -np.inf, where=~legal)
        return values

    def choose(self, encoded: Floats, states: States) -> Choices:
        values = self.values(encoded, states)
        features = len(self.spec.prices)
        best = values.argmax(axis=1)
        predicting = values[:, features:]
        return Choices(
            np.where(best < features, best, STOP),
            predicting.argmax(axis=1),
            self._probabilities(predicting),
        )

    def _probabilities(self, predicting: Floats) -> Floats:
        """By Proposition 2.2, a prediction's value is minus its expected loss. Solve for p."""
        loss = self.spec.loss
        solved = 1 / len(loss) - (predicting + loss.mean(axis=0)) @ self._inverse_loss
        return softmax(np.log(np.maximum(solved, _LEAST_PROBABILITY)) / self.temperature)

    @cached_property
    def _inverse_loss(self) -> Floats:
        # Centring keeps the solution's sum at 1.
        return np.linalg.pinv(self.spec.loss - self.spec.loss.mean(axis=0), rtol=1e-9)

    @cached_property
    def _has_limits(self) -> bool:
        return has_limits(self.spec)

    def arrays(self) -> dict[str, NDArray[Any]]:
        return {**name_layers("q", self.layers), "temperature": np.array([self.temperature])}

    @classmethod
    def from_arrays(
        cls, spec: ProblemSpec, encoding: Encoding, arrays: Mapping[str, NDArray[Any]]
    ) -> Self:
        return cls(spec, encoding, find_layers("q", arrays), float(arrays["temperature"][0]))
