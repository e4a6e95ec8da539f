"""What must hold for every kind of agent, checked on really trained ones."""

import numpy as np
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from cwcf_ray.agents.rollout import play
from cwcf_ray.baselines.fixed_order import waterfall
from cwcf_ray.baselines.job import Job
from cwcf_ray.serving.cases.limits import Limits
from cwcf_ray.serving.cases.table import play_table
from cwcf_ray.settings.baselines import BaselineSettings
from cwcf_ray.training.loop import train
from tests.serving import clinic
from tests.support import make_training

ROWS = clinic.make_rows(200, seed=9).values
QUICK = {"paper": {"updates": 400, "width": 32}, "fast": {"updates": 300, "width": 32}}
quick = settings(max_examples=60, derandomize=True, deadline=None)
rows = st.integers(0, len(ROWS) - 1)
features = st.sets(st.sampled_from(clinic.PRICES.names), max_size=2)
budgets = st.none() | st.floats(0, 70)


@pytest.fixture(scope="module", params=["paper", "fast", "waterfall"])
def trained(request):
    problem = clinic.make_problem()
    if request.param == "waterfall":
        job = Job(problem, BaselineSettings(), make_training([0.03]))
        agent = next(waterfall.operating_points(job)).agent
        # Until it is saved LightGBM scores it, which rounds otherwise.
        agent = clinic.as_policy(agent, problem).agent
    else:
        training = {"recipe": request.param, "lambdas": [0.03], request.param: QUICK[request.param]}
        agent = train(problem, make_training(**training)).points[0].agent
    costs = play(agent, ROWS).costs
    assert len(set(costs)) > 1, "A policy that doesn't adapt would pass these tests too easily."
    return clinic.as_policy(agent, problem), agent


def test_a_loaded_policy_plays_as_the_trained_one(trained):
    before, after = play(trained[1], ROWS), play(trained[0].agent, ROWS)
    for name, expected in vars(before).items():
        np.testing.assert_array_equal(getattr(after, name), expected)


@quick
@given(rows, st.lists(st.floats(width=32, allow_infinity=False), min_size=6, max_size=6), budgets)
def test_changing_an_unbought_value_never_changes_a_decision(trained, row, others, budget):
    policy = trained[0]
    limits = Limits.of(policy, hard_budget=budget)
    values = ROWS[[row]]
    before = play_table(limits, values)
    known = np.isin(clinic.PRICES.names, before.bought[0])
    changed = np.where(known[clinic.PRICES.feature_of_column], values, np.float32(others))
    # Whether the scan can be had is known from the start, so that must stay as it was.
    scan = changed[:, 4:]
    changed[:, 4:] = np.where(np.isnan(values[:, 4:]), np.nan, np.nan_to_num(scan))
    assert play_table(limits, changed)[0] == before[0]


@quick
@given(st.lists(rows, min_size=1, max_size=5), features, budgets)
@example([0, 1, 2], {"age", "scan"}, None)
def test_one_case_a_batch_and_a_table_agree(trained, chosen, withheld, budget):
    policy, values = trained[0], ROWS[chosen]
    cases = [clinic.as_answers(row) for row in values]
    absent = {name: np.ones(len(cases), bool) for name in withheld}
    absent.setdefault("scan", np.isnan(values[:, 4]))
    table = play_table(Limits.of(policy, withheld, budget), values)
    batch = policy.classify_batch(
        clinic.BatchFetch(cases), len(cases), unavailable=absent, hard_budget=budget
    )
    for row, case in enumerate(cases):
        unavailable = [name for name, mask in absent.items() if mask[row]]
        one = policy.classify(case.get, unavailable=unavailable, hard_budget=budget)
        for other in (table[row], batch[row]):
            assert (other.label, other.bought, other.cost) == (one.label, one.bought, one.cost)
            assert other.probabilities == pytest.approx(one.probabilities, abs=1e-4)


@quick
@given(rows, features, features, budgets)
def test_the_bill_is_the_price_list_applied_by_hand(trained, row, known, unavailable, budget):
    answers = clinic.as_answers(ROWS[row])
    fetch = clinic.Fetch(answers)
    decision = trained[0].classify(
        fetch,
        known={name: answers[name] for name in known},
        unavailable=unavailable,
        hard_budget=budget,
    )
    assert len(set(fetch.calls)) == len(fetch.calls)
    assert not set(fetch.calls) & (known | unavailable)
    prices = {"age": 0, "fever": 1, "glucose": 3, "iron": 1, "scan": 50}
    blood_drawn = bool({"glucose", "iron"} & set(decision.bought))
    assert decision.cost == sum(prices[name] for name in decision.bought) + 7 * blood_drawn
    assert budget is None or decision.cost <= budget
