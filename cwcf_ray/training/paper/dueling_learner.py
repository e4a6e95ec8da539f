"""The paper's learner with dueling heads, and the λ at which its policy stops."""

from dataclasses import replace
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from cwcf_ray.agents.kinds.dueling import DuelingAgent
from cwcf_ray.agents.kinds.q import QAgent
from cwcf_ray.agents.predictors.inputs import dueling_outputs
from cwcf_ray.problem.problem import Problem
from cwcf_ray.training.device.mirror import Mirror
from cwcf_ray.training.device.networks import Perceptron
from cwcf_ray.training.metrics import Metrics, validation_sample
from cwcf_ray.training.paper.dueling_batches import DuelingBatches, NoisySteps
from cwcf_ray.training.paper.dueling_loss import DuelingLoss
from cwcf_ray.training.paper.exploration import NearGreedy
from cwcf_ray.training.paper.learner import PaperLearner
from cwcf_ray.training.paper.plan import PaperPlan
from cwcf_ray.training.recipe import Training

# The network's errors look like gains, and more so on the rows that it learned from. So the policy
# stops at a λ of its own: its first and least multiple of the true one, and its step.
_FIRST_STOP, _LEAST_STOP, _STOP_STEP = 4, 1 / 8, 1.5
# Each evaluation plays its rows twice.
_MOST_TRACKED_ROWS = 5000


class DuelingLearner(PaperLearner):
    def __init__(self, problem: Problem, training: Training, plan: PaperPlan, device: str) -> None:
        super().__init__(problem, training, plan, device)
        self._tracked = validation_sample(problem, _MOST_TRACKED_ROWS)
        self._dueling_loss = DuelingLoss(self._rows, plan, self._lam)
        self._rising = False

    def _new_network(self) -> nn.Module:
        plan = self._plan
        self._batches = DuelingBatches(self._rows, self._transitions, plan, self.table)
        sizes = [
            self._batches.width,
            *[plan.width] * plan.layers,
            dueling_outputs(self._spec).width,
        ]
        network = Perceptron(sizes, self._seed, last_scale=0.1, precision=self._precision)
        # As a buffer, it goes with each copy of the weights, and a captured step can read it.
        network.register_buffer("stop_lambda", torch.tensor(_FIRST_STOP * self._lam))
        return network

    def explorer(self) -> NearGreedy:
        plain = super().explorer()
        return NearGreedy(plain.agent, plain.epsilon)

    def _draw(self, replay: Mirror, updates: int) -> NoisySteps:
        drawn = super()._draw(replay, updates)
        return self._batches.varied(drawn, self.random, self.update)

    def _loss(self, drawn: NoisySteps) -> Tensor:
        batch, stop_lambda = self._batches.batch(drawn), self._online.get_buffer("stop_lambda")
        return self._dueling_loss(self._online, self._target_network, batch, stop_lambda)

    def _current(self) -> tuple[QAgent, Metrics]:
        """The stop moves a step if that is better, and otherwise tries the other way next time."""
        agent, metrics = super()._current()
        if self._plan.is_pretraining(self.update):
            return agent, metrics
        other = self._stopping_at(agent, _STOP_STEP if self._rising else 1 / _STOP_STEP)
        found = self._score(other, self._tracked)
        gain = self._objective(metrics) - self._objective(found)
        # A tie goes down, or a policy that buys nothing would never start.
        if gain < 0 or (gain == 0 and (self._rising or other is agent)):
            self._rising = not self._rising
            return agent, metrics
        for network in (self._online, self._target_network):
            network.get_buffer("stop_lambda").fill_(other.stop_lambda)
        return other, found

    def _final(self) -> QAgent:
        """All validation rows choose among half steps, the nearest first."""
        best = super()._final()
        near = [self._stopping_at(best, _STOP_STEP**steps) for steps in (0, 0.5, -0.5, 1, -1)]
        return min(near, key=lambda agent: self._objective(self._score(agent, self._validation)))

    def _stopping_at(self, agent: Any, factor: float) -> DuelingAgent:
        stop_lambda = factor * agent.stop_lambda
        is_allowed = stop_lambda >= _LEAST_STOP * self._lam
        moved: DuelingAgent = replace(agent, stop_lambda=stop_lambda) if is_allowed else agent
        return moved

    def state(self) -> dict[str, Any]:
        return super().state() | {"rising": self._rising}

    def restore(self, state: dict[str, Any]) -> None:
        super().restore(state)
        self._rising = state["rising"]

    def _agent(self, network: Any) -> DuelingAgent:
        return DuelingAgent(
            self._spec,
            self._encoding,
            network.layers(),
            stop_lambda=network.stop_lambda.item(),
            frequencies=np.array(self._plan.frequencies, np.float32),
        )
