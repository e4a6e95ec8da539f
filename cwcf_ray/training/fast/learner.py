"""The fast recipe's learner: it trains the predictor and the planner side by side."""

import math
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import torch

from cwcf_ray.agents.kinds.fast import FastAgent
from cwcf_ray.agents.kinds.rounds import RoundPlanner
from cwcf_ray.agents.operating_point import OperatingPoint
from cwcf_ray.agents.predictors.forest import AnyBlend
from cwcf_ray.agents.predictors.perceptron import Layers
from cwcf_ray.core.arrays import Floats
from cwcf_ray.training.device.mirror import Mirror
from cwcf_ray.training.device.networks import Perceptron, TargetUpdate
from cwcf_ray.training.device.soap import Soap
from cwcf_ray.training.device.table import DeviceTable
from cwcf_ray.training.experience.environments import TrainingTable, draw_rows
from cwcf_ray.training.fast.exploration import FastExplorer, warm_start_odds
from cwcf_ray.training.fast.networks import sampling as draws
from cwcf_ray.training.fast.networks.planner import Planner
from cwcf_ray.training.fast.networks.planner_batches import RISK_FLOOR, PlannerBatches
from cwcf_ray.training.fast.networks.predictor import TorchPredictor
from cwcf_ray.training.fast.networks.round_menu import make_menu
from cwcf_ray.training.fast.networks.round_planner import Judge, oversampling, train_round_planner
from cwcf_ray.training.fast.plan import FOLDS, FastPlan, lambdas_to_train
from cwcf_ray.training.fast.preparation.analysis import Analysis
from cwcf_ray.training.fast.preparation.pool import make_pool
from cwcf_ray.training.fast.preparation.shortlist import widen
from cwcf_ray.training.fast.stopping.blending import grow_trees
from cwcf_ray.training.fast.stopping.curve import HeldOut, trace
from cwcf_ray.training.fast.stopping.points import CALIBRATION_ROWS, Networks, calibration_rows
from cwcf_ray.training.metrics import (
    Metrics,
    initial_value_metrics,
    validation_metrics,
    validation_sample,
)
from cwcf_ray.training.recipe import Training
from cwcf_ray.training.torch_learner import TorchLearner, by_update

_LOSSES = ("class", "purchase", "going_on")
# The share of training until the planner is worth asking.
_PLANNER_STOPS_EPISODES = 0.15
_LAST_PART = 0.15
# Failures get this much of their usual share of episodes where the user has named none.
_UNNAMED_FAILURES = 0.3
_WATCHED_ROWS = 1000
# Batches are made for several updates at once, up to so many inputs in all.
_MOST_INPUTS = 4_000_000


class FastLearner(TorchLearner):
    def __init__(self, analysis: Analysis, training: Training, plan: FastPlan, device: str) -> None:
        super().__init__(_LOSSES, training.seed, device, tf32=plan.tf32, cuda_graph=plan.cuda_graph)
        self._analysis, self._training, self._plan = analysis, training, plan
        short, seed = analysis.short, training.seed
        self._problem, spec = short.problem, short.problem.spec
        self._lambdas = lambdas_to_train(replace(short.problem, spec=analysis.whole), training)
        self._warm_start_odds = warm_start_odds(spec.prices, short.importances, plan.price_power)
        self._pool = pool = make_pool(analysis, plan)
        # The least mean J on validation rows so far, and the update that it was reached at.
        self._best = math.inf, 0

        played, gaps = pool.played, spec.unavailable(pool.rows.values[pool.played])
        self._may_fail = tuple(
            at for at, n in enumerate(spec.prices.names) if n in training.may_fail
        )
        # A blank may have been a result after all, and then live orders come back empty too.
        gappy = [at for at, feature in enumerate(spec.prices.features) if feature.unrecorded]
        self.table = TrainingTable(
            spec,
            pool.encoded[played],
            unavailable=gaps if gaps.any() else None,
            met=spec.prices.support.met(pool.rows.values[played]),
            forecasts=spec.prices.forecast(pool.rows.values[played]),
            cumulative_chance=np.cumsum(pool.chances[played]),
            given_share=plan.given_share * plan.random_starts,
            withheld_share=plan.withheld_share * plan.random_starts,
            may_fail=tuple(sorted({*self._may_fail, *gappy})),
            failing_share=plan.failing_share * (1 if self._may_fail else _UNNAMED_FAILURES),
            records_goals=True,
        )
        self.schedule = plan.schedule(len(spec.prices))

        self._rows = table = DeviceTable(spec, pool.encoding, pool.encoded, pool.rows, device)
        self._groups = torch.tensor(pool.folds[played] - 1, dtype=torch.int8, device=device)
        self._predictor = TorchPredictor(plan, table, pool, short, seed)
        self._planner = Planner(plan, table, len(self._lambdas), seed)
        self._planner_batches = PlannerBatches(plan, table, self._predictor, self._lambdas)

    @property
    def _place(self) -> int:
        """The update that the plan's schedules have reached."""
        return self.update + self.skipped_iterations * self.schedule.updates_per_iteration

    def explorer(self) -> FastExplorer:
        plan = self._plan
        warm = plan.warm_start_share(self._place)
        may_stop = self._place >= _PLANNER_STOPS_EPISODES * plan.updates
        hazard = (max(0.15, warm) if may_stop else 1) / plan.first_length
        # The members take turns, so that shards run one network and not all.
        member = self.update // self.schedule.updates_per_iteration % plan.members
        return FastExplorer(
            self._agent(self._predictor.target.member(member)),
            plan.epsilon,
            warm,
            self._warm_start_odds,
            hazard,
            may_stop,
            plan.patience,
        )

    def batches(self, replay: Mirror, updates: int) -> Iterator[tuple[Any, ...]]:
        plan, predictor, random = self._plan, self._predictor, self.random
        if plan.focus:
            states = draws.fuller_states(replay, self._rows, (updates, plan.batch), random)
        else:
            states = replay.draw((updates, plan.batch), random)
        shape = updates, plan.window_steps + 1, plan.windows
        groups = plan.judges.stop - plan.judges.start
        windows = draws.windows(replay, shape, random, self._groups, groups)
        inputs = predictor.layout.width * (plan.batch + windows[0].numel())
        at_once = max(1, _MOST_INPUTS // inputs)
        for some, runs in zip(states.split(at_once), windows.split(at_once), strict=True):
            first, places = self._place, range(self._place, self._place + len(some))
            rows, known = (replay.field(name, some) for name in ("row", "known"))
            rates = [plan.learning_rate * plan.rate_factor(place) for place in places]
            planner_rates = [plan.planner_rate * plan.planner_factor(place) for place in places]
            yield from by_update(
                predictor.batches(rows, known, first, random),
                predictor.optimiser.rates(rates, self.update),
                self._planner_batches(replay.take(runs)),
                self._planner.optimiser.rates(planner_rates, self.update),
            )
            if plan.refit and not plan.is_refitting(first):
                TargetUpdate(predictor.held_out, predictor.target)(1)

    def step(self, *batch: Any) -> None:
        losses = self._predictor.learn(*batch[:2]), *self._planner.learn(*batch[2:])
        self.losses.add_(torch.stack(losses))

    def after_step(self) -> None:
        self._predictor.optimiser.refresh(self.update)
        self._planner.optimiser.refresh(self.update)

    def evaluate(self) -> Metrics:
        spec, lambdas = self._problem.spec, self._training.lambdas
        watched = self._on_validation(_WATCHED_ROWS)
        agent, rows, encoded = watched[:3]
        curve = trace(watched, np.maximum(lambdas, self._lambdas[0]))
        metrics: Metrics = {}
        total = 0.0
        for at, lam in enumerate(lambdas):
            ends = curve.verdicts[at], curve.costs[at], curve.purchases[at]
            metrics |= validation_metrics(spec, rows, lam, *ends)
            total += spec.objective(spec.rule.losses_of(rows, ends[0]), ends[1], lam).mean()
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
            self.skipped_iterations += max(0, int(left // self.schedule.updates_per_iteration))

    def finish(self) -> list[OperatingPoint]:
        plan, analysis, network = self._plan, self._analysis, self._predictor.target
        rounds = self._round_planner() if self._problem.spec.limits else None
        most = calibration_rows(self._problem.spec.task, self._problem.data.validation)
        validation = self._on_validation(most)._replace(rounds=rounds)
        whole = validation.agent
        if plan.members > 1 or plan.refit:
            whole = self._agent(network.layers() if plan.members > 1 else network.member(0))
        folds, trees = self._on_folds(), partial(self._trees, validation)
        learned = validation._replace(rows=self._pool.rows, encoded=self._pool.encoded)
        learned = learned.take(slice(len(self._problem.data.train)))
        networks = Networks(
            whole, validation, folds, self._may_fail, plan.calibrate, trees, learned
        )
        widened = partial(widen, spec=analysis.whole, shortlist=analysis.short.features)
        asked = self._training
        return networks.points(asked.lambdas, asked.mean_budgets, widened, asked.all_budgets)

    def state(self) -> dict[str, Any]:
        return super().state() | {"best": self._best}

    def restore(self, state: dict[str, Any]) -> None:
        super().restore(state)
        self._best = state["best"]

    def parts(self) -> dict[str, Perceptron | Soap]:
        halves = {"classifier": self._predictor, "planner": self._planner}
        return {"classifier/held_out": self._predictor.held_out} | {
            f"{name}/{part}": getattr(half, part)
            for name, half in halves.items()
            for part in ("online", "target", "optimiser")
        }

    def _round_planner(self) -> RoundPlanner:
        """Like the planner of single purchases, it learns from members that never saw the row."""
        pool, members, judges = self._pool, range(self._plan.members)[self._plan.judges], []
        for member in members:
            unseen = (pool.folds == member) | (len(members) == 1)
            chances = np.cumsum((pool.chances * oversampling(pool) * unseen)[pool.played])
            if chances[-1]:
                table = replace(self.table, cumulative_chance=chances)
                judges.append(Judge(self._member(member), table))
        sample = draw_rows(self.table.cumulative_chance, 0, _WATCHED_ROWS, np.random.default_rng(0))
        menu = make_menu(self._member(0), pool.rows.values[sample])
        return train_round_planner(judges, menu, pool, self._plan, self._training.seed)

    def _trees(self, validation: HeldOut, stop_lambdas: Floats) -> list[AnyBlend]:
        if not self._plan.trees:
            return []
        pool, folds, size = self._pool, self._analysis.folds, len(self._problem.data.train)
        # Any synthetic rows lie between the training and the validation rows.
        real = np.append(np.arange(size), np.arange(size - len(folds), 0))
        learned = validation._replace(rows=pool.rows, encoded=pool.encoded)
        learned = learned if len(real) == len(pool.rows) else learned.take(real)
        return grow_trees(learned, folds, self._plan.members, self._training.seed, stop_lambdas)

    def _on_validation(self, most: int) -> HeldOut:
        rows = validation_sample(self._problem, most)
        return HeldOut(self._member(0), rows, self._pool.encoding.encode(rows.values))

    def _on_folds(self) -> list[HeldOut]:
        """Each other member, with the fold of the training rows that it never saw."""
        pool, folds = self._pool, self._analysis.folds
        return [
            HeldOut(self._member(member), pool.rows, pool.encoded).take(
                np.flatnonzero(folds == member)[: CALIBRATION_ROWS // FOLDS]
            )
            for member in range(1, self._plan.members)
        ]

    def _member(self, member: int) -> FastAgent:
        return self._agent(self._predictor.held_out.member(member))

    def _agent(self, predictor: Layers) -> FastAgent:
        return FastAgent(
            self._problem.spec,
            self._pool.encoding,
            self._predictor.in_numpy(predictor),
            self._planner.target.layers(),
            self._lambdas,
            self._plan.price_power,
            stop_lambda=float(self._lambdas[0]),
            risk_floor=RISK_FLOOR,
        )
