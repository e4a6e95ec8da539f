"""How each kind of agent weighs a case's own prices and weight, worked out by hand."""

from dataclasses import replace

import numpy as np
import pytest

from cwcf_ray import Policy
from cwcf_ray.agents.facts import Facts
from cwcf_ray.agents.kinds.fast import CONTINUATION_SCALE, PURCHASE_OFFSET, FastAgent
from cwcf_ray.agents.policy_file import dump_policy
from cwcf_ray.agents.predictors.encoding import ColumnCode, Encoding
from cwcf_ray.agents.predictors.inputs import planner_inputs
from cwcf_ray.agents.predictors.predictor import NetworkPredictor
from cwcf_ray.agents.rollout import play
from cwcf_ray.agents.stakes import NEVER, Rates
from cwcf_ray.data.schema import Column, Schema
from cwcf_ray.decision.floor import RecallFloor
from cwcf_ray.problem.prices import Feature, PriceList
from cwcf_ray.problem.problem import ProblemSpec
from cwcf_ray.problem.terms import Terms
from cwcf_ray.storage.folder import RunFolder
from tests.baselines.support import run
from tests.baselines.test_waterfall import ROWS, by_hand
from tests.results.support import make_problem, priced
from tests.rules import class_rule

SCHEMA = Schema(columns=(Column(name="a"), Column(name="b")), classes=(0, 1), label="y")


def planned(stop=0.1, lam=0.1, rule=None, requires=(), weight_unit=None, **own):
    """Both features cost 1, and b tells 0.9 of what a does. The belief stays even.

    Going on is always worth 0.2 at a λ of 0.01 and 0.1 at a λ of 1, so 0.15 at 0.1.
    """
    a, b = Feature(name="a", columns=(0,), requires=requires), Feature(name="b", columns=(1,))
    spec = ProblemSpec(SCHEMA, PriceList([a, b]), rule or class_rule(SCHEMA))
    encoding = Encoding([ColumnCode()] * 2, spec.prices)
    blind = NetworkPredictor(
        encoding, (tuple(map(np.float32, (np.zeros((4, 2)), [0, 0]))),), np.zeros(0)
    )
    scale = CONTINUATION_SCALE * (spec.task.risks(np.full(2, 0.5)).min() + FastAgent.risk_floor)
    values = np.array([0.5, 0.45 if not requires else 0.01])
    outputs = [*(PURCHASE_OFFSET + np.log(values / (1 - values))), 0.2 / scale, 0.1 / scale]
    weights = np.zeros((planner_inputs(encoding, spec.task).width, 4), np.float32)
    planner, trained = ((weights, np.float32(outputs)),), np.array([0.01, 1])
    agent = FastAgent(spec, encoding, blind, planner, trained, 1.0, stop, **own)
    return Policy(dump_policy(agent, Facts(method="fast", lam=lam, weight_unit=weight_unit)))


def bought(policy, weight=None, **prices):
    return "".join(policy.classify({"a": 0, "b": 0}, weight=weight, prices=prices).bought)


def test_a_weight_divides_lambda():
    # At 0.125 going on is worth 0.145, and at 0.2 only 0.135.
    assert [bought(planned(), weight) for weight in (0.8, 0.5)] == ["ab", ""]
    assert [bought(planned(0.2, 0.2), weight) for weight in (1, 1.6)] == ["", "ab"]
    assert [bought(planned(weight_unit=50), weight) for weight in (40, 25)] == ["ab", ""]


def test_beyond_the_trained_lambdas_the_nearest_gain_meets_the_cases_own_lambda():
    assert [bought(planned(), 1e6, a=price) for price in (1.9e6, 2.1e6)] == ["ba", "b"]
    assert [bought(planned(), 1e-3, a=price) for price in (0.9e-3, 1.1e-3)] == ["a", ""]


def test_a_dearer_feature_comes_later_or_not_at_all():
    # First, a leaves 0.15 less a tenth of its price, and b leaves 0.135 - 0.1.
    assert [bought(planned(), a=price) for price in (1.1, 1.2, 1.6)] == ["ab", "ba", "b"]
    assert [bought(planned(), b=price) for price in (0.9, 0.8, 0)] == ["ab", "ba", "ba"]
    assert bought(planned(), 0, b=0) == "b"


def test_a_prerequisite_is_not_bought_for_a_feature_that_is_too_dear():
    # Going on has paid for a at the list's price, and leaves 0.05 once b is paid for.
    policy = planned(requires=("b",))
    assert [bought(policy, a=price) for price in (1.4, 1.6)] == ["ba", ""]


def test_a_dearer_purchase_to_come_takes_its_part_off_the_gain():
    rates = Rates.of(0.1, 0.1, np.array([0.01]), np.ones(3))
    usual, own = np.ones((3, 2)), np.array([[1, 1], [1, 1.5], [1, 100]])
    gains = rates.of_each(
        np.full((3, 1), 0.2), np.zeros(3, int), np.array([[0.25, 1]] * 3), usual, own
    )
    assert gains[:, 0] == pytest.approx([0.2, 0.2 - 0.05, 0.2 / 4])


def test_only_the_most_valuable_feature_goes_before_a_cheap_first_one():
    # The second feature fell from 10 to 2. It tells all of the gain, or only half.
    rates, first = Rates.of(0.01, 0.01, np.array([0.01]), np.ones(2)), np.zeros(2, int)
    usual, own = np.array([[1, 10, 10]] * 2), np.array([[1, 2, 10]] * 2)
    values = np.array([[1, 8, 4], [1, 4, 8]]) / 8
    gains = rates.of_each(np.full((2, 1), 0.2), first, values, usual, own)
    assert rates.choose(gains, first, values, values / own, usual, own)[0].tolist() == [1, 0]


def test_a_stop_that_calibration_raised_is_no_measure_of_prices():
    policy = planned(stop=0.1, lam=0.01)
    assert [bought(policy, a=price) for price in (2, 14, 16)] == ["ab", "ba", "b"]
    assert [bought(policy, weight) for weight in (0.08, 0.05)] == ["ab", ""]


def test_a_policy_that_never_buys_does_so_at_high_enough_stakes():
    policy = planned(stop=NEVER, lam=1)
    assert [bought(policy, weight) for weight in (1, 5, 8)] == ["", "", "ab"]
    assert [bought(policy, b=price) for price in (2, 0.05)] == ["", "b"]


def test_a_mean_budgets_least_purchases_are_not_forced_on_dearer_terms():
    policy = planned(stop=1, lam=None, least_known=1)
    assert [bought(policy, weight) for weight in (2, 1, 0.5)] == ["a", "a", ""]
    assert bought(policy, a=5) == ""


def test_a_referral_costs_the_same_at_any_weight():
    policy = planned(0.2, 0.2, class_rule(SCHEMA, refer=0.2))
    made = policy.classify_batch({"a": [0] * 4, "b": [0] * 4}, weight=[0.3, 0.5, 100, None])
    # The best guess risks half the weight, and no weight makes 0.2 worth paying to avoid 0.2.
    assert made.referred.tolist() == [False, True, True, True]
    assert made.costs.tolist() == [0] * 4


def test_under_a_floor_a_low_weight_buys_as_the_usual_one_does():
    floor = RecallFloor(label=1, recall=0.9, confidence=0.9, rows=100, misses=5)
    assert bought(planned(rule=class_rule(SCHEMA, floor=floor)), 0.01) == "ab"


def test_an_explanation_gives_the_worth_on_the_cases_terms():
    text = str(planned().explain({"a": 0, "b": 0}, prices={"a": 1.6}))
    assert "b = 0 (cost 1)" in text and "worth up to 1.35" in text
    assert "worth up to 1.5, and the best purchase, a, costs 1.6." in text


def waterfall_costs(weight=np.nan, prices=(np.nan,) * 3, lam=0.01):
    terms = Terms(np.tile(prices, (3, 1)), np.full(3, weight), np.full(3, np.nan), lam=lam)
    return play(by_hand()[1], ROWS, terms=terms).costs.tolist()


def test_a_waterfall_goes_further_at_high_stakes_and_stops_where_nothing_pays():
    # After the first stage the rows risk 0.05, 0.4 and 0.3, and the threshold is 0.2.
    assert [waterfall_costs(weight) for weight in (5, 1)] == [[7, 7, 7], [1, 7, 7]]
    assert waterfall_costs(prices=[1, 0.4, 0.8]) == pytest.approx([2.2] * 3)
    # With λ = 0.01 for a price of 4, the stages cost 0.0025 and 0.015. At first, 0.1 is at stake.
    assert [waterfall_costs(weight) for weight in (0.06, 0.04, 0.03, 0.02)] == [
        [1, 7, 7],
        [1, 7, 1],
        [1, 1, 1],
        [0, 0, 0],
    ]


def test_a_waterfall_passes_over_what_costs_more_than_is_at_stake():
    # A price of 140 takes a risk of 0.35, so the last row goes on without x1.
    assert waterfall_costs(prices=[1, 140, 4]) == [1, 145, 5]
    assert [waterfall_costs(prices=[price, 2, 4])[0] for price in (39, 41)] == [39, 6]


def test_a_fixed_subset_leaves_out_first_what_is_worth_least(tmp_path):
    random = np.random.default_rng(0)
    values = random.normal(size=(3000, 2)).astype(np.float32)
    problem = make_problem(values, values @ [1, 0.3] > 0, features=priced(1, 1))
    result = run(RunFolder(tmp_path), problem, "subset")
    both = Policy.load(tmp_path / result.points[-1].policy)
    # x0 removes about 0.4 of the error and x1 0.09, so both pay at any λ up to that.
    assert both.facts.lam is None and 0.001 < both.facts.implied_lam < 0.03
    lam, row = both.facts.implied_lam, {"x0": 1, "x1": 1}
    for worth, expected in [(0.04, ["x0", "x1"]), (0.2, ["x0"]), (0.6, [])]:
        assert both.classify(row, weight=lam / worth).bought == expected
        assert both.classify(row, prices=dict.fromkeys(row, worth / lam)).bought == expected
    assert "leaves out x1, as too dear" in str(both.explain(row, weight=lam / 0.2))
    assert both.classify(row, weight=lam / 0.2).label == 1

    x0, x1 = problem.spec.prices.features
    prices = PriceList([x0.model_copy(update={"requires": ("x1",)}), x1])
    chained = replace(both.agent, spec=replace(both.agent.spec, prices=prices))
    policy = Policy(dump_policy(chained, both.facts))
    assert policy.classify(row, weight=lam / 0.15).bought == ["x1", "x0"]
    assert policy.classify(row, prices={"x0": 1 / lam, "x1": 0.2 / lam}).bought == []
