"""Whatever is bought, in whatever order, the bill is the price list applied by hand."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from cwcf_ray import CwcfError
from cwcf_ray.problem.loading import load_problem
from cwcf_ray.problem.prices import Feature, PriceList
from cwcf_ray.problem.states import States
from cwcf_ray.settings.problem import ProblemSettings

ROWS = 8
# Whole cents, so that the bill by hand is exact.
PRICE = st.tuples(st.integers(0, 60), st.integers(0, 60), st.sampled_from([None, "a", "b"]))


def cents_by_hand(prices, order):
    paid_groups, total = set(), 0
    for feature in order:
        cost, fee, group = prices[feature]
        total += max(cost - fee, 0) if group in paid_groups else cost
        paid_groups |= {group} - {None}
    return total


@settings(max_examples=200, derandomize=True, deadline=None)
@given(
    prices=st.lists(PRICE, min_size=1, max_size=7),
    budget=st.none() | st.integers(0, 150),
    cent=st.sampled_from([1, 0.01, 1e-9, 7e5 / 3]),
    seed=st.integers(0, 2**16),
)
def test_random_purchases(prices, budget, cent, seed):
    price_list = PriceList(
        [
            Feature(
                name=str(at),
                columns=(at,),
                cost=cost * cent,
                group=group,
                discounted_cost=max(cost - fee, 0) * cent if group else None,
            )
            for at, (cost, fee, group) in enumerate(prices)
        ]
    )
    rng = np.random.default_rng(seed)
    unavailable, given_free = rng.random((2, ROWS, len(prices))) < 0.15
    given_free &= ~unavailable
    limit = None if budget is None else budget * cent
    states = States.start(price_list, unavailable, limit, given_free)
    orders = [[] for _ in range(ROWS)]

    def may_buy(row, feature):
        had = feature in orders[row] or given_free[row, feature] or prices[feature][0] == 0
        affordable = budget is None or cents_by_hand(prices, [*orders[row], feature]) <= budget
        return affordable and not had and not unavailable[row, feature]

    while True:
        legal = states.legal()
        assert legal.tolist() == [[may_buy(r, f) for f in range(len(prices))] for r in range(ROWS)]
        rows = np.flatnonzero(legal.any(axis=1))
        if not len(rows):
            break
        features = np.where(legal, rng.random(legal.shape), -1).argmax(axis=1)[rows]
        states.buy(rows, features)
        for row, feature in zip(rows, features, strict=True):
            orders[row].append(int(feature))
        assert limit is None or (states.spent <= limit).all()

    for order, spent in zip(orders, states.spent, strict=True):
        assert len(order) == len(set(order))
        expected = pytest.approx(cents_by_hand(prices, order) * cent, rel=1e-9, abs=0)
        assert spent == expected and price_list.total(order) == expected


def test_blood_is_drawn_once():
    tests = [("TSH", 22.78, 20.68), ("T3", 11.41, 9.31)]
    prices = PriceList(
        [
            Feature(name=name, columns=(at,), cost=cost, group="blood", discounted_cost=later)
            for at, (name, cost, later) in enumerate(tests)
        ]
    )
    assert prices.total([1]) == 11.41
    assert prices.total([0, 1]) == pytest.approx(32.09) == prices.total([1, 0])


def with_budget(budget, **costs):
    values = np.random.default_rng(0).normal(size=(200, len(costs)))
    settings = ProblemSettings(costs=costs, hard_budget=budget)
    return load_problem(settings, data=values, labels=np.arange(200) % 2)


@pytest.mark.parametrize(("budget", "price"), [(0.3, 0.1 + 0.2), (3.3e6, 1e6 * (1.1 + 2.2))])
def test_a_price_that_is_over_the_budget_only_by_rounding_is_within_it(budget, price):
    assert price > budget
    problem = with_budget(budget, x0=price, x1=price)
    assert not any("budget" in warning for warning in problem.data.warnings)
    assert problem.spec.start(problem.data.test.values).legal().all()


def test_a_price_just_over_the_budget_is_refused_with_the_digits_that_show_it():
    with pytest.raises(CwcfError, match=r"budget of 0\.3 buys nothing.* costs 0\.3000001\."):
        with_budget(0.3, x0=0.3000001, x1=1)
