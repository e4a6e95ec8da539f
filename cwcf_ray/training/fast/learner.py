"""The fast recipe's learner: it trains the classifier and the planner side by side."""

from dataclasses import asdict
from typing import Any

import numpy as np
import torch
from torch import Tensor

from cwcf_ray.agents.fast_agent import FastAgent, stakes
from cwcf_ray.agents.rollout import start_states
from cwcf_ray.core.arrays import Floats, Ints
from cwcf_ray.problem.problem import Problem
from cwcf_ray.settings.recipes import TrainingSettings
from cwcf_ray.training import checkpoint
from cwcf_ray.training import validation as scoring
from cwcf_ray.training.device_table import DeviceTable, Steps
from cwcf_ray.training.environments import TrainingTable
from cwcf_ray.training.fast.calibration import Calibration, trace
from cwcf_ray.training.fast.classifier import Classifier
from cwcf_ray.training.fast.experience import GuidedExplorer, StatesAndWindows
from cwcf_ray.training.fast.pilot import piloted_plan
from cwcf_ray.training.fast.plan import FastPlan, head_lambdas, sized_plan
from cwcf_ray.training.fast.planner import Planner
from cwcf_ray.training.fast.shortlist import choose_shortlist, narrow, widen
from cwcf_ray.training.fast.soap import Soap
from cwcf_ray.training.fast.stepped_scaling import fit_any_encoding
from cwcf_ray.training.fast.warm_start import feature_gains, guide_odds
from cwcf_ray.training.networks import Perceptron, read_losses
from cwcf_ray.training.parts import Batches, Metrics, Sampler, TrainedPoint

_LOSSES = ("class", "purchase", "going_on")
# Shares of training: until the classifier is worth planning with, and the planner worth asking.
_PLANNER_STARTS = 0.02
_PLANNER_STOPS_EPISODES = 0.15
_WATCHED_ROWS = 2000
_CALIBRATION_ROWS = 100_000


class FastLearner:
    def __init__(
        self,
        problem: Problem,
        training: TrainingSettings,
        device: torch.device,
        saved: dict[str, Any] | None = None,
    ) -> None:
        self._training, self._whole_spec = training, problem.spec
        self._heads = head_lambdas(problem, training)
        self._prepare(problem, device, saved)
        plan, spec, rows = self._plan, self._problem.spec, self._problem.data.train

        self._encoding = fit_any_encoding(self._problem, plan.scaling, training.seed)
        encoded = self._encoding.encode(rows.values)
        unavailable = spec.unavailable(rows.values)
        chance = np.cumsum(stakes(spec.loss)[rows.labels])
        self.table = TrainingTable(
            spec,
            encoded,
            unavailable if unavailable.any() else None,
            chance,
            given_share=0.05 * plan.random_starts,
            withheld_share=plan.withheld_share * plan.random_starts,
        )
        self.schedule = plan.schedule(len(spec.prices))
        self.sampler: Sampler = StatesAndWindows(
            plan.batch, plan.windows, plan.window_steps + 1, plan.focus
        )
        self.update = 0

        self._rows = DeviceTable(spec, self._encoding, encoded, rows, device)
        self._chance = torch.tensor(chance, device=device)
        self._random = torch.Generator(device).manual_seed(training.seed)
        gains, classes = self._gains[self._shortlist], len(spec.loss)
        self._classifier = Classifier(
            plan, self._rows, self._encoding, gains, classes, training.seed
        )
        self._planner = Planner(plan, self._rows, spec, self._heads, training.seed)
        if saved:
            self.update = saved["update"]
            self._random.set_state(saved["random"])
            for name, part in self._parts().items():
                part.load_state_dict(saved[name])

    def _prepare(self, whole: Problem, device: torch.device, saved: dict[str, Any] | None) -> None:
        """Rank the features and settle the plan, or take both from the checkpoint."""
        prices = whole.spec.prices
        plan = FastPlan(**saved["plan"]) if saved else sized_plan(whole, self._training)
        self._gains: Floats = np.ones(len(prices))
        self._shortlist: Ints = np.arange(len(prices))
        if plan.warm_start:
            seed = self._training.seed
            self._gains = np.array(saved["gains"]) if saved else feature_gains(whole, seed)
            self._shortlist = choose_shortlist(prices, self._gains, plan.shortlist)
        self._problem = narrow(whole, self._shortlist)
        gains = self._gains[self._shortlist]
        self._guide = guide_odds(self._problem, gains, plan.price_power)
        if not saved:
            plan = piloted_plan(self._problem, plan, self._training, gains, device)
        self._plan = plan

    def resolved(self) -> dict[str, Any]:
        return asdict(self._plan) | {"frequencies": list(self._plan.frequencies)}

    def explorer(self) -> GuidedExplorer:
        plan = self._plan
        guided = plan.guided_share(self.update)
        may_stop = self.update >= _PLANNER_STOPS_EPISODES * plan.updates
        hazard = (max(0.15, guided) if may_stop else 1) / plan.first_length
        return GuidedExplorer(
            self._agent(),
            self.update,
            plan.epsilon,
            guided,
            self._guide,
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
        rows = scoring.validation_sample(self._problem, _WATCHED_ROWS)
        curve = trace(agent, rows.values, np.maximum(lambdas, self._heads[0]))
        metrics: Metrics = {}
        for at, lam in enumerate(lambdas):
            ends = curve.predictions[at], curve.costs[at], curve.purchases[at]
            metrics |= scoring.validation_metrics(spec, rows, lam, *ends)
        # Only the best purchase has a value in the paper's sense; it is given for the smallest λ.
        first = rows.values[:1]
        start = agent.appraise(agent.encoding.encode(first), start_states(spec, first))
        going_on = agent.margins(start, self._heads[:1])[0]
        metrics |= scoring.initial_value_metrics(-start.risk, going_on - start.risk)
        metrics.pop("initial_value/buy_worst", None)
        return metrics

    def finish(self) -> list[TrainedPoint]:
        rows = scoring.validation_sample(self._problem, _CALIBRATION_ROWS)
        calibration = Calibration(self._agent(), rows)
        lambdas, budgets = self._training.lambdas, self._training.mean_budgets
        choose = calibration.for_lambdas if self._plan.calibrate else calibration.as_trained
        agents = [*choose(lambdas), *map(calibration.for_mean_budget, budgets)]
        targets = [(lam, None) for lam in lambdas] + [(None, budget) for budget in budgets]
        return [
            TrainedPoint(widen(agent, self._whole_spec, self._shortlist), *target)
            for agent, target in zip(agents, targets, strict=True)
        ]

    def save(self) -> bytes:
        state = {
            "update": self.update,
            "plan": asdict(self._plan),
            "gains": self._gains.tolist(),
            "random": self._random.get_state(),
        }
        return checkpoint.dump(state | {k: part.state_dict() for k, part in self._parts().items()})

    def _parts(self) -> dict[str, Perceptron | Soap]:
        halves = {"classifier": self._classifier, "planner": self._planner}
        return {
            f"{name}/{part}": getattr(half, part)
            for name, half in halves.items()
            for part in ("online", "average", "optimiser")
        }

    def _agent(self) -> FastAgent:
        return FastAgent(
            self._problem.spec,
            self._encoding,
            self._classifier.average.layers(),
            self._planner.average.layers(),
            np.array(self._plan.frequencies),
            self._heads,
            self._plan.price_power,
            stop_lambda=float(self._heads[0]),
        )
