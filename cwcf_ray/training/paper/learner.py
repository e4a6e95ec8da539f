"""The paper's Algorithm 1, from the sampled batch onwards."""

import math
from dataclasses import replace
from typing import Any

import numpy as np
import torch
from torch import Tensor

from cwcf_ray.agents.inputs import q_inputs
from cwcf_ray.agents.q_agent import QAgent
from cwcf_ray.agents.rollout import OperatingPoint, play
from cwcf_ray.problem.episodes import STOP
from cwcf_ray.problem.objective import metric_name
from cwcf_ray.problem.problem import Problem
from cwcf_ray.training.device_table import DeviceTable, Steps
from cwcf_ray.training.double_dqn import double_q_target
from cwcf_ray.training.environments import TrainingTable
from cwcf_ray.training.networks import Perceptron, read_losses
from cwcf_ray.training.paper.experience import EpsilonGreedy, Transitions
from cwcf_ray.training.paper.plan import PaperPlan
from cwcf_ray.training.parts import Batches, Learner, Metrics
from cwcf_ray.training.recipe import Training
from cwcf_ray.training.scaling import fit_encoding
from cwcf_ray.training.validation import (
    fit_temperature,
    initial_value_metrics,
    validation_metrics,
    validation_sample,
)

# On a CPU, a large batch is summed in chunks that stay in cache.
_CPU_CHUNK = 2048
_MOST_VALIDATION_ROWS = 20_000


class PaperLearner(Learner):
    def __init__(self, problem: Problem, training: Training, plan: PaperPlan, device: str) -> None:
        spec, rows = problem.spec, problem.data.train
        (self._lam,) = training.lambdas
        self._spec, self._plan = spec, plan
        self._validation = validation_sample(problem, _MOST_VALIDATION_ROWS)
        self._encoding = fit_encoding(problem, "standard")
        self.table = TrainingTable.of(problem, self._encoding)
        self.schedule = plan.schedule(len(spec.prices))
        self.sampler = Transitions(plan.batch)

        self._rows = DeviceTable(spec, self._encoding, self.table.encoded, rows, device)
        self._loss = self._rows.floats(spec.classification.loss)
        self._lowest = -1.0 if rows.weights is None else -float(rows.weights.max())
        self._chunk = _CPU_CHUNK if device == "cpu" else plan.batch
        self._layout = q_inputs(self._encoding, spec)
        actions = len(spec.prices) + spec.target.outputs
        sizes = [self._layout.width, *[plan.width] * plan.layers, actions]
        self._online = Perceptron(sizes, training.seed, self._rows.device)
        self._target_network = self._online.frozen_copy()
        self._best = self._online.frozen_copy()
        self._best_objective = math.inf
        self._optimiser: torch.optim.Optimizer = (
            torch.optim.Adam(self._online.parameters(), fused=True)
            if plan.optimiser == "adam"
            else torch.optim.RMSprop(self._online.parameters(), alpha=0.95, foreach=True)
        )

    def explorer(self) -> EpsilonGreedy:
        # Replay is first filled by a random agent.
        epsilon = self._plan.epsilon_at(self.update) if self.update else 1.0
        return EpsilonGreedy(self._agent(self._online), epsilon)

    def train(self, batches: Batches) -> Metrics:
        now, following = self._rows.send(batches["now"]), self._rows.send(batches["next"])
        losses = [self._update(now.at(i), following.at(i)) for i in range(len(now.row))]
        return read_losses({"q": torch.stack(losses).mean()}, self.update)

    def _update(self, now: Steps, following: Steps) -> Tensor:
        self._optimiser.zero_grad()
        size = len(now.row)
        total = torch.zeros((), device=self._rows.device)
        for start in range(0, size, self._chunk):
            chunk = slice(start, start + self._chunk)
            loss = self._squared_error(now.at(chunk), following.at(chunk)) / size
            loss.backward()
            total += loss.detach()
        torch.nn.utils.clip_grad_norm_(self._online.parameters(), 1.0)
        self._optimiser.param_groups[0]["lr"] = self._plan.learning_rate_at(self.update)
        self._optimiser.step()
        self._target_network.follow(self._online, self._plan.target_rate)
        self.update += 1
        return total

    def _squared_error(self, now: Steps, following: Steps) -> Tensor:
        rows = self._rows
        encoded = rows.encoded.index_select(0, now.row)
        with torch.no_grad():
            buying = now.steps_left > 0
            predicted = (now.action - rows.features).clamp_(min=0)
            mistake = self._loss[rows.labels[now.row], predicted] * rows.weights[now.row]
            reward = -torch.where(buying, self._lam * (following.spent - now.spent), mistake)
            inputs = self._inputs(encoded, following)
            legal = torch.nn.functional.pad(
                rows.unpack(following.legal), (0, len(self._loss)), value=1
            )
            target = double_q_target(
                reward,
                self._plan.discount * buying,
                self._online(inputs),
                self._target_network(inputs),
                legal,
                self._lowest,
            )
        values: Tensor = self._online(self._inputs(encoded, now))
        return (values.gather(1, now.action[:, None]).squeeze(1) - target).square().sum()

    def _inputs(self, encoded: Tensor, steps: Steps) -> Tensor:
        rows = self._rows
        known = rows.unpack(steps.known)
        blocks = {"values": encoded * rows.by_channel(known), "known": known}
        if "blocked" in self._layout.at:
            blocks["blocked"] = 1 - known - rows.unpack(steps.legal)
            blocks["budget"] = rows.budget_left(steps.spent)
        return torch.cat(self._layout.arrange(**blocks), dim=1)

    def evaluate(self) -> Metrics:
        # The target network is an average of recent online ones, and steadier than any of them.
        agent, rows = self._agent(self._target_network), self._validation
        outcomes = play(agent, rows.values)
        counts = (outcomes.purchases != STOP).sum(axis=1)
        metrics = validation_metrics(
            self._spec, rows, self._lam, outcomes.predictions, outcomes.costs, counts
        )
        objective = metrics[metric_name(self._lam, "objective")]
        if objective <= self._best_objective:
            self._best_objective = objective
            self._best.load_state_dict(self._target_network.state_dict())
        first = rows.values[:1]
        values = agent.values(self._encoding.encode(first), self._spec.start(first))[0]
        buying, predicting = np.split(values, [self._rows.features])
        return metrics | initial_value_metrics(predicting, buying)

    def finish(self) -> list[OperatingPoint]:
        if math.isinf(self._best_objective):
            self.evaluate()
        agent = self._agent(self._best)
        logits = np.log(play(agent, self._validation.values).probabilities)
        temperature = fit_temperature(logits, self._validation.labels)
        return [OperatingPoint(replace(agent, temperature=temperature), self._lam)]

    def state(self) -> dict[str, Any]:
        return super().state() | {"best_objective": self._best_objective}

    def restore(self, state: dict[str, Any]) -> None:
        super().restore(state)
        self._best_objective = state["best_objective"]

    def parts(self) -> dict[str, Perceptron | torch.optim.Optimizer]:
        return {
            "online": self._online,
            "target": self._target_network,
            "best": self._best,
            "optimiser": self._optimiser,
        }

    def _agent(self, network: Perceptron) -> QAgent:
        return QAgent(self._spec, self._encoding, network.layers())
