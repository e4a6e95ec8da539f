from dataclasses import replace

import numpy as np
import pytest

from cwcf_ray.agents.predictors.encoding import ColumnCode, Encoding
from cwcf_ray.agents.rollout import play
from cwcf_ray.data.dataset import Dataset, Rows
from cwcf_ray.data.schema import Column, Schema
from cwcf_ray.problem.prices import Feature, PriceList
from cwcf_ray.training.fast.networks.predictor import noise_grades
from cwcf_ray.training.fast.preparation.columns import best_cuts, with_steps
from cwcf_ray.training.fast.preparation.shortlist import choose_shortlist, narrow, widen
from cwcf_ray.training.fast.stopping.curve import HeldOut, spending, trace
from cwcf_ray.training.loop import train
from tests.support import cube_problem, make_training, plain_problem
from tests.training.exact import (
    make_problem,
    noisy_tests,
    objective,
    optimal_objective,
    pointer_problem,
)


def fast(*lambdas, mean_budgets=(), **settings):
    small = {"updates": 450, "width": 32, "batch": 256, "members": 1}
    return make_training(lambdas=lambdas, mean_budgets=mean_budgets, fast=small | settings)


def assert_optimal(problem, training, tolerance):
    points = train(problem, training).points
    for point in points:
        best = optimal_objective(problem, point.lam)
        assert objective(problem, point) == pytest.approx(best, abs=tolerance)
    return points


def test_one_run_reaches_the_exact_optimum_at_every_lambda():
    problem = noisy_tests((8, 8, 8, 5), class_sizes=(3, 2), costs=[1, 0.7, 0.4, 0.6])
    assert_optimal(problem, fast(0.8, 0.3, 0.02, members=5), tolerance=0.002)


def test_it_finds_a_feature_that_only_tells_where_to_look():
    problem = pointer_problem(boxes=4)
    (point,) = assert_optimal(problem, fast(0.05, warm_start=False, updates=499), tolerance=0.005)
    assert (play(point.agent, problem.data.test.values).purchases[:, 0] == 0).all()


def test_a_200_to_1_loss_reaches_its_optimum():
    problem = noisy_tests((9, 6, 8), (150, 1), costs=[3, 1, 2], loss=[[0, 1], [200, 0]])
    for point in assert_optimal(problem, fast(0.001, 0.00005), tolerance=1e-5):
        outcomes = play(point.agent, problem.data.test.values[:3000])
        assert outcomes.probabilities[:, 1].mean() == pytest.approx(1 / 151, rel=0.15)


def test_the_currency_changes_no_decision():
    def played(rate):
        costs = [rate * cost for cost in (3, 1, 2)]
        problem = noisy_tests((9, 6, 8), (3, 1), costs=costs, loss=[[0, 1], [4, 0]])
        points = train(problem, fast(0.03, 0.002, updates=100)).points
        return [play(point.agent, problem.data.test.values) for point in points]

    for outcomes, in_other in zip(played(1), played(1234.5), strict=True):
        assert outcomes.costs.any()
        assert np.array_equal(outcomes.purchases, in_other.purchases)
        assert np.array_equal(outcomes.predictions, in_other.predictions)


def test_it_plans_for_a_hard_budget():
    # The cheap test is the better bargain, but buying it puts the good one out of reach.
    costs = [1, 10, 10]
    problem = noisy_tests((7, 9, 5), class_sizes=(1, 1), costs=costs, hard_budget=10)
    (point,) = assert_optimal(problem, fast(0.01), tolerance=0.002)
    assert (play(point.agent, problem.data.test.values).costs == 10).all()


def test_row_weights_decide_what_is_worth_buying():
    # `a` tells the label on three rows in four, and `b` on the fourth, which has three times
    # the weight.
    counts = {(y, b, y): 300 for y in (0, 1) for b in (0, 1)}
    counts |= {(1 - y, y, y): 200 for y in (0, 1)}
    problem = make_problem(counts, ["a", "b"], hard_budget=1)
    rows = problem.data.train
    weights = np.where(rows.values[:, 0] == rows.labels, 1, 3).astype(np.float32)
    rows = replace(rows, weights=weights / weights.mean())
    problem = replace(problem, data=Dataset(problem.data.schema, rows, rows, rows))
    (point,) = train(problem, fast(0.01, updates=200)).points
    assert (play(point.agent, rows.values).purchases == [1]).all()


@pytest.fixture(scope="module")
def on_cube():
    problem = cube_problem((4000, 2000, 4000))
    return problem, train(
        problem, fast(5, 0.03, 0, mean_budgets=(0, 2.5, 3.5), width=64, members=5)
    ).points


def test_a_mean_budget_is_met_on_validation_rows_and_nearly_on_new_ones(on_cube):
    problem, points = on_cube
    for point in points[3:]:
        assert play(point.agent, problem.data.validation.values).costs.mean() <= point.mean_budget
        cost = play(point.agent, problem.data.test.values).costs.mean()
        assert cost == pytest.approx(point.mean_budget, rel=0.05)


def test_a_huge_lambda_buys_nothing_and_zero_does_not_buy_everything(on_cube):
    problem, points = on_cube
    costs = [play(point.agent, problem.data.test.values).costs.mean() for point in points[:3]]
    assert 0 == costs[0] < costs[1] < costs[2] < 12


def test_one_trace_gives_what_each_stopping_lambda_would_play(on_cube):
    problem, points = on_cube
    values = problem.data.test.values[:300]
    rows, stop_lambdas = problem.data.test.take(slice(300)), [p.agent.stop_lambda for p in points]
    for agent in points[0].agent, replace(points[-1].agent, least_known=2):
        part = HeldOut(agent, rows, agent.encoding.encode(values))
        curve, spent = (each(part, np.array(stop_lambdas)) for each in (trace, spending))
        for at, lam in enumerate(stop_lambdas):
            outcomes = play(replace(agent, stop_lambda=lam), values)
            assert np.array_equal(curve.verdicts[at]["answer"], outcomes.predictions)
            assert np.array_equal(curve.costs[at], outcomes.costs)
            assert (spent.mean[at], spent.most[at]) == (outcomes.costs.mean(), outcomes.costs.max())


def test_a_shortlist_keeps_the_best_the_bargains_and_the_free():
    prices = PriceList(
        [Feature(name=str(i), columns=(i,), cost=c) for i, c in enumerate([9, 5, 0.1, 5, 0])]
    )
    assert choose_shortlist(prices, np.array([0.6, 0.2, 0.1, 0.1, 0]), 2).tolist() == [0, 2, 4]


def test_a_widened_policy_decides_as_the_narrow_one():
    whole, shortlist = cube_problem((500, 100, 300)), np.array([1, 2, 5, 7, 19])
    narrowed = narrow(whole, shortlist)
    (point,) = train(narrowed, fast(0.001, updates=60, frequencies=(2,))).points
    values = whole.data.test.values
    expected = play(point.agent, values[:, shortlist])
    outcomes = play(widen(point.agent, whole.spec, shortlist), values)
    assert expected.costs.max() > 1
    assert np.array_equal(outcomes.purchases, np.append(shortlist, -1)[expected.purchases])
    assert outcomes.probabilities == pytest.approx(expected.probabilities, abs=1e-5)


def test_a_stepped_curve_jumps_at_the_cuts_that_matter():
    standard = ColumnCode(form="curve", knots=(-10, 0, 10), levels=(-10, 0, 10))
    stepped = with_steps(standard, {2.0: 64, -1.0: 35, 5.0: 1})
    encoding = Encoding([stepped], PriceList.uniform(["x"]))
    levels = encoding.encode(np.array([[-1], [0], [2], [2.001], [6]], np.float32)).ravel()
    assert levels == pytest.approx([-1 - 3 * 0.35**0.5, 0, 2, 2.001 + 2.4, 6 + 2.4], abs=1e-5)


def test_cost_never_rises_with_lambda_nor_without_a_fall_in_validation_error():
    problem = cube_problem((400, 60, 1))
    points = train(problem, fast(*np.geomspace(0.3, 1e-4, 12), updates=150)).points
    rows = problem.data.validation
    outcomes = [play(point.agent, rows.values) for point in points]
    more_cost = np.diff([outcome.costs.mean() for outcome in outcomes])
    more_right = np.diff([(outcome.predictions == rows.labels).sum() for outcome in outcomes])
    assert (more_cost >= 0).all() and more_cost.any()
    assert (more_right[more_cost > 0] > 0).all()


def test_cuts_are_the_thresholds_of_most_gain_centred_on_the_rows():
    standard = ColumnCode(form="curve", knots=(-10, 0, 10), levels=(-5, 0, 5))
    encoding = Encoding([standard], PriceList.uniform(["x"]))
    encoded = encoding.encode(np.array([[-4], [0], [1], [6]], np.float32))
    cuts = best_cuts(encoding, encoded, {0: {2.0: 16, -1.0: 1, 5.0: 0.5}}, count=2, size=1)
    assert (cuts.thresholds.tolist(), cuts.rise.tolist()) == ([1, -0.5], [1, 0.5])
    assert cuts.below.tolist() == [-1 / 4, -0.5 * 3 / 4]


def noise_problem(rows):
    """There is nothing to learn, but much to learn by heart."""
    random = np.random.default_rng(0)
    parts = [Rows(random.random((n, 6), np.float32), random.integers(2, size=n)) for n in rows]
    schema = Schema(columns=tuple(Column(name=f"x{i}") for i in range(6)), classes=(0, 1))
    return plain_problem(Dataset(schema, *parts))


@pytest.mark.parametrize("settings", [{"members": 5}, {"members": 1, "refit": 0.7}])
def test_validation_rows_train_the_policy_but_not_the_network_that_reports_on_them(settings):
    problem = noise_problem((80, 80, 1))
    by_heart = {"noise": 0, "soft_labels": 0, "weight_decay": 0, "stall": 1, "calibrate": False}
    (point,) = train(problem, fast(0.001, updates=400, width=64, **by_heart, **settings)).points
    rows = problem.data.validation

    def accuracy(agent):
        logits = agent.predictor.outputs(agent.encoding.encode(rows.values), np.ones((80, 6)))
        return (logits.argmax(axis=1) == rows.labels).mean()

    assert accuracy(point.agent) > 0.85 and accuracy(point.held_out) < 0.65
    assert (point.validate(rows.values).predictions == rows.labels).mean() < 0.65


def test_training_ends_sooner_when_validation_stops_improving():
    problem = noise_problem((200, 200, 1))
    stalled, whole = (train(problem, fast(0.3, updates=200, stall=s)).history for s in (0.2, 1))
    assert stalled[-1]["update"] < 150 and whole[-1]["update"] == 200
    assert stalled[-1]["progress"] == 1


def test_a_feature_that_may_fail_is_prepared_for():
    # x0 is the label. So is the parity of three others, which nobody needs while x0 can be had.
    random = np.random.default_rng(0)

    def rows(count):
        values = random.integers(2, size=(count, 8))
        values[:, 0] = values[:, 1:4].sum(axis=1) % 2
        return Rows(values.astype(np.float32), values[:, 0])

    schema = Schema(columns=tuple(Column(name=f"x{i}") for i in range(8)), classes=(0, 1))
    problem = plain_problem(Dataset(schema, rows(1000), rows(300), rows(500)))
    training, test = fast(0.02, updates=300, random_starts=False, trees=False), problem.data.test

    def error_without_x0(training):
        agent = train(problem, training).points[0].agent
        assert play(agent, test.values).costs.mean() == 1
        outcomes = play(agent, test.values, np.arange(8) == 0)
        return (outcomes.predictions != test.labels).mean()

    assert error_without_x0(replace(training, may_fail=("x0",))) < 0.02
    assert error_without_x0(training) > 0.4


def test_only_weak_features_get_more_noise():
    assert noise_grades(np.full(50, 0.02)) == pytest.approx(1)
    # Weighted by themselves, these gains have a geometric mean of 2 ** -1.75.
    grades = noise_grades(np.array([1 / 2, 1 / 4, 1 / 8, 1 / 8, 1e-12]))
    assert grades == pytest.approx([1, 1, 0.64 * 2**2.5, 0.64 * 2**2.5, 15])


def test_a_wide_table_with_many_rows_finds_its_few_telling_features():
    random = np.random.default_rng(0)

    def rows(count):
        values = random.integers(2, size=(count, 100)).astype(np.float32)
        return Rows(values, np.where(values[:, 7], values[:, 30], values[:, 69]).astype(np.int64))

    schema = Schema(columns=tuple(Column(name=f"x{i}") for i in range(100)), classes=(0, 1))
    problem = plain_problem(Dataset(schema, rows(20_000), rows(300), rows(300)))
    trained = train(problem, fast(0.02, updates=300))
    assert trained.plan["all_targets"]
    # Two purchases are the fewest that always tell, and three the fewest in a fixed order.
    assert objective(problem, trained.points[0]) < 2.9 * 0.02
