import numpy as np

from cwcf_ray.baselines.fixed_order.orders import by_gain, forward_selection
from cwcf_ray.problem.prices import Feature, PriceList
from cwcf_ray.problem.states import RoundLimits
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


def waiting(costs, **requires):
    features = priced(*costs)
    return PriceList(
        [f.model_copy(update={"requires": requires.get(f.name, ())}) for f in features]
    )


def test_a_feature_is_weighed_with_its_useless_prerequisite():
    prices, gains = waiting((1, 5, 1, 1), x0=("x3",)), np.array([9.0, 8, 2, 0])
    assert forward_selection(prices, gains, None, twins_loss) == (3, 0, 2)
    assert by_gain(prices, gains, True, None) == (3, 0, 2, 1)
    # The pair is too dear for its twin's price, for the budget, and for one round.
    assert forward_selection(waiting((1, 5, 1, 9), x0=("x3",)), gains, None, twins_loss) == (2, 1)
    assert forward_selection(prices, gains, 1, twins_loss) == (2,)
    assert by_gain(prices, gains, False, None, limits=RoundLimits(1)) == (1, 2, 3)


def test_a_dear_prerequisite_is_weighed_with_all_that_it_opens():
    prices = waiting((10, 5, 0.1, 0.1, 0.1), **dict.fromkeys(["x2", "x3", "x4"], ("x0",)))
    gains = np.array([0, 1.0, 1, 1, 1])
    assert by_gain(prices, gains, True, None) == (0, 2, 3, 4, 1)
    assert forward_selection(prices, gains, None, lambda s: -gains[list(s)].sum())[0] == 0
