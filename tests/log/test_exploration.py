"""Exploration orders everything that the limits allow, and changes no answer."""

from contextlib import ExitStack

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from cwcf_ray import UNAVAILABLE, DecisionLog, make_app
from cwcf_ray.problem.states import RoundLimits
from cwcf_ray.serving.log.exploration import is_drawn
from tests.log.support import records
from tests.serving import clinic
from tests.serving.kinds import KINDS, policy_of
from tests.serving.served import serving
from tests.serving.test_rounds import subset_policy

CASES = [clinic.as_answers(row) for row in clinic.make_rows(30, seed=3).values]
features = st.sets(st.sampled_from(clinic.PRICES.names), max_size=2).map(sorted)


def test_ids_are_drawn_at_the_share_and_a_larger_share_keeps_them():
    few, more = (np.array([is_drawn(str(n), s) for n in range(20_000)]) for s in (0.03, 0.1))
    assert few.mean() == pytest.approx(0.03, abs=0.004) and more[few].all()
    assert not is_drawn(None, 1) and is_drawn("a", 1) and not is_drawn("a", 0)
    # Logs and running cases rely on the draw, so it must be the same in every release.
    assert [n for n in range(8) if is_drawn(str(n), 0.5)] == [2, 4, 6]


def test_an_explored_case_buys_everything_at_once_and_shows_that_cost_apart(policy, tmp_path):
    # With a fever, a large scan would change this policy's mind, but it doesn't ask for one.
    answers = clinic.FEVERISH | {"scan": {"size": 3, "shade": "dark"}}
    with DecisionLog(policy, tmp_path, explore=1) as log:
        case = log.start(id="a", known={"age": 30})
        assert case.next_features == ["fever", "glucose", "iron", "scan"]
        case.give("scan", answers["scan"])
        case = log.resume(case.to_json(), id="a")
        decision = case.run(answers)
        assert log.classify(answers).cost == 12
    assert (decision.label, decision.cost, decision.rounds) == ("healthy", 62, 1)
    assert [step.bought for step in case.explain().steps] == [["fever"], ["glucose"], ["iron"]]
    fields = "explored", "explore_chance", "explore_cost", "extra"
    told = [[record[field] for field in fields] for record in records(tmp_path)]
    assert told == [[True, 1, 50, ["scan"]], [False, 0, 0, []]]


def test_under_a_budget_the_policy_buys_first_and_each_feature_gets_its_turn(policy, tmp_path):
    with DecisionLog(policy, tmp_path, explore=1) as log:
        decisions = log.classify_batch([clinic.WELL] * 30, range(30), hard_budget=55)
    assert {tuple(decision.bought[:2]) for decision in decisions} == {("age", "fever")}
    extras = {tuple(sorted(record["extra"])) for record in records(tmp_path)}
    assert extras == {("glucose", "iron"), ("scan",)}


def test_a_value_that_comes_after_the_budget_is_spent_orders_nothing_more(policy, tmp_path):
    with DecisionLog(policy, tmp_path, explore=1) as log:
        cases = [log.start(id=at, unavailable=["fever"], hard_budget=55) for at in range(9)]
        case = next(case for case in cases if "scan" in case.run(clinic.WELL).bought)
        case.give("fever", "yes", free=True)
        assert case.next_features == [] and case.decision().cost == 50


def test_one_round_is_enough_and_what_is_too_slow_is_left(tmp_path):
    for limits, slow in ((RoundLimits(1), []), (RoundLimits(1, 0.5), ["scan"])):
        with DecisionLog(subset_policy(limits), tmp_path, explore=1) as log:
            decision = log.classify(clinic.WELL, id=1)
        assert [name for name in clinic.WELL if name not in decision.bought] == slow


@pytest.fixture(scope="module")
def explorers(tmp_path_factory):
    with ExitStack() as stack:
        made = {}

        def both(policy):
            if policy not in made:
                folder = tmp_path_factory.mktemp("log")
                log = stack.enter_context(DecisionLog(policy, folder, explore=1))
                app = make_app(policy, log=folder, explore=1)
                made[policy] = log, stack.enter_context(serving(app))
            return made[policy]

        yield both


@pytest.mark.parametrize("kind", KINDS)
@settings(max_examples=30, deadline=None, derandomize=True)
@given(
    st.sampled_from(CASES),
    features,
    features,
    features,
    st.sampled_from([None, None, 1, 9, 11, 13, 55, 62]),
    st.integers(0, 99),
)
def test_it_keeps_the_limits_and_the_answer_in_the_library_and_the_service(
    explorers, kind, answers, known, unavailable, failing, budget, case_id
):
    policy = policy_of(kind)
    log, client = explorers(policy)
    limits = {"known": {n: answers[n] for n in known}, "unavailable": unavailable}
    limits["hard_budget"] = budget
    fetch = answers | dict.fromkeys(failing, UNAVAILABLE)
    usual, case = policy.classify(fetch, **limits), log.start(id=case_id, **limits)
    values, failed = {}, []
    while True:
        sent = dict(sorted(values.items()))
        reply = client.ask(id=case_id, values=sent, failed=failed, **limits)
        assert reply["next"] == case.next_features
        if (name := case.next_feature) is None:
            break
        case.give(name, fetch[name])
        failed.append(name) if name in failing else values.update({name: answers[name]})
    decision = case.decision()
    assert (decision.label, decision.referred) == (usual.label, usual.referred)
    assert decision.probabilities == usual.probabilities == reply["probabilities"]
    assert set(usual.bought) <= set(decision.bought) == set(reply["bought"])
    assert reply["cost"] == decision.cost and reply["rounds"] == decision.rounds
    assert reply["explore_cost"] == pytest.approx(decision.cost - usual.cost)
    rounds, latency = policy.agent.spec.limits or (None, None)
    assert policy.agent.spec.prices.total(
        [list(policy.prices).index(name) for name in decision.bought]
    ) <= (budget or np.inf)
    assert decision.rounds <= (rounds or 99) and (decision.latency or 0) <= (latency or 99)
    if budget is None:
        assert {*known, *unavailable, *values, *failed} == set(answers)
