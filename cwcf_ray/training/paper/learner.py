"""The paper's Algorithm 1, from the sampled batch onwards."""

import math
from collections.abc import Iterator
from contextlib import AbstractContextManager
from dataclasses import asdict, replace
from types import SimpleNamespace
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from cwcf_ray.agents.kinds.own_network import OwnNetworkAgent
from cwcf_ray.agents.kinds.q import QAgent
from cwcf_ray.agents.operating_point import OperatingPoint
from cwcf_ray.agents.rollout import play
from cwcf_ray.core.errors import CwcfError
from cwcf_ray.data.dataset import Rows
from cwcf_ray.migrations.checkpoints import optimiser_state
from cwcf_ray.problem.episodes import STOP
from cwcf_ray.problem.objective import metric_name
from cwcf_ray.problem.problem import Problem
from cwcf_ray.tasks.classification.calibration import fit_temperature
from cwcf_ray.training.device.gpu import seeded
from cwcf_ray.training.device.mirror import Mirror
from cwcf_ray.training.device.networks import Perceptron, TargetUpdate, frozen_copy
from cwcf_ray.training.device.optimisers import Adam, RMSprop
from cwcf_ray.training.device.precision import precision_on
from cwcf_ray.training.device.soap import Soap
from cwcf_ray.training.device.table import DeviceTable
from cwcf_ray.training.encoding.scaling import fit_encoding
from cwcf_ray.training.experience.environments import TrainingTable
from cwcf_ray.training.metrics import (
    Metrics,
    initial_value_metrics,
    validation_metrics,
    validation_sample,
)
from cwcf_ray.training.paper.exploration import EpsilonGreedy
from cwcf_ray.training.paper.plan import PaperPlan
from cwcf_ray.training.paper.transitions import TransitionTable
from cwcf_ray.training.recipe import Training
from cwcf_ray.training.torch_learner import TorchLearner, by_update

# On a CPU, a large batch is summed in chunks that stay in cache.
_CPU_CHUNK = 2048
# Batches are drawn for so many updates at once.
_DRAWN_TOGETHER = 8
_MOST_VALIDATION_ROWS = 20_000


class PaperLearner(TorchLearner):
    def __init__(self, problem: Problem, training: Training, plan: PaperPlan, device: str) -> None:
        super().__init__(("q",), training.seed, device, tf32=plan.tf32, cuda_graph=plan.cuda_graph)
        spec, rows = problem.spec, problem.data.train
        (self._lam,) = training.lambdas
        self._spec, self._plan = spec, plan
        self._seed = training.seed
        self._recipe: Any = training.recipe
        self._settings = SimpleNamespace(**training.settings.model_dump(mode="json") | asdict(plan))
        self._validation = validation_sample(problem, _MOST_VALIDATION_ROWS)
        # The rows that each evaluation plays.
        self._tracked = self._validation
        self._encoding = fit_encoding(problem, "standard")
        self.table = TrainingTable.of(problem, self._encoding)
        self.schedule = plan.schedule(len(spec.prices))

        self._rows = DeviceTable(spec, self._encoding, self.table.encoded, rows, device)
        self._transitions = TransitionTable(self._rows, rows.weights, self._lam, plan.discount)
        self._chunk = _CPU_CHUNK if device == "cpu" else plan.batch
        self._precision = precision_on(self._rows.device, plan.bfloat16)
        self._online = self._new_network().to(device)
        self._target_network = frozen_copy(self._online)
        self._follow = TargetUpdate(self._target_network, self._online)
        self._best = frozen_copy(self._online)
        self._best_objective, self._improved_at = math.inf, 0
        self._optimiser = self._new_optimiser()

    def _new_optimiser(self) -> Adam:
        plan, parameters = self._plan, [p for p in self._online.parameters() if p.requires_grad]
        if plan.optimiser == "soap":
            return Soap(parameters, plan.weight_decay, rotate=True, precision=self._precision)
        if plan.optimiser == "adam":
            return Adam(parameters, weight_decay=plan.weight_decay)
        return RMSprop(parameters, 0.95, plan.weight_decay)

    def _new_network(self) -> nn.Module:
        inputs, features = self._transitions.layout.width, len(self._spec.prices)
        classes = self._spec.task.outputs
        with self._seeded():
            network: nn.Module = self._recipe.network(inputs, features, classes, self._settings)
        found = tuple(frozen_copy(network)(torch.zeros(2, inputs)).shape)
        if found != (2, features + classes):
            raise CwcfError(
                f"The {self._recipe.name} recipe's network must give {features + classes} values "
                f"for each state, one for each feature and class. For 2 states it gave {found}."
            )
        return network

    def _seeded(self) -> AbstractContextManager[None]:
        return seeded((self._seed + 1_000_003 * self.update) % 2**63)

    def train(self, replay: Mirror, updates: int) -> Metrics:
        with self._seeded():
            return super().train(replay, updates)

    def explorer(self) -> EpsilonGreedy:
        # Replay is first filled by a random agent.
        epsilon = self._plan.epsilon_at(self.update) if self.update else 1.0
        return EpsilonGreedy(self._agent(self._online), epsilon)

    def batches(self, replay: Mirror, updates: int) -> Iterator[tuple[Any, ...]]:
        plan = self._plan
        for done in range(0, updates, _DRAWN_TOGETHER):
            count = min(_DRAWN_TOGETHER, updates - done)
            rates = [plan.learning_rate_at(self.update + later) for later in range(count)]
            yield from by_update(
                self._draw(replay, count), self._optimiser.rates(rates, self.update)
            )

    def _draw(self, replay: Mirror, updates: int) -> Any:
        return self._transitions.draw(replay, (updates, self._plan.batch), self.random)

    def _loss(self, drawn: Any) -> Tensor:
        networks, batch = (self._online, self._target_network), self._transitions.batch(drawn)
        loss: Tensor = self._recipe.loss(*networks, batch, self._settings)
        return loss

    def step(self, *batch: Any) -> None:
        transitions, rates = batch
        gradients: list[Tensor] = []
        for chunk in _chunks(transitions, self._chunk):
            loss = self._loss(chunk)
            if self._chunk < self._plan.batch:
                loss = loss * (len(chunk.row) / self._plan.batch)
            self.losses.add_(loss.detach())
            parts = torch.autograd.grad(loss, self._optimiser.parameters, materialize_grads=True)
            gradients = list(torch._foreach_add(gradients, parts) if gradients else parts)
        self._optimiser.step(gradients, rates, max_norm=1.0)
        self._follow(self._plan.target_rate)

    def after_step(self) -> None:
        if isinstance(self._optimiser, Soap):
            self._optimiser.refresh(self.update)

    def evaluate(self) -> Metrics:
        agent, metrics = self._current()
        objective, plan = self._objective(metrics), self._plan
        if objective < self._best_objective or plan.is_pretraining(self.update):
            self._improved_at = self.update
        elif self.update - self._improved_at >= plan.patience * plan.updates:
            # One iteration is left, so that the last report says that training is done.
            left = self.schedule.iterations - self.update // self.schedule.updates_per_iteration
            self.skipped_iterations = max(self.skipped_iterations, left - 1)
        if objective <= self._best_objective:
            self._best_objective = objective
            self._best.load_state_dict(self._target_network.state_dict())
        first = self._tracked.values[:1]
        values = agent.values(self._encoding.encode(first), self._spec.start(first))[0]
        buying, predicting = np.split(values, [self._rows.features])
        return metrics | initial_value_metrics(predicting, buying)

    def _current(self) -> tuple[QAgent, Metrics]:
        # The target network is an average of recent online ones, and steadier than any of them.
        agent = self._agent(self._target_network)
        return agent, self._score(agent, self._tracked)

    def _score(self, agent: QAgent, rows: Rows) -> Metrics:
        outcomes = play(agent, rows.values).charged(self._spec, rows)
        counts, rule = (outcomes.purchases != STOP).sum(axis=1), self._spec.rule
        ends = rule.settle(rule.verdicts(outcomes.predictions, outcomes.probabilities), rows.labels)
        return validation_metrics(self._spec, rows, self._lam, ends, outcomes.costs, counts)

    def _objective(self, metrics: Metrics) -> float:
        return metrics[metric_name(self._lam, "objective")]

    def _final(self) -> QAgent:
        return self._agent(self._best)

    def finish(self) -> list[OperatingPoint]:
        if math.isinf(self._best_objective):
            self.evaluate()
        agent = self._final()
        logits = np.log(play(agent, self._validation.values).probabilities)
        temperature = fit_temperature(logits, self._validation.labels)
        return [OperatingPoint(replace(agent, temperature=temperature), self._lam)]

    def state(self) -> dict[str, Any]:
        best = {"best_objective": self._best_objective, "improved_at": self._improved_at}
        return super().state() | best

    def restore(self, state: dict[str, Any]) -> None:
        super().restore(state | {"optimiser": optimiser_state(state["optimiser"])})
        self._best_objective = state["best_objective"]
        self._improved_at = state.get("improved_at", self.update)

    def parts(self) -> dict[str, nn.Module | Adam]:
        return {
            "online": self._online,
            "target": self._target_network,
            "best": self._best,
            "optimiser": self._optimiser,
        }

    def _agent(self, network: nn.Module) -> QAgent:
        if type(network) is Perceptron:
            return QAgent(self._spec, self._encoding, network.layers())
        return OwnNetworkAgent(
            self._spec,
            self._encoding,
            layers=(),
            weights={name: t.cpu().numpy().copy() for name, t in network.state_dict().items()},
            settings=vars(self._settings),
            recipe_name=self._recipe.name,
            recipe=self._recipe,
        )


def _chunks(drawn: Any, size: int) -> list[Any]:
    """Of a named tuple of tensors, along their first axis."""
    if size >= len(drawn[0]):
        return [drawn]
    return [type(drawn)(*chunk) for chunk in zip(*(f.split(size) for f in drawn), strict=True)]
