"""The paper's policy: one network gives the value of every purchase and every prediction."""

from dataclasses import dataclass
from functools import cached_property
from typing import ClassVar, Self

import numpy as np

from cwcf_ray.agents.agent import Agent, Choices
from cwcf_ray.agents.predictors.encoding import Encoding
from cwcf_ray.agents.predictors.inputs import VectorLayout, q_inputs, state_blocks
from cwcf_ray.agents.predictors.perceptron import Layers, find_layers, forward, name_layers
from cwcf_ray.core.arrays import Arrays, Bools, Floats, softmax
from cwcf_ray.problem.episodes import STOP
from cwcf_ray.problem.problem import ProblemSpec
from cwcf_ray.problem.states import States

LEAST_PROBABILITY = 1e-3


@dataclass(frozen=True)
class QAgent(Agent):
    kind: ClassVar[str] = "q"
    buys_singly: ClassVar[bool] = True
    spec: ProblemSpec
    encoding: Encoding
    layers: Layers
    temperature: float = 1.0

    def values(self, encoded: Floats, states: States) -> Floats:
        """Q for each feature and then each class. An illegal purchase gets minus infinity."""
        legal = states.legal()
        values = self.forward(self.read(encoded, states, legal))
        buying, answering = values[:, : legal.shape[1]], values[:, legal.shape[1] :]
        return np.concatenate([np.where(legal, buying, -np.inf), answering], axis=1)

    def read(self, encoded: Floats, states: States, legal: Bools) -> Floats:
        """The states as the network's inputs."""
        masked = self.encoding.masked(encoded, states.known)
        budget = states.budget_left(self.spec.hard_budget)
        blocks = self.inputs.arrange(**state_blocks(masked, states.known, legal, budget))
        return np.concatenate(blocks, axis=1, dtype=np.float32)

    def forward(self, inputs: Floats) -> Floats:
        return forward(self.layers, inputs)

    def choose(self, encoded: Floats, states: States) -> Choices:
        values = self.values(encoded, states)
        features = len(self.spec.prices)
        best = values.argmax(axis=1)
        predicting = values[:, features:]
        return Choices(
            np.where(best < features, best, STOP)[:, None],
            predicting.argmax(axis=1),
            self._probabilities(predicting),
        )

    def _probabilities(self, predicting: Floats) -> Floats:
        """By Proposition 2.2, a prediction's value is minus its expected loss. Solve for p."""
        mean_loss, inverse = self._loss_terms
        solved = 1 / len(mean_loss) - (predicting + mean_loss) @ inverse
        return softmax(np.log(np.maximum(solved, LEAST_PROBABILITY)) / self.temperature)

    @cached_property
    def _loss_terms(self) -> tuple[Floats, Floats]:
        # Centring keeps the solution's sum at 1.
        loss = self.spec.task.loss
        return loss.mean(axis=0), np.linalg.pinv(loss - loss.mean(axis=0), rtol=1e-9)

    @cached_property
    def inputs(self) -> VectorLayout:
        return q_inputs(self.encoding, self.spec)

    def arrays(self) -> Arrays:
        return {**name_layers("q", self.layers), "temperature": np.array([self.temperature])}

    @classmethod
    def from_arrays(cls, spec: ProblemSpec, encoding: Encoding, arrays: Arrays) -> Self:
        return cls(spec, encoding, find_layers("q", arrays), float(arrays["temperature"][0]))
