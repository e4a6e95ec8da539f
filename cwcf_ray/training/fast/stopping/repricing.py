"""A finished policy's networks, ready to be calibrated for other prices. No torch.

The planner values a purchase before its price counts, so the same values rank at any prices.
"""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from cwcf_ray.agents.agent import Agent
from cwcf_ray.agents.kinds.fast import FastAgent
from cwcf_ray.agents.kinds.rounds import RoundAgent
from cwcf_ray.data.dataset import Rows
from cwcf_ray.data.prepare.splits import fold_numbers
from cwcf_ray.problem.problem import Problem, ProblemSpec
from cwcf_ray.training.fast.plan import FOLDS
from cwcf_ray.training.fast.stopping.costs import MEASURED_ROWS
from cwcf_ray.training.fast.stopping.curve import HeldOut, sample_of
from cwcf_ray.training.fast.stopping.points import CALIBRATION_ROWS, Networks, calibration_rows
from cwcf_ray.training.metrics import validation_sample
from cwcf_ray.training.recipe import Finished, Repriced, Training


def reprice(problem: Problem, finished: Finished, training: Training) -> Repriced:
    saved, held_out, plan = finished
    whole, train, folds = _repriced(saved, problem.spec, plan), problem.data.train, []
    members = whole.members()
    judge = _repriced(held_out, problem.spec, plan) if held_out else [*members, whole][0]

    def part(agent: FastAgent, rows: Rows) -> HeldOut:
        rounds = saved.planner if isinstance(saved, RoundAgent) else None
        return HeldOut(agent, rows, agent.encoding.encode(rows.values), rounds=rounds)

    # A category's scores hold the labels of the training rows, which then can't judge.
    if not any(column.scores for column in whole.encoding.columns):
        numbers = fold_numbers(train, FOLDS, training.seed)
        for fold, member in enumerate(members[1:]):
            own = np.flatnonzero(numbers == fold)[: CALIBRATION_ROWS // FOLDS]
            folds.append(part(member, train.take(own)))
    most = calibration_rows(problem.spec.task, problem.data.validation)
    validation = part(judge, validation_sample(problem, most))
    may_fail = tuple(map(problem.spec.prices.names.index, training.may_fail))
    # Other prices lead to other purchases, so the trees' share is judged anew.
    calibrate, trees = plan.get("calibrate", True), _single(saved).trees
    kinds = [trees] if trees else []
    learned = part(whole, train.take(sample_of(len(train), MEASURED_ROWS)))
    networks = Networks(whole, validation, folds, may_fail, calibrate, lambda _: kinds, learned)
    flatters = plan.get("refit") and judge is whole
    notes = ["Its network learned from the validation rows, so their figures flatter it."]
    return Repriced(
        networks.points(training.lambdas, training.mean_budgets), notes if flatters else []
    )


def _single(saved: Agent) -> FastAgent:
    agent = saved.single if isinstance(saved, RoundAgent) else saved
    assert isinstance(agent, FastAgent)
    return agent


def _repriced(saved: Agent, spec: ProblemSpec, plan: Mapping[str, Any]) -> FastAgent:
    agent = _single(saved)
    # λ is a price for the dearest feature, so it scales with that.
    lambdas = agent.trained_lambdas * spec.prices.largest / agent.spec.prices.largest
    # It may have been made for a mean budget.
    power = plan.get("price_power", agent.price_power)
    agent = replace(agent, price_power=power, tie_spread=0.0, least_known=0)
    return replace(agent, spec=spec, trained_lambdas=lambdas, temperature=1.0, bias=0.0, trees=None)
