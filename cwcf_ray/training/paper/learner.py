"""The paper's Algorithm 1, from the sampled batch onwards."""

import math
from dataclasses import asdict, replace
from typing import Any

import numpy as np
import torch
from torch import Tensor

from cwcf_ray.agents.agent import STOP
from cwcf_ray.agents.q_agent import QAgent, has_limits
from cwcf_ray.agents.rollout import play, start_states
from cwcf_ray.problem.problem import Problem
from cwcf_ray.settings.recipes import TrainingSettings
from cwcf_ray.training import checkpoint
from cwcf_ray.training import validation as scoring
from cwcf_ray.training.device_table import DeviceTable, Steps
from cwcf_ray.training.double_dqn import double_q_target
from cwcf_ray.training.environments import TrainingTable
from cwcf_ray.training.networks import Perceptron, read_losses, set_learning_rate
from cwcf_ray.training.paper.experience import EpsilonGreedy, Transitions
from cwcf_ray.training.paper.plan import PaperPlan, make_plan
from cwcf_ray.training.parts import Batches, Metrics, Sampler, Schedule, TrainedPoint
from cwcf_ray.training.scaling import fit_encoding

# On a CPU, a large batch is summed in chunks that stay in cache.
_CPU_CHUNK = 2048
_MOST_VALIDATION_ROWS = 20_000


class PaperLearner:
    def __init__(
        self,
        problem: Problem,
        training: TrainingSettings,
        device: torch.device,
        saved: dict[str, Any] | None = None,
    ) -> None:
        spec, rows = problem.spec, problem.data.train
        (self._lam,) = training.lambdas
        self._spec = spec
        self._plan = plan = make_plan(training.paper, training.effort)
        self._validation = scoring.validation_sample(problem, _MOST_VALIDATION_ROWS)
        self._encoding = fit_encoding(problem, "standard")
        encoded = self._encoding.encode(rows.values)
        unavailable = spec.unavailable(rows.values)
        self.table = TrainingTable(spec, encoded, unavailable if unavailable.any() else None)
        self.schedule = _schedule(plan, len(spec.prices))
        self.sampler: Sampler = Transitions(plan.batch)
        self.update = 0

        self._rows = DeviceTable(spec, self._encoding, encoded, rows, device)
        self._loss = self._rows.floats(spec.loss)
        self._lowest = -1.0 if rows.weights is None else -float(rows.weights.max())
        self._has_limits = has_limits(spec)
        self._chunk = _CPU_CHUNK if device.type == "cpu" else plan.batch
        features = len(spec.prices)
        inputs = self._encoding.width + features + (features + 1) * self._has_limits
        sizes = [inputs, *[plan.width] * plan.layers, features + len(spec.loss)]
        self._online = Perceptron(sizes, training.seed, device)
        self._target = self._online.frozen_copy()
        self._best = self._online.frozen_copy()
        self._best_objective = math.inf
        self._optimiser: torch.optim.Optimizer = (
            torch.optim.Adam(self._online.parameters(), fused=True)
            if plan.optimiser == "adam"
            else torch.optim.RMSprop(self._online.parameters(), alpha=0.95, foreach=True)
        )
        if saved:
            self.update, self._best_objective = saved["update"], saved["best_objective"]
            for name, part in self._parts().items():
                part.load_state_dict(saved[name])

    def resolved(self) -> dict[str, Any]:
        return asdict(self._plan)

    def explorer(self) -> EpsilonGreedy:
        # Replay is first filled by a random agent.
        epsilon = self._plan.epsilon_at(self.update) if self.update else 1.0
        return EpsilonGreedy(self._agent(self._online), epsilon, self.update)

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
        set_learning_rate(self._optimiser, self._plan.learning_rate_at(self.update))
        self._optimiser.step()
        self._target.follow(self._online, self._plan.target_rate)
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
                self._target(inputs),
                legal,
                self._lowest,
            )
        values: Tensor = self._online(self._inputs(encoded, now))
        return (values.gather(1, now.action[:, None]).squeeze(1) - target).square().sum()

    def _inputs(self, encoded: Tensor, steps: Steps) -> Tensor:
        rows = self._rows
        known = rows.unpack(steps.known)
        parts = [encoded * rows.by_channel(known), known]
        if self._has_limits:
            parts += [1 - known - rows.unpack(steps.legal), rows.budget_left(steps.spent)]
        return torch.cat(parts, dim=1)

    def evaluate(self) -> Metrics:
        # The target network is an average of recent online ones, and steadier than any of them.
        agent, rows = self._agent(self._target), self._validation
        outcomes = play(agent, rows.values)
        counts = (outcomes.purchases != STOP).sum(axis=1)
        metrics = scoring.validation_metrics(
            self._spec, rows, self._lam, outcomes.predictions, outcomes.costs, counts
        )
        objective = metrics[f"lambda_{self._lam:g}/validation_objective"]
        if objective <= self._best_objective:
            self._best_objective = objective
            self._best.load_state_dict(self._target.state_dict())
        first = rows.values[:1]
        states = start_states(self._spec, first)
        values = agent.values(self._encoding.encode(first), states)[0]
        buying, predicting = np.split(values, [self._rows.features])
        return metrics | scoring.initial_value_metrics(predicting, buying)

    def finish(self) -> list[TrainedPoint]:
        if math.isinf(self._best_objective):
            self.evaluate()
        agent = self._agent(self._best)
        logits = np.log(play(agent, self._validation.values).probabilities)
        temperature = scoring.fit_temperature(logits, self._validation.labels)
        return [TrainedPoint(replace(agent, temperature=temperature), self._lam)]

    def save(self) -> bytes:
        parts = {name: part.state_dict() for name, part in self._parts().items()}
        progress = {"update": self.update, "best_objective": self._best_objective}
        return checkpoint.dump(progress | parts)

    def _parts(self) -> dict[str, Perceptron | torch.optim.Optimizer]:
        return {
            "online": self._online,
            "target": self._target,
            "best": self._best,
            "optimiser": self._optimiser,
        }

    def _agent(self, network: Perceptron) -> QAgent:
        return QAgent(self._spec, self._encoding, network.layers())


def _schedule(plan: PaperPlan, features: int) -> Schedule:
    # A round is large enough to hide an actor call, and small enough to keep shards current.
    per_round = max(1, min(32, 1_000_000 // plan.batch, plan.updates // 50))
    rounds = math.ceil(plan.updates / per_round)
    # Long enough for even the longest episode to end, so that replay is never empty.
    one_episode_each = plan.environments * (features + 1)
    return Schedule(
        rounds=rounds,
        updates_per_round=per_round,
        steps_per_round=per_round * plan.environments,
        prefill_steps=max(
            one_episode_each, min(plan.replay_capacity, plan.updates * plan.batch // 100)
        ),
        samples_per_update=plan.batch,
        environments=plan.environments,
        replay_capacity=plan.replay_capacity,
        rounds_per_evaluation=max(1, min(rounds // 25, 2000 // per_round)),
    )
