"""From a training's points to an estimator's frontier, with each policy made as a sweep's is."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cache
from typing import Any, NamedTuple

from cwcf_ray.agents.facts import Facts, measure_facts
from cwcf_ray.agents.operating_point import OperatingPoint
from cwcf_ray.agents.policy_file import dump_policy
from cwcf_ray.api.frontier import Frontier, row_of
from cwcf_ray.api.policy_files import pack
from cwcf_ray.problem.problem import Problem
from cwcf_ray.results.selection.choice import Goal
from cwcf_ray.training.metrics import validation_sample
from cwcf_ray.training.recipe import Training

# Playing dozens of policies on all validation rows would take longer than training. So many rows
# measure the policy for a λ, and a rung of the ladder of budgets. The estimator's own gets all.
_LAMBDA_ROWS, _RUNG_ROWS = 5000, 500
# Undoing row weights is slow too, so a rung does as a policy whose cost is within this factor.
_NEAR = 1.4
_AIM = ("lam", "mean_budget", "why_unspent")


class _Made(NamedTuple):
    point: OperatingPoint
    facts: Facts

    def file(self) -> bytes:
        assert self.point.agent is not None
        return dump_policy(self.point.agent, self.facts)


def fit_frontier(
    points: Sequence[OperatingPoint], problem: Problem, training: Training, goal: Goal
) -> tuple[OperatingPoint, Frontier]:
    """The point for `goal`, and the frontier. The `points` that `training` names come first."""
    asked, every = len(training.lambdas + training.mean_budgets), len(problem.data.validation)

    @cache
    def on_sample(most: int) -> Problem:
        """Points share one pass over some rows only if they get the very same array."""
        data = replace(problem.data, validation=validation_sample(problem, most))
        return replace(problem, data=data)

    def measured(point: OperatingPoint, most: int) -> _Made:
        facts = measure_facts(point, on_sample(most), training.recipe.name, training.seed)
        return _Made(point, facts)

    made: list[_Made] = []
    # Neighbouring goals often have the same agent, which is fitted and measured only once.
    by_agent: dict[int, _Made] = {}
    lenders: list[_Made] = []
    for at, point in enumerate(points):
        if id(point.agent) not in by_agent:
            posed = problem if at < asked else _with_nearby_weights(problem, point, lenders)
            most = _LAMBDA_ROWS if at < asked else _RUNG_ROWS
            by_agent[id(point.agent)] = measured(point.with_fitted_rule(posed), most)
            lenders += [by_agent[id(point.agent)]] if posed is problem else []
        fitted, facts = by_agent[id(point.agent)]
        aim: dict[str, Any] = {name: getattr(point, name) for name in _AIM}
        if at >= asked and facts.validation and facts.validation.rows < every:
            # A rung's budget is its cost on all the rows, which these few tell less well.
            stated = facts.validation.model_copy(update={"cost": point.mean_budget})
            facts = facts.model_copy(update={"validation": stated})
        made.append(_Made(replace(fitted, **aim), facts.model_copy(update=aim)))

    frontier = Frontier([row_of(each.facts, problem.spec.prices.largest) for each in made], asked)
    own = frontier.choose(goal)
    if every > _LAMBDA_ROWS:
        made[own] = measured(made[own].point, every)
    own_file = made[own].file()
    packed = pack(map(_Made.file, made), own_file)
    return made[own].point, replace(frontier, own_file=own_file, packed=packed)


def _with_nearby_weights(problem: Problem, rung: OperatingPoint, made: list[_Made]) -> Problem:
    for point, facts in made:
        assert point.agent and facts.validation and rung.mean_budget is not None
        unweighting = point.agent.spec.rule.unweighting
        if (
            unweighting
            and rung.mean_budget / _NEAR <= facts.validation.cost <= rung.mean_budget * _NEAR
        ):
            rule = replace(problem.spec.rule, unweighting=unweighting)
            return replace(problem, spec=replace(problem.spec, rule=rule))
    return problem
