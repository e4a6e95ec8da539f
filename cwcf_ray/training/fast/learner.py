"""The fast recipe's learner: it trains the classifier and the planner side by side."""

import math
from dataclasses import replace
from typing import Any

import numpy as np
import torch
from torch import Tensor

from cwcf_ray.agents.fast_agent import FastAgent
from cwcf_ray.agents.perceptron import Layers
from cwcf_ray.agents.rollout import OperatingPoint
from cwcf_ray.training.device_table import DeviceTable, Steps
from cwcf_ray.training.environments import TrainingTable
from cwcf_ray.training.fast.calibration import Calibration
from cwcf_ray.training.fast.classifier import Classifier
from cwcf_ray.training.fast.curve import HeldOut, trace
from cwcf_ray.training.fast.experience import FastExplorer, StatesAndWindows, warm_start_odds
from cwcf_ray.training.fast.plan import FOLDS, FastPlan, lambdas_to_train
from cwcf_ray.training.fast.planner import RISK_FLOOR, Planner
from cwcf_ray.training.fast.pool import make_pool
from cwcf_ray.training.fast.shortlist import widen
from cwcf_ray.training.fast.soap import Soap
from cwcf_ray.training.fast.survey import Survey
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
_LAST_PART = 0.15
_WATCHED_ROWS = 1000
_CALIBRATION_ROWS = 100_000


class FastLearner(Learner):
    def __init__(self, survey: Survey, training: Training, plan: FastPlan, device: str) -> None:
        self._survey, self._training, self._plan = survey, training, plan
        short, seed = survey.short, training.seed
        self._problem, spec = short.problem, short.problem.spec
        self._lambdas = lambdas_to_train(replace(short.problem, spec=survey.whole), training)
        self._warm_start_odds = warm_start_odds(spec.prices, short.importances, plan.price_power)
        self._pool = pool = make_pool(survey, plan)
        # The least mean J on validation rows so far, and the update that it was reached at.
        self._best = math.inf, 0

        played, gaps = pool.played, spec.unavailable(pool.rows.values[pool.played])
        self.table = TrainingTable(
            spec,
            pool.encoded[played],
            unavailable=gaps if gaps.any() else None,
            cumulative_chance=np.cumsum(pool.chances[played]),
            given_share=plan.given_share * plan.random_starts,
            withheld_share=plan.withheld_share * plan.random_starts,
            may_fail=tuple(at for at, n in enumerate(spec.prices.names) if n in training.may_fail),
            failing_share=plan.failing_share,
        )
        self.schedule = plan.schedule(len(spec.prices))
        groups = (pool.folds[played] - 1).astype(np.int8) * (plan.members > FOLDS)
        self.sampler = StatesAndWindows(
            plan.batch, plan.windows, plan.window_steps + 1, plan.focus, groups
        )

        self._rows = table = DeviceTable(spec, pool.encoding, pool.encoded, pool.rows, device)
        self._random = torch.Generator(device).manual_seed(seed)
        self._classifier = Classifier(plan, table, pool, short, seed)
        self._planner = Planner(plan, table, self._classifier, self._lambdas, seed)

    @property
    def _place(self) -> int:
        """The update that the plan's schedules have reached."""
        return self.update + self.skipped_rounds * self.schedule.updates_per_round

    def explorer(self) -> FastExplorer:
        plan = self._plan
        warm = plan.warm_start_share(self._place)
        may_stop = self._place >= _PLANNER_STOPS_EPISODES * plan.updates
        hazard = (max(0.15, warm) if may_stop else 1) / plan.first_length
        # The members take turns, so that shards run one network and not all.
        member = self.update // self.schedule.updates_per_round % plan.members
        return FastExplorer(
            self._agent(self._classifier.target.member(member)),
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
        loss = self._classifier.learn(states, self._place, self._random)
        others = (torch.zeros_like(loss),) * 2
        if self._place >= _PLANNER_STARTS * self._plan.updates:
            others = self._planner.learn(windows, self._place)
        self.update += 1
        return torch.stack([loss, *others])

    def evaluate(self) -> Metrics:
        spec, lambdas = self._problem.spec, self._training.lambdas
        agent, rows, encoded, _ = watched = self._on_validation(_WATCHED_ROWS)
        curve = trace([watched], np.maximum(lambdas, self._lambdas[0]))
        metrics: Metrics = {}
        total = 0.0
        for at, lam in enumerate(lambdas):
            ends = curve.predictions[at], curve.costs[at], curve.purchases[at]
            metrics |= validation_metrics(spec, rows, lam, *ends)
            total += spec.objective(spec.target.losses(rows, ends[0]), ends[1], lam).mean()
        self._skip_if_stalled(float(total))
        # Only the best purchase has a value in the paper's sense; it is given for the smallest λ.
        start = agent.action_values(encoded[:1], spec.start(rows.values[:1]))
        going_on = agent.margins(start, self._lambdas[:1])[0]
        metrics |= initial_value_metrics(-start.risk, going_on - start.risk)
        metrics.pop("initial_value/buy_worst", None)
        return metrics

    def _skip_if_stalled(self, objective: float) -> None:
        """The last part is never skipped: its low learning rate helps however flat the curve is."""
        plan = self._plan
        self._best = min(self._best, (objective, self._place))
        if self._place - self._best[1] >= plan.stall * plan.updates:
            left = (1 - max(plan.refit, _LAST_PART)) * plan.updates - self._place
            self.skipped_rounds += max(0, int(left // self.schedule.updates_per_round))

    def finish(self) -> list[OperatingPoint]:
        lambdas, budgets = self._training.lambdas, self._training.mean_budgets
        network = self._classifier.target
        whole = self._agent(network.layers() if self._plan.members > 1 else network.member(0))
        validation = self._on_validation(_CALIBRATION_ROWS)
        saw_validation = self._plan.members > 1 or self._plan.refit
        parts = [validation, *self._on_folds()]
        calibration = with_failures = Calibration(parts)
        if failing := self.table.may_fail:
            # A stopping λ that loses nothing on whole rows may give up on those with a gap.
            with_failures = Calibration([*parts, *(p._replace(failing=failing) for p in parts)])
        nominal = list(map(calibration.nearest, lambdas))
        settings = with_failures.for_lambdas(lambdas) if self._plan.calibrate else nominal
        # The policy keeps a budget on the validation rows, and so does the member that reports it.
        also = [validation, validation._replace(agent=whole)] if saw_validation else []
        settings += calibration.for_mean_budgets(budgets, also)
        goals = [(lam, None) for lam in lambdas] + [(None, budget) for budget in budgets]
        fitted = calibration.probabilities(settings)

        def finished(agent: FastAgent, at: int) -> FastAgent:
            stop_lambda, (temperature, bias) = calibration.stop_lambdas[settings[at]], fitted[at]
            agent = replace(
                agent, stop_lambda=float(stop_lambda), temperature=temperature, bias=bias
            )
            return widen(agent, self._survey.whole, self._survey.short.features)

        points = []
        for at, (lam, budget) in enumerate(goals):
            held_out = finished(validation.agent, at) if saw_validation else None
            points.append(OperatingPoint(finished(whole, at), lam, budget, held_out=held_out))
        return points

    def state(self) -> dict[str, Any]:
        return super().state() | {"random": self._random.get_state(), "best": self._best}

    def restore(self, state: dict[str, Any]) -> None:
        super().restore(state)
        self._random.set_state(state["random"])
        self._best = state["best"]

    def parts(self) -> dict[str, Perceptron | Soap]:
        halves = {"classifier": self._classifier, "planner": self._planner}
        return {"classifier/held_out": self._classifier.held_out} | {
            f"{name}/{part}": getattr(half, part)
            for name, half in halves.items()
            for part in ("online", "target", "optimiser")
        }

    def _on_validation(self, most: int) -> HeldOut:
        rows = validation_sample(self._problem, most)
        return HeldOut(self._member(0), rows, self._pool.encoding.encode(rows.values))

    def _on_folds(self) -> list[HeldOut]:
        """Each other member, with the fold of the training rows that it never saw."""
        pool, folds = self._pool, self._survey.folds
        return [
            HeldOut(self._member(member), pool.rows, pool.encoded).take(
                np.flatnonzero(folds == member)[: _CALIBRATION_ROWS // FOLDS]
            )
            for member in range(1, self._plan.members)
        ]

    def _member(self, member: int) -> FastAgent:
        return self._agent(self._classifier.held_out.member(member))

    def _agent(self, classifier: Layers) -> FastAgent:
        return FastAgent(
            self._problem.spec,
            self._pool.encoding,
            self._classifier.predictor(classifier),
            self._planner.target.layers(),
            self._lambdas,
            self._plan.price_power,
            stop_lambda=float(self._lambdas[0]),
            risk_floor=RISK_FLOOR,
        )
