"""The fast recipe reaches exact optima when it may refer, and when it must buy in rounds."""

from dataclasses import replace

import numpy as np
import pytest

from cwcf_ray.agents.rollout import play
from cwcf_ray.problem.prices import PriceList
from cwcf_ray.problem.states import RoundLimits
from cwcf_ray.training.loop import train
from tests.support import cube_problem, make_training
from tests.training.exact import noisy_tests, objective, optimal_objective, pointer_problem

TESTS = {"accuracies": (8, 8, 7, 7), "class_sizes": (1, 1), "costs": [1, 0.7, 0.4, 0.3]}
TWO_ROUNDS = RoundLimits(max_rounds=2)


def optimal_points(problem, *lambdas, **settings):
    small = {
        "updates": 800 if problem.spec.limits else 450,
        "width": 32,
        "batch": 256,
        "members": 1,
    }
    points = train(problem, make_training(lambdas, fast=small | settings)).points
    for point in points:
        best = optimal_objective(problem, point.lam)
        assert objective(problem, point) == pytest.approx(best, abs=0.001)
    return points


def test_with_referral_it_reaches_the_optimum_and_buys_less():
    problem = noisy_tests(**TESTS, refer=0.2)
    _, point, _ = optimal_points(problem, 0.3, 0.04, 0.005, updates=900)
    values, without = problem.data.test.values, noisy_tests(**TESTS)
    assert 0 < play(point.agent, values).referred.mean() < 1
    assert objective(problem, point) < optimal_objective(without, 0.04) - 0.005


def test_with_two_rounds_it_reaches_the_optimum():
    problem = noisy_tests(**TESTS, limits=TWO_ROUNDS)
    *_, point = optimal_points(problem, 0.15, 0.04, 0.01)
    outcomes = play(point.agent, problem.data.test.values)
    assert outcomes.rounds.max() == 2 and outcomes.purchases.shape[1] > 2
    # The limit binds, and a second round is worth having.
    unlimited, single = noisy_tests(**TESTS), noisy_tests(**TESTS, limits=RoundLimits(1))
    best = [optimal_objective(each, 0.04) for each in (unlimited, problem, single)]
    assert best[0] + 0.001 < best[1] < best[2] - 0.005


def test_a_first_round_is_spent_on_learning_where_to_look():
    problem = pointer_problem(boxes=3, limits=TWO_ROUNDS)
    (point,) = optimal_points(problem, 0.05)
    assert (play(point.agent, problem.data.test.values).costs == 2).all()


def test_a_deadline_keeps_slow_features_together():
    problem = noisy_tests(**TESTS, limits=RoundLimits(max_latency=11))
    timed = zip(problem.spec.prices.features, (10, 10, 1, 12), strict=True)
    prices = PriceList([f.model_copy(update={"latency": latency}) for f, latency in timed])
    problem = replace(problem, spec=replace(problem.spec, prices=prices))
    (point,) = optimal_points(problem, 0.02, members=5)
    outcomes = play(point.agent, problem.data.test.values)
    assert outcomes.latencies.max() == 11 and 3 not in outcomes.purchases


def test_with_many_features_a_second_round_follows_the_first_and_a_budget_is_kept():
    problem = cube_problem((3000, 1000, 1000))
    problem = replace(problem, spec=replace(problem.spec, limits=TWO_ROUNDS))
    training = make_training([0.01], [4], fast={"updates": 600, "width": 48, "shortlist": 12})
    point, budgeted = train(problem, training).points
    rows = problem.data.test
    outcomes = point.play(rows.values)
    assert outcomes.rounds.max() == 2 and (outcomes.predictions == rows.labels).mean() > 0.88
    assert len(np.unique(outcomes.purchases, axis=0)) > 3
    assert 2.5 < budgeted.validate(problem.data.validation.values).costs.mean() <= 4
