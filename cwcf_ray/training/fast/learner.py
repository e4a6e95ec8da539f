"""The fast recipe's learner: it trains the classifier and the planner side by side."""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from cwcf_ray.agents.fast_agent import FastAgent
from cwcf_ray.agents.rollout import OperatingPoint
from cwcf_ray.problem.problem import Problem
from cwcf_ray.training.device_table import DeviceTable, Steps
from cwcf_ray.training.environments import TrainingTable
from cwcf_ray.training.fast.calibration import Calibration, trace
from cwcf_ray.training.fast.classifier import Classifier
from cwcf_ray.training.fast.experience import FastExplorer, StatesAndWindows
from cwcf_ray.training.fast.plan import FastPlan, lambdas_to_train
from cwcf_ray.training.fast.planner import Planner
from cwcf_ray.training.fast.shortlist import shortlisted, widen
from cwcf_ray.training.fast.soap import Soap
from cwcf_ray.training.fast.stepped_scaling import fit_any_encoding
from cwcf_ray.training.fast.warm_start import warm_start_odds
from cwcf_ray.training.networks import Perceptron, read_losses
from cwcf_ray.training.parts import Batches, Learner, Metrics
from cwcf_ray.training.recipe import Training
from cwcf_ray.training.validation import (
    initial_value_metrics,
    validation_metrics,
    validation_sample,
)

_LOSSES = ("class", "purchase", "going_on")
# Shares of training: until the classifier is worth planning with, and the planner worth asking.
_PLANNER_STARTS = 0.02
_PLANNER_STOPS_EPISODES = 0.15
_WATCHED_ROWS = 2000
_CALIBRATION_ROWS = 100_000


class FastLearner(Learner):
    def __init__(self, whole: Problem, training: Training, plan: FastPlan, device: str) -> None:
        self._training, self._plan, self._whole_spec = training, plan, whole.spec
        self._lambdas, seed = lambdas_to_train(whole, training), training.seed
        self._shortlist, self._problem, importances = shortlisted(whole, plan)
        spec, rows = self._problem.spec, self._problem.data.train
        self._warm_start_odds = warm_start_odds(spec.prices, importances, plan.price_power)
        self._encoding = encoding = fit_any_encoding(self._problem, plan.scaling, seed)
        chance = np.cumsum(spec.target.sampling_weights(rows))
        self.table = TrainingTable.of(
            self._problem,
            encoding,
            cumulative_chance=chance,
            given_share=0.05 * plan.random_starts,
            withheld_share=plan.withheld_share * plan.random_starts,
        )
        self.schedule = plan.schedule(len(spec.prices))
        self.sampler = StatesAndWindows(
            plan.batch, plan.windows, plan.window_steps + 1, prefer_fuller=plan.focus
        )

        self._rows = table = DeviceTable(spec, encoding, self.table.encoded, rows, device)
        self._chance = torch.tensor(chance, device=device)
        self._random = torch.Generator(device).manual_seed(seed)
        self._classifier = Classifier(plan, table, importances, seed)
        self._planner = Planner(plan, table, self._lambdas, seed)

    def explorer(self) -> FastExplorer:
        plan = self._plan
        warm = plan.warm_start_share(self.update)
        may_stop = self.update >= _PLANNER_STOPS_EPISODES * plan.updates
        hazard = (max(0.15, warm) if may_stop else 1) / plan.first_length
        return FastExplorer(
            self._agent(),
            plan.epsilon,
            warm,
            self._warm_start_odds,
            hazard,
            may_stop,
            plan.patience,
        )

    def train(self, batches: Batches) -> Metrics:
        states, windows = self._rows.send(batches["states"]), self._rows.send(batches["windows"])
        losses = [self._update(states.at(i), windows.at(i)) for i in range(len(states.row))]
        means = torch.stack(losses).mean(dim=0)
        return read_losses(dict(zip(_LOSSES, means, strict=True)), self.update)

    def _update(self, states: Steps, windows: Steps) -> Tensor:
        # A mask that the policy chose for a row can be a fingerprint, by which the classifier
        # learns that row by heart. On a fresh row, it says nothing.
        draws = torch.rand(
            (2, len(states.row)),
            generator=self._random,
            dtype=torch.float64,
            device=self._rows.device,
        )
        fresh = torch.searchsorted(self._chance, draws[0] * self._chance[-1])
        rows = torch.where(draws[1] < self._plan.own_rows, states.row, fresh)
        known = self._rows.unpack(states.known)
        loss = self._classifier.learn(rows, known, self.update, self._random)
        others = (torch.zeros_like(loss),) * 2
        if self.update >= _PLANNER_STARTS * self._plan.updates:
            others = self._planner.learn(windows, self._classifier, self.update)
        self.update += 1
        return torch.stack([loss, *others])

    def evaluate(self) -> Metrics:
        agent, spec, lambdas = self._agent(), self._problem.spec, self._training.lambdas
        rows = validation_sample(self._problem, _WATCHED_ROWS)
        curve = trace(agent, rows.values, np.maximum(lambdas, self._lambdas[0]))
        metrics: Metrics = {}
        for at, lam in enumerate(lambdas):
            ends = curve.predictions[at], curve.costs[at], curve.purchases[at]
            metrics |= validation_metrics(spec, rows, lam, *ends)
        # Only the best purchase has a value in the paper's sense; it is given for the smallest λ.
        first = rows.values[:1]
        start = agent.action_values(agent.encoding.encode(first), spec.start(first))
        going_on = agent.margins(start, self._lambdas[:1])[0]
        metrics |= initial_value_metrics(-start.risk, going_on - start.risk)
        metrics.pop("initial_value/buy_worst", None)
        return metrics

    def finish(self) -> list[OperatingPoint]:
        rows = validation_sample(self._problem, _CALIBRATION_ROWS)
        calibration = Calibration(self._agent(), rows)
        lambdas, budgets = self._training.lambdas, self._training.mean_budgets
        choose = calibration.for_lambdas if self._plan.calibrate else calibration.as_trained
        agents = [*choose(lambdas), *map(calibration.for_mean_budget, budgets)]
        goals = [(lam, None) for lam in lambdas] + [(None, budget) for budget in budgets]
        return [
            OperatingPoint(widen(agent, self._whole_spec, self._shortlist), *goal)
            for agent, goal in zip(agents, goals, strict=True)
        ]

    def state(self) -> dict[str, Any]:
        return super().state() | {"random": self._random.get_state()}

    def restore(self, state: dict[str, Any]) -> None:
        super().restore(state)
        self._random.set_state(state["random"])

    def parts(self) -> dict[str, Perceptron | Soap]:
        halves = {"classifier": self._classifier, "planner": self._planner}
        return {
            f"{name}/{part}": getattr(half, part)
            for name, half in halves.items()
            for part in ("online", "target", "optimiser")
        }

    def _agent(self) -> FastAgent:
        return FastAgent(
            self._problem.spec,
            self._encoding,
            self._classifier.predictor(),
            self._planner.target.layers(),
            self._lambdas,
            self._plan.price_power,
            stop_lambda=float(self._lambdas[0]),
        )
