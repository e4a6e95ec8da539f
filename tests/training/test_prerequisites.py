"""The recipes plan through prerequisites that tell nothing themselves."""

import itertools
from dataclasses import replace

import numpy as np
import pytest

from cwcf_ray.agents.rollout import play
from cwcf_ray.problem.prices import PriceList
from cwcf_ray.problem.states import RoundLimits
from cwcf_ray.training.fast.preparation.shortlist import choose_shortlist
from cwcf_ray.training.fast.stopping.repricing import reprice
from cwcf_ray.training.loop import train
from cwcf_ray.training.recipe import Finished
from tests.support import make_training
from tests.training.exact import chain_problem, make_problem, objective, optimal_objective
from tests.training.test_fast import assert_optimal, fast


def purchases(problem, point):
    return play(point.agent, problem.data.test.values[:1]).purchases[0].tolist()


@pytest.mark.parametrize("dull", [1, 3])
def test_useless_prerequisites_are_bought_for_a_decisive_test_unless_too_dear(dull):
    problem = chain_problem(dull)
    # The last λ would pay for the decisive test alone, or for its first step.
    lambdas = (0.03, 0.12, 0.45)
    points = assert_optimal(problem, fast(*lambdas), tolerance=1e-6)
    bought = {point.lam: purchases(problem, point) for point in points}
    assert [bought[lam] for lam in lambdas] == [[*range(dull + 1)]] * 2 + [[]]


def test_a_test_at_no_price_is_had_only_where_its_prerequisite_pays():
    counts = {(visit, sick, sick): 50 for visit in (0, 1) for sick in (0, 1)}
    problem = make_problem(counts, ["visit", "test"], [1, 0], requires={"test": ("visit",)})
    points = assert_optimal(problem, fast(0.1, 0.8, updates=300), tolerance=1e-6)
    assert {point.lam: purchases(problem, point) for point in points} == {0.1: [0, 1], 0.8: []}


def test_a_dear_prerequisite_pays_for_many_cheap_tests_together():
    # The label is the majority of five votes. No one vote beats the rival for its path's price.
    counts = {
        (gate, rival, *votes, int(sum(votes) > 2)): 17 if rival == (sum(votes) > 2) else 3
        for gate, rival, *votes in itertools.product((0, 1), repeat=7)
    }
    votes = [f"vote_{at}" for at in range(5)]
    costs, requires = [10, 8, *[0.1] * 5], dict.fromkeys(votes, ("gate",))
    problem = make_problem(counts, ["gate", "rival", *votes], costs, requires=requires)
    assert_optimal(problem, fast(0.3, 0.1), tolerance=0.004)


@pytest.mark.parametrize(
    ("limit", "bought"),
    [
        ({"hard_budget": 4}, [0, 1, 2]),
        ({"hard_budget": 3}, [3]),
        ({"limits": RoundLimits(3)}, [0, 1, 2]),
        ({"limits": RoundLimits(2)}, [3]),
    ],
)
def test_a_chain_is_begun_only_if_the_limits_let_it_end(limit, bought):
    problem = chain_problem(2, **limit)
    (point,) = assert_optimal(problem, fast(0.05, updates=300, members=5), tolerance=1e-6)
    assert purchases(problem, point) == bought


def test_repricing_may_add_or_drop_prerequisites():
    chained, training = chain_problem(3), fast(0.03, 0.12, 0.45, members=5)
    features = [f.model_copy(update={"requires": ()}) for f in chained.spec.prices.features]
    plain = replace(chained, spec=replace(chained.spec, prices=PriceList(features)))
    for old, new in ((chained, plain), (plain, chained)):
        finished = Finished(train(old, training).points[0].agent, None, {})
        for point in reprice(new, finished, training).points:
            assert objective(new, point) == pytest.approx(optimal_objective(new, point.lam))


def test_the_papers_recipe_buys_a_useless_prerequisite_for_a_decisive_test():
    training = make_training([0.05], recipe="paper", paper={"updates": 1500, "width": 32})
    assert_optimal(chain_problem(1), training, tolerance=1e-6)


def test_a_shortlist_keeps_what_its_features_wait_for():
    prices = chain_problem(2).spec.prices
    assert choose_shortlist(prices, np.array([0, 0, 1, 0.1]), 1).tolist() == [0, 1, 2]
