"""A saved policy does what its figures say, wherever its stop falls."""

from dataclasses import replace

import numpy as np
import pytest

from cwcf_ray import Policy
from cwcf_ray.agents.rollout import play
from cwcf_ray.baselines.job import Job, run_baseline
from cwcf_ray.results.trials.writer import TrialWriter
from cwcf_ray.settings.baselines import BaselineSettings
from cwcf_ray.training.fast.stopping.curve import HeldOut
from cwcf_ray.training.fast.stopping.grid import at_a_cliff, closest
from cwcf_ray.training.fast.stopping.points import Networks
from cwcf_ray.training.loop import train
from cwcf_ray.training.registry import MethodSettings
from tests.results.support import make_problem, priced

LAMBDAS = (0.1, 0.05, 0.02, 0.01, 0.002)
BUDGETS = (5, 20.05, 25)


def screening(seed, **options):
    """Only the dearest test tells who is ill, so all rows buy it or none does."""
    random = np.random.default_rng(seed)
    ill = random.random(2400) < 0.1
    values = np.column_stack([random.normal(4 * ill), random.integers(2, size=(2400, 3))])
    return make_problem(values, ill, features=priced(20, 0.1, 0.1, 0.1), **options)


def training(seed, effort):
    return MethodSettings.parse({"effort": effort}).training(LAMBDAS, BUDGETS, seed)


def assert_as_stated(folder, problem, result):
    validation, new = problem.data.validation, problem.data.test
    for point in result.points:
        policy = Policy(folder.read(point.policy))
        stated, on_new = policy.facts.validation, play(policy.agent, new.values)
        assert stated.cost == pytest.approx(play(policy.agent, validation.values).costs.mean())
        assert stated.cost == pytest.approx(point.validation.cost.value)
        assert stated.cost <= (point.mean_budget or np.inf) + 1e-5
        doubt = 4 * stated.cost_deviation * (1 / len(validation) + 1 / len(new)) ** 0.5
        assert on_new.costs.mean() == pytest.approx(stated.cost, abs=doubt + 0.01)
        assert on_new.losses(problem.spec, new).mean() == pytest.approx(stated.error, abs=0.045)


@pytest.mark.parametrize("seed", range(12))
def test_every_saved_policy_spends_what_it_states_and_not_by_a_hair(folder, seed):
    problem = screening(seed)
    points = train(problem, training(seed, effort=(0.03, 0.06, 0.1)[seed % 3])).points
    result = TrialWriter(folder, "fast", problem, "fast", seed).add(points).finish()
    assert_as_stated(folder, problem, result)
    values = problem.data.validation.values
    for point in points:
        # A budget's stop may lie within a cliff, but not where rounding decides for many rows.
        nudge, agent = 0.02 if point.mean_budget is None else 2e-6, point.agent
        nudged = (
            replace(agent, stop_lambda=agent.stop_lambda * (1 + by)) for by in (-nudge, nudge)
        )
        more, less = (play(each, values).costs.mean() for each in nudged)
        assert less >= (0.5 if point.mean_budget is None else 0.98) * more


@pytest.mark.parametrize("name", ["subset", "waterfall"])
def test_so_does_a_rival(folder, name):
    problem = screening(0)
    job = Job(problem, BaselineSettings(), training(0, 1))
    assert_as_stated(folder, problem, run_baseline(folder, name, name, job))


@pytest.fixture(scope="module")
def trained():
    problem = screening(0)
    agent = train(problem, training(0, 0.15)).points[3].agent
    assert play(agent, problem.data.test.values).costs.mean() >= 20
    return problem, agent


@pytest.mark.parametrize("factor", [0.5, 0.8, 1.25, 2])
def test_a_member_that_values_the_test_otherwise_still_speaks_for_the_policy(trained, factor):
    problem, whole = trained
    rows, new = problem.data.validation, problem.data.test
    # Its values are in units of the risk plus this floor, and the risk starts at about 0.1.
    member = replace(whole, risk_floor=factor * (0.1 + whole.risk_floor) - 0.1)
    part = HeldOut(member, rows, whole.encoding.encode(rows.values))
    points = Networks(whole, part, calibrate=False).points(np.geomspace(0.02, 0.2, 15), [25])
    costs = [play(point.agent, new.values).costs.mean() for point in points]
    assert min(costs) < 1 and costs[-1] >= 20
    for point, cost in zip(points, costs, strict=True):
        assert play(point.held_out, new.values).costs.mean() == pytest.approx(cost, abs=0.5)


def test_costs_are_matched_and_cliffs_found_by_hand():
    policy, member = np.array([[24, 23, 22, 0, 0, 0], [25, 24, 23, 22.5, 22.5, 0]])
    assert closest(policy, member).tolist() == [1, 2, 3, 5, 5, 5]
    assert closest(member, member).tolist() == [0, 1, 2, 3, 4, 5]
    assert at_a_cliff(policy).tolist() == [False, False, True, True, False, False]
    assert at_a_cliff(member).tolist() == [False, False, False, False, True, False]
