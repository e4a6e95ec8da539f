"""A mean budget is filled, even where the planner can't tell rows apart."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from cwcf_ray import Policy
from cwcf_ray.agents.kinds.fast import FastAgent
from cwcf_ray.agents.predictors.encoding import ColumnCode, Encoding
from cwcf_ray.agents.predictors.inputs import planner_inputs, planner_outputs, predictor_inputs
from cwcf_ray.agents.predictors.predictor import NetworkPredictor
from cwcf_ray.agents.rollout import play
from cwcf_ray.report.sweep.summary import summarise
from cwcf_ray.training.fast.stopping.costs import NewRowCosts, Tried, search
from cwcf_ray.training.fast.stopping.curve import HeldOut
from cwcf_ray.training.fast.stopping.ladder import ladder
from cwcf_ray.training.fast.stopping.points import Networks
from cwcf_ray.training.loop import train
from tests.export import support
from tests.results.support import make_problem, priced, save
from tests.support import make_training

NOISE, TEST = 0, 1


def two_steps(first, sign=1):
    """The first feature costs 1 and says nothing. The second costs 10 and gives the label."""
    second = np.random.default_rng(1).normal(size=len(first))
    values = np.column_stack([first, second])
    return make_problem(values, sign * second > 0, features=priced(1, 10))


def by_hand(problem, start=0.1):
    """It buys in order. Going on is worth 0.3 after the first, whatever that is."""
    spec, code = problem.spec, ColumnCode(form="curve", knots=(-9, 0, 9), levels=(-9, 0, 9))
    encoding = Encoding([code] * 2, spec.prices)
    seen, read = predictor_inputs(encoding, 0, 0), planner_inputs(encoding, spec.task)
    logits = np.zeros((seen.width, 2), np.float32)
    logits[seen.at["values"].start + TEST, 1] = 20
    weights = np.zeros((read.width, planner_outputs(encoding, 2).width), np.float32)
    # With the classes even, continuations are in units of 0.3 x 0.51.
    weights[read.at["known"].start + NOISE, 2:] = (0.3 - start) / 0.153
    bias = np.float32([9, -9, start / 0.153, start / 0.153])
    predictor = NetworkPredictor(encoding, ((logits, np.zeros(2, np.float32)),), np.zeros(0))
    lambdas = np.array([0.001, 2])
    return FastAgent(spec, encoding, predictor, ((weights, bias),), lambdas, 1, stop_lambda=1)


def part(agent, rows):
    return HeldOut(agent, rows, agent.encoding.encode(rows.values))


def points(problem, budgets, **options):
    agent, data = by_hand(problem, **options), problem.data
    networks = Networks(agent, part(agent, data.validation), training=part(agent, data.train))
    return networks.points([], budgets)


def costs(point, rows):
    return point.play(rows.values).costs.mean()


PROBLEM = two_steps(np.random.default_rng(0).normal(size=8000))


# With the second, it stops at the start by a λ at which it would go on after the first purchase.
@pytest.mark.parametrize("start", [0.1, 0.01])
def test_a_budget_is_filled_across_a_cliff(start):
    for point in points(PROBLEM, [2, 4.5, 9], start=start):
        budget = point.mean_budget
        assert 0.93 * budget < costs(point, PROBLEM.data.validation) <= budget
        assert costs(point, PROBLEM.data.test) == pytest.approx(budget, rel=0.08)
        assert point.agent.least_known == (start == 0.01) and not point.why_unspent


def test_a_tie_is_broken_alike_in_a_batch_for_one_case_and_in_an_export():
    (point,) = points(PROBLEM, [6], start=0.01)
    policy, table = support.saved(point.agent), pd.DataFrame(PROBLEM.data.test.values[:400])
    table.columns, nothing = ["x0", "x1"], np.zeros(table.shape, int)
    asked = support.check(policy, table, support.exported(policy), nothing, nothing)
    assert list(map(list, policy.classify_batch(table).bought)) == asked
    assert list(map(list, policy.classify_batch(table[::-1]).bought)) == asked[::-1]
    assert 150 < asked.count(["x0"]) == 400 - asked.count(["x0", "x1"]) < 250


def test_a_budget_that_cant_be_filled_says_why():
    problem = two_steps(np.ones(400))
    made = points(problem, [0.5, 6, 11, 50])
    assert [costs(point, problem.data.test) for point in made] == [0, 1, 11, 11]
    assert [point.why_unspent[-23:] for point in made] == [
        "olicy would spend 1.00.",
        "olicy would spend 11.0.",
        "",
        "se is expected to help.",
    ]


def test_what_clearly_hurts_on_held_out_rows_is_not_bought():
    problem = two_steps(np.random.default_rng(0).normal(size=2000), sign=-1)
    (point,) = points(problem, [8])
    assert costs(point, problem.data.test) == 0 and "no gain" in point.why_unspent


def test_training_rows_keep_a_budget_that_lucky_validation_rows_would_overspend():
    first = np.random.default_rng(0).normal(size=4000)
    (plain,) = points(two_steps(first), [4])
    stops = play(plain.agent, two_steps(first).data.train.values).costs == 1
    first[2000:2500] = first[:2000][stops][:500]
    problem = two_steps(first)
    (point,) = points(problem, [4])
    assert costs(point, problem.data.validation) < 3.2 and costs(point, problem.data.test) < 4.7


def test_new_rows_cost_more_than_those_that_members_know():
    """Each member goes on for all its own part's rows, and for none of the other's."""
    problem = two_steps(np.ones(400))
    agent, rows = by_hand(problem), problem.data.validation
    ((weights, bias),), lambdas, parts = agent.planner, np.array([0.3]), []
    for sign in (1, -1):
        own, values = weights.copy(), rows.values * np.float32([sign, 1])
        own[agent.inputs.at["values"].start + NOISE, 2:] = sign
        parts.append(part(replace(agent, planner=((own, bias),)), replace(rows, values=values)))
    mixed = part(agent, replace(rows, values=np.vstack([rows.values[:1], values[1:]])))
    policy = parts[0].agent
    as_measured = NewRowCosts(parts[1:], mixed, lambdas).of(policy, lambdas)
    assert as_measured == pytest.approx([1.05])
    assert NewRowCosts(parts[::-1], mixed, lambdas).of(policy, lambdas) == pytest.approx([11])


def test_a_search_comes_close_and_then_keeps_clear_of_a_cliff():
    def spend(lambdas):
        return np.where(lambdas < 1.234, 10, 5 / lambdas)

    spaced = np.exp(np.arange(0, 1, 0.03))
    smooth, cliff = search(spend, Tried(spaced, spend(spaced)), [3, 7], 0.005)
    assert 2.985 <= smooth.costs[smooth.fullest(3)] <= 3
    assert 1.234 < cliff.lambdas[at := cliff.fullest(7)] < 1.2341
    assert 1.2343 < cliff.lambdas[cliff.middle_of_its_like(at)] < 1.238


def test_a_ladder_has_the_round_budgets_and_each_step():
    rungs = ladder(np.array([0, 0.001, 0.73, 0.8, 1.12]), least_price=0.73)
    assert rungs == [0, 0.365, 0.73, 0.75, 0.8, 0.85, 0.9, 0.95, 1, 1.1, 1.12, 2.24]
    assert ladder(np.zeros(3), 1) == [0]


def test_loading_a_policy_says_what_it_leaves_of_the_budget(folder, caplog):
    problem = two_steps(np.ones(400))
    save(folder, problem, "fast", points(problem, [0.5, 11]))
    summarise(folder)
    Policy.load(folder.uri, mean_budget=11)
    assert "unspent" not in caplog.text
    Policy.load(folder.uri, mean_budget=0.5)
    assert "leaves 0.500 unspent. Cases that look alike" in caplog.text


def test_a_budget_under_the_cost_of_any_whole_plan_still_buys():
    """The label has two bits, and each feature tells one."""
    random = np.random.default_rng(0)
    labels = random.integers(4, size=2400)
    values = random.normal(np.column_stack([labels % 2, labels // 2] * 2), 0.4)
    problem = make_problem(values, labels)
    training = make_training([0.01], mean_budgets=[1, 1.5], fast={"updates": 150, "width": 32})
    _, one, more = train(problem, training).points
    assert costs(one, problem.data.test) == 1
    assert costs(more, problem.data.test) == pytest.approx(1.5, rel=0.06)
