import numpy as np

from cwcf_ray.baselines.fixed_order.orders import by_gain, forward_selection
from cwcf_ray.problem.prices import Feature, PriceList
from tests.results.support import priced

GAINS = np.array([9.0, 8, 2, 1])


def twins_loss(subset):
    """x0 and x1 say the same, x2 says a little more, and x3 is noise."""
    return 1 - 0.5 * bool({0, 1} & set(subset)) - 0.2 * (2 in subset) + 0.01 * len(subset)


def test_gain_ranks_with_and_without_the_price_and_leaves_out_what_is_free():
    prices = PriceList(priced(10, 1, 1, 0))
    assert by_gain(prices, GAINS, False, None) == (0, 1, 2)
    assert by_gain(prices, GAINS, True, None) == (1, 2, 0)


def test_a_groups_second_feature_is_ranked_at_its_discount():
    group = {"cost": 10, "group": "scan", "discounted_cost": 1}
    features = [Feature(name=f"x{i}", columns=(i,), **group) for i in (0, 1)]
    prices = PriceList(features + priced(0, 0, 5, 5)[2:])
    assert by_gain(prices, np.array([10.0, 1, 3, 2]), True, None) == (0, 1, 2, 3)


def test_a_budget_is_filled_by_passing_over_what_does_not_fit():
    prices = PriceList(priced(3, 3, 3, 1))
    assert by_gain(prices, GAINS, False, 4) == (0, 3)
    assert by_gain(prices, GAINS, False, 4, first=(2, 1)) == (2, 3)
    assert by_gain(prices, GAINS, False, 0.5) == ()


def test_forward_selection_passes_over_a_twin_and_noise():
    assert forward_selection(PriceList(priced(1, 1, 1, 1)), GAINS, None, twins_loss) == (0, 2)


def test_forward_selection_heeds_prices_and_the_budget():
    prices = PriceList(priced(9, 4, 1, 1))
    assert forward_selection(prices, GAINS, None, twins_loss) == (2, 1)
    assert forward_selection(prices, GAINS, 4, twins_loss) == (2,)
