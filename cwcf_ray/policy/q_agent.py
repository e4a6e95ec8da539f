"""The paper's policy: one network gives the value of every purchase and every prediction."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import NDArray

from cwcf_ray.acquisition.problem import Terms
from cwcf_ray.acquisition.states import States
from cwcf_ray.arrays import Floats
from cwcf_ray.policy.agent import STOP, Agent, Choices
from cwcf_ray.policy.encoding import Encoding
from cwcf_ray.policy.layers import Layers, budget_left, find_layers, forward, name_layers, softmax

_LEAST_PROBABILITY = 1e-3


def has_limits(terms: Terms) -> bool:
    """Whether a state is more than what is known, so that the network must see the rest."""
    columns = terms.schema.columns
    return terms.hard_budget is not None or any(c.missing_is_unavailable for c in columns)


@dataclass(frozen=True)
class QAgent(Agent):
    kind: ClassVar[str] = "q"
    terms: Terms
    encoding: Encoding
    layers: Layers
    temperature: float = 1.0

    def values(self, encoded: Floats, states: States) -> Floats:
        """Q for each feature and then each class. An illegal purchase gets minus infinity."""
        legal = states.legal()
        parts = [encoded * states.known.take(self.encoding.feature_of_channel, 1), states.known]
        if self._has_limits:
            parts += [~(legal | states.known), budget_left(self.terms, states)]
        values = forward(self.layers, np.concatenate(parts, axis=1, dtype=np.float32))
        np.copyto(values[:, : legal.shape[1]], -np.inf, where=~legal)
        return values

    def choose(self, encoded: Floats, states: States) -> Choices:
        values = self.values(encoded, states)
        features = len(self.terms.prices)
        best = values.argmax(axis=1)
        predicting = values[:, features:]
        return Choices(
            np.where(best < features, best, STOP),
            predicting.argmax(axis=1),
            self._probabilities(predicting),
        )

    def _probabilities(self, predicting: Floats) -> Floats:
        """By Proposition 2.2, a prediction's value is minus its expected loss. Solve for p."""
        loss = self.terms.loss
        solved = 1 / len(loss) - (predicting + loss.mean(axis=0)) @ self._inverse_loss
        return softmax(np.log(np.maximum(solved, _LEAST_PROBABILITY)) / self.temperature)

    @cached_property
    def _inverse_loss(self) -> Floats:
        # Centring keeps the solution's sum at 1.
        return np.linalg.pinv(self.terms.loss - self.terms.loss.mean(axis=0), rtol=1e-9)

    @cached_property
    def _has_limits(self) -> bool:
        return has_limits(self.terms)

    def arrays(self) -> dict[str, NDArray[Any]]:
        return {**name_layers("q", self.layers), "temperature": np.array([self.temperature])}

    @classmethod
    def from_arrays(
        cls, terms: Terms, encoding: Encoding, arrays: Mapping[str, NDArray[Any]]
    ) -> Self:
        return cls(terms, encoding, find_layers("q", arrays), float(arrays["temperature"][0]))
