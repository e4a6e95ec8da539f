"""The fast recipe's learner: it trains the classifier and the planner side by side."""

import math
from dataclasses import asdict, replace
from typing import Any

import numpy as np
import torch
from torch import Tensor

from cwcf_ray.acquisition.environment import TrainingTable
from cwcf_ray.acquisition.problem import Problem
from cwcf_ray.arrays import Floats
from cwcf_ray.learning import checkpoint, scoring
from cwcf_ray.learning.device_table import DeviceTable, Steps
from cwcf_ray.learning.fast.calibration import Calibration, trace
from cwcf_ray.learning.fast.classifier import Classifier
from cwcf_ray.learning.fast.experience import GuidedExplorer, StatesAndWindows
from cwcf_ray.learning.fast.guide import feature_gains, guide_odds
from cwcf_ray.learning.fast.plan import FastPlan
from cwcf_ray.learning.fast.planner import Planner
from cwcf_ray.learning.networks import read_losses
from cwcf_ray.learning.plan import default_lambdas
from cwcf_ray.learning.roles import Batches, Metrics, Sampler, Schedule, TrainedPoint
from cwcf_ray.learning.scaling import fit_encoding
from cwcf_ray.policy.fast_agent import FastAgent, stakes
from cwcf_ray.settings.recipes import TrainingSettings

OVERRIDES: dict[str, Any] = {}


class FastLearner:
    def __init__(
        self,
        problem: Problem,
        training: TrainingSettings,
        device: torch.device,
        saved: dict[str, Any] | None = None,
    ) -> None:
        terms, seed = problem.terms, training.seed
        self._problem, self._training = problem, training
        plan = FastPlan(**training.fast.model_dump(exclude_none=True))
        plan = replace(plan, updates=math.ceil(plan.updates * training.effort))
        self._plan = plan = replace(plan, **OVERRIDES)
        self._heads = _heads(problem, training)
        gains = feature_gains(problem, seed) if plan.warm_start else np.ones(len(terms.prices))
        self._guide = guide_odds(problem, gains, plan.price_power)
        self._encoding = fit_encoding(problem, plan.scaling)

        rows = problem.data.train.take(
            np.random.default_rng(seed).permutation(len(problem.data.train))
        )
        self._teaching = len(rows) - round(plan.held_out * len(rows))
        encoded = self._encoding.encode(rows.values)
        unavailable = terms.unavailable(rows.values)
        chance = stakes(terms.loss)[rows.labels]
        self._rows = DeviceTable(terms, self._encoding, encoded, rows.labels, rows.weights, device)
        self._cumulative = torch.tensor(np.cumsum(chance), device=device)
        if plan.held_out:
            chance[self._teaching :] *= (
                chance[: self._teaching].sum() / chance[self._teaching :].sum()
            )
        self.table = TrainingTable(
            terms,
            encoded,
            unavailable if unavailable.any() else None,
            np.cumsum(chance),
            plan.given_share,
            plan.withheld_share,
        )
        self.schedule = _schedule(plan, len(terms.prices))
        first = self._teaching if plan.held_out else 0
        self.sampler: Sampler = StatesAndWindows(plan.batch, plan.windows, plan.window, first)
        self.update = 0
        self._random = torch.Generator(device).manual_seed(seed)
        self._classifier = Classifier(plan, self._rows, self._encoding, len(terms.loss), seed)
        self._planner = Planner(plan, self._rows, terms, self._heads, seed)

    def resolved(self) -> dict[str, Any]:
        return asdict(self._plan)

    def explorer(self) -> GuidedExplorer:
        plan = self._plan
        progress = self.update / plan.updates
        guided = (
            min(1, max(0, 2 - 2 * progress / plan.guide_until))
            if plan.warm_start
            else float(progress < 0.03)
        )
        early = progress < 0.15
        hazard = 1 / plan.length if early else max(plan.hazard, guided / plan.length)
        return GuidedExplorer(
            self._agent(), self.update, plan.epsilon, guided, self._guide, hazard, not early
        )

    def train(self, batches: Batches) -> Metrics:
        states, windows = self._rows.send(batches["states"]), self._rows.send(batches["windows"])
        losses = [self._update(states.at(i), windows.at(i)) for i in range(len(states.row))]
        means = torch.stack(losses).mean(dim=0)
        return read_losses(
            dict(zip(("class", "purchase", "going_on"), means, strict=True)), self.update
        )

    def _update(self, states: Steps, windows: Steps) -> Tensor:
        plan = self._plan
        progress = self.update / plan.updates
        folded = progress >= plan.fold_in
        teaching = len(self._cumulative) if folded else self._teaching
        draws = torch.rand((2, len(states.row)), generator=self._random, device=self._rows.device)
        fresh = torch.searchsorted(
            self._cumulative, draws[0].double() * self._cumulative[teaching - 1]
        )
        swap = (states.row >= self._teaching) | (draws[1] < plan.fresh)
        rows = torch.where(swap, fresh, states.row)
        loss = self._classifier.learn(
            rows, self._rows.unpack(states.known), self.update, self._random
        )
        others = (torch.zeros_like(loss),) * 2
        if progress >= 0.02 and not folded:
            others = self._planner.learn(windows, self._classifier, self.update, self._random)
        self.update += 1
        return torch.stack([loss, *others])

    def evaluate(self) -> Metrics:
        agent, terms = self._agent(), self._problem.terms
        rows = scoring.validation_sample(self._problem, 2000)
        lambdas = self._training.lambdas
        curve = trace(agent, rows.values, np.maximum(lambdas, self._heads[0]))
        metrics: Metrics = {}
        for at, lam in enumerate(lambdas):
            ends = curve.predictions[:, at], curve.costs[:, at], curve.purchases[:, at]
            metrics |= scoring.validation_metrics(terms, rows, lam, *ends)
        return metrics

    def finish(self) -> list[TrainedPoint]:
        calibration = Calibration(self._agent(), scoring.validation_sample(self._problem, 100_000))
        return [
            *(TrainedPoint(calibration.for_lambda(lam), lam) for lam in self._training.lambdas),
            *(
                TrainedPoint(calibration.for_mean_budget(budget), mean_budget=budget)
                for budget in self._training.mean_budgets
            ),
        ]

    def save(self) -> bytes:
        return checkpoint.dump({})

    def _agent(self) -> FastAgent:
        return FastAgent(
            self._problem.terms,
            self._encoding,
            self._classifier.average.layers(),
            self._planner.average.layers(),
            np.array(self._plan.frequencies),
            self._heads,
            self._plan.price_power,
            dial=float(self._heads[0]),
        )


def _heads(problem: Problem, training: TrainingSettings) -> Floats:
    """Evenly spaced in log λ, from just under the smallest that is wanted to where nothing pays."""
    usual = default_lambdas(problem, "fast")
    lowest = min(training.lambdas + (usual if training.mean_budgets else ()))
    lowest = min(max(lowest, usual[-1] / 3), usual[0] / 3) / 1.5
    return np.geomspace(lowest, usual[0], 2 + int(math.log(usual[0] / lowest, 2.5)))


def _schedule(plan: FastPlan, features: int) -> Schedule:
    per_round = max(1, min(16, plan.updates // 50))
    rounds = math.ceil(plan.updates / per_round)
    environments = 1024
    return Schedule(
        rounds=rounds,
        updates_per_round=per_round,
        steps_per_round=per_round * plan.steps,
        prefill_steps=min(plan.capacity, max(40 * environments, 50 * plan.updates)),
        samples_per_update=plan.batch + plan.windows * plan.window,
        environments=environments,
        replay_capacity=plan.capacity,
        rounds_per_evaluation=max(1, rounds // 12),
    )
