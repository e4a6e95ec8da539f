"""From trained networks to a calibrated policy for each λ and mean budget. No torch."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from itertools import compress
from typing import NamedTuple

import numpy as np

from cwcf_ray.agents.agent import Agent
from cwcf_ray.agents.kinds.fast import FastAgent
from cwcf_ray.agents.kinds.rounds import RoundAgent
from cwcf_ray.agents.operating_point import OperatingPoint
from cwcf_ray.agents.predictors.forest import AnyBlend
from cwcf_ray.agents.stakes import NEVER
from cwcf_ray.core.arrays import Floats
from cwcf_ray.data.dataset import Rows, strata
from cwcf_ray.tasks.task import Task
from cwcf_ray.training.fast.stopping.beliefs import (
    as_an_ensemble,
    for_stops_and_beliefs,
    temperatures_and_biases,
)
from cwcf_ray.training.fast.stopping.blending import blended
from cwcf_ray.training.fast.stopping.budgets import for_budgets
from cwcf_ray.training.fast.stopping.calibration import calibrated, can_judge, nearest
from cwcf_ray.training.fast.stopping.curve import HeldOut
from cwcf_ray.training.fast.stopping.grid import StopGrid, stop_grid
from cwcf_ray.training.fast.stopping.one_pass import OnePass

# The most validation rows that calibrate, and the most training rows.
CALIBRATION_ROWS = 100_000
# Fewer will do if they are so many, and half as many of them lie outside the commonest class.
_ENOUGH_ROWS = 30_000
# So many of each part tell where the policies will stop, well enough for growing trees there.
_ROUGH_ROWS = 10_000


def calibration_rows(task: Task, rows: Rows) -> int:
    """How many of them to calibrate on."""
    shares = np.bincount(strata(rows.labels)) / len(rows)
    # Where some classes' mistakes cost more, the rarest may carry most of the error.
    others = shares[shares > 0].min() if np.ptp(task.class_weights) else 1 - shares.max()
    if rows.weights is not None or shares.max() == 1:
        return CALIBRATION_ROWS
    return int(np.clip(_ENOUGH_ROWS / 2 / others, _ENOUGH_ROWS, CALIBRATION_ROWS))


class Networks(NamedTuple):
    # The one that the policies use. It is the validation part's, unless it learned from those rows.
    whole: FastAgent
    validation: HeldOut
    folds: Sequence[HeldOut] = ()
    may_fail: tuple[int, ...] = ()
    # Whether a policy may stop by another λ than its own.
    calibrate: bool = True
    # Gives kinds of trees for the rows as these stopping λ leave them. The agents above have none.
    trees: Callable[[Floats], Sequence[AnyBlend]] = lambda stop_lambdas: ()
    # Training rows. Costs need no labels, so these too tell what a policy will spend.
    training: HeldOut | None = None

    def points(
        self,
        lambdas: Sequence[float],
        budgets: Sequence[float],
        widen: Callable[[FastAgent], FastAgent] = lambda agent: agent,
        all_budgets: bool = False,
    ) -> list[OperatingPoint]:
        """For the λ, then the budgets, and then, with `all_budgets`, a ladder of other budgets."""
        rounds = self.validation.rounds
        parts = [self.validation, *(part._replace(rounds=rounds) for part in self.folds)]
        grid, (for_stops, for_beliefs) = stop_grid(self.whole, parts), for_stops_and_beliefs(parts)
        is_rough = any(len(part.rows) > 2 * _ROUGH_ROWS for part in for_stops)
        some = [part.sample(_ROUGH_ROWS) for part in for_stops] if is_rough else for_stops
        settings = self._for_lambdas(grid, some, lambdas)
        stops = grid.lambdas[[at for at in sorted(set(settings)) if grid.lambdas[at] != NEVER]]
        if blend := blended(self.trees(stops), grid.parts, stops) if len(stops) else None:
            grid = StopGrid(replace(grid.policy, trees=blend.trees), grid.lambdas, blend.parts)
        if blend or is_rough:
            settings = self._for_lambdas(grid, for_stops, lambdas)
        made = self._finished(grid, settings, for_beliefs, widen)
        points = [replace(made[at], lam=lam) for at, lam in zip(settings, lambdas, strict=True)]
        if not budgets and not all_budgets:
            return points

        grids, chosen = for_budgets(grid, for_stops, self.training, budgets, all_budgets)
        finished = [
            self._finished(own, [c.setting for c in chosen if c.grid == at], for_beliefs, widen)
            for at, own in enumerate(grids)
        ]
        return points + [
            replace(finished[c.grid][c.setting], mean_budget=c.budget, why_unspent=c.why_unspent)
            for c in chosen
        ]

    def _for_lambdas(
        self, grid: StopGrid, rows: Sequence[HeldOut], lambdas: Sequence[float]
    ) -> list[int]:
        parts = grid.on(rows)
        if self.may_fail:
            # A stopping λ that loses nothing on whole rows may give up on those with a gap.
            parts += [part._replace(failing=self.may_fail) for part in parts]
        if self.calibrate and can_judge(parts):
            return calibrated(parts, grid.lambdas, lambdas)
        return [nearest(grid.lambdas, lam) for lam in lambdas]

    def _finished(
        self,
        grid: StopGrid,
        settings: Sequence[int],
        for_beliefs: Sequence[HeldOut],
        widen: Callable[[FastAgent], FastAgent],
    ) -> dict[int, OperatingPoint]:
        """A point for each setting. Goals that share one share its agent, which is scored once."""
        if not (distinct := sorted(set(settings))):
            return {}
        validation, member, rounds = self.validation, grid.parts[0], self.validation.rounds
        calibrations = temperatures_and_biases(grid.on(for_beliefs), distinct)
        fitted = dict(zip(distinct, calibrations, strict=True))

        def finished(agent: FastAgent, stop_lambdas: Floats, at: int) -> Agent:
            stop_lambda, (temperature, bias) = float(stop_lambdas[at]), fitted[at]
            agent = replace(agent, stop_lambda=stop_lambda, temperature=temperature, bias=bias)
            agent = widen(as_an_ensemble(agent, validation.rows.values))
            return RoundAgent(agent.spec, agent.encoding, agent, rounds) if rounds else agent

        saw_validation = self.whole is not validation.agent
        judged = list(compress(distinct, ~grid.is_unlike(distinct))) if saw_validation else []
        held_out = {at: finished(member.agent, member.stop_lambdas, at) for at in judged}
        agents = {at: finished(grid.policy, grid.lambdas, at) for at in distinct}
        own, unseen = OnePass(agents.values()), OnePass(held_out.values())
        return {
            at: OperatingPoint(
                agent, held_out=held_out.get(at), rollout=own, held_out_rollout=unseen
            )
            for at, agent in agents.items()
        }
