import json
import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from cwcf_ray import UNAVAILABLE, CwcfError, FetchError
from tests.serving import clinic
from tests.serving.clinic import FEVERISH, ILL, WELL, Fetch

EVERYTHING = ["age", "fever", "glucose", "iron", "scan"]


@pytest.mark.parametrize(
    ("case", "label", "chance", "bought", "cost"),
    [
        (WELL, "healthy", 0.1, EVERYTHING[:2], 1),
        (FEVERISH, "healthy", 0.4, EVERYTHING[:4], 1 + 10 + 1),
        (ILL, "ill", 0.9, EVERYTHING, 1 + 10 + 1 + 50),
    ],
)
def test_fetches_only_what_it_buys(policy, case, label, chance, bought, cost):
    fetch = Fetch(case)
    decision = policy.classify(fetch)
    assert (decision.label, decision.bought, decision.cost) == (label, bought, cost)
    assert decision.probabilities == pytest.approx({"healthy": 1 - chance, "ill": chance}, 1e-5)
    assert fetch.calls == bought
    assert decision.flags == {}


def test_known_values_cost_nothing_and_pay_no_shared_fee(policy):
    fetch = Fetch(ILL)
    decision = policy.classify(fetch, known={"age": 50, "glucose": 9, "size": 3, "shade": "dark"})
    assert (decision.label, fetch.calls, decision.cost) == ("ill", ["fever", "iron"], 1 + 8)


def test_a_feature_that_cant_be_had_is_not_asked_for(policy):
    fetch = Fetch(ILL)
    assert policy.classify(fetch, unavailable=["glucose", "age"]).cost == 1 + 8
    assert fetch.calls == ["fever", "iron"]


@pytest.mark.parametrize("scan", [UNAVAILABLE, None, {"size": "", "shade": None}])
def test_a_feature_found_to_be_unavailable_is_not_charged(policy, scan):
    decision = policy.classify(Fetch({**ILL, "scan": scan}))
    assert (decision.bought, decision.cost) == (EVERYTHING[:4], 12)


@pytest.mark.parametrize("missing", [None, float("nan"), "", "NA", -999])
def test_a_lookup_that_finds_nothing_is_charged(policy, missing):
    decision = policy.classify(Fetch({**ILL, "glucose": missing}))
    assert (decision.bought, decision.cost, decision.flags) == (
        EVERYTHING[:4],
        12,
        {"glucose": "came back empty"},
    )


@pytest.mark.parametrize(("budget", "cost"), [(0, 0), (9, 9), (11, 11), (61, 12), (62, 62)])
def test_hard_budget(policy, budget, cost):
    assert policy.classify(Fetch(ILL), hard_budget=budget).cost == cost


def test_the_lower_of_two_hard_budgets_holds():
    policy = clinic.make_policy(hard_budget=11)
    costs = [policy.classify(Fetch(ILL), hard_budget=given).cost for given in (None, 100, 1)]
    assert costs == [11, 11, 1]


def test_odd_values_are_flagged(policy):
    decision = policy.classify(Fetch({**ILL, "glucose": 720, "scan": [3, "purple"]}))
    assert decision.flags == {"glucose": "far out of range", "shade": "unseen category"}


@pytest.mark.parametrize(
    ("feature", "answer"),
    [
        ("iron", TimeoutError("the lab is closed")),
        ("iron", "plenty"),
        ("iron", [1, 2]),
        ("iron", 1e300),
        ("scan", 3),
        ("scan", {"size": 3}),
        ("scan", {"size": "big", "shade": "dark"}),
    ],
)
def test_a_failed_fetch_loses_nothing(policy, feature, answer):
    with pytest.raises(FetchError, match=feature) as caught:
        policy.classify(Fetch({**ILL, feature: answer}))
    error = caught.value
    assert error.__cause__ is answer or error.answer is answer
    # As it would come back from a pool of processes.
    case = pickle.loads(pickle.dumps(error)).progress
    again = Fetch(ILL)
    assert case.run(again) == policy.classify(Fetch(ILL))
    assert again.calls == EVERYTHING[EVERYTHING.index(feature) :]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"known": {"glucos": 1}}, "no feature 'glucos'. Did you mean 'glucose'"),
        ({"known": {"size": 1}}, "lacks its column 'shade'"),
        ({"unavailable": "size"}, "part of 'scan'"),
        ({"hard_budget": -1}, "at least 0"),
        ({"hard_budget": float("nan")}, "at least 0"),
        ({"hard_budget": "5"}, "at least 0"),
    ],
)
def test_bad_arguments_are_refused_before_anything_is_bought(policy, options, message):
    fetch = Fetch(ILL)
    with pytest.raises(CwcfError, match=message):
        policy.classify(fetch, **options)
    assert not fetch.calls


def test_a_case_survives_json_at_every_step(policy):
    answers = {**ILL, "iron": None, "scan": [3, "purple"]}
    options = {"known": {"age": 500}, "hard_budget": 70}
    case, prices = policy.start(**options), []
    while (feature := case.next_feature) is not None:
        prices.append(case.price(feature))
        case.give(feature, answers[feature])
        case = policy.resume(case.to_json())
    assert prices == [1, 10, 1, 50]
    assert case.decision() == policy.classify(Fetch(answers), **options)
    assert set(case.decision().flags) == {"age", "shade"}


def test_a_restored_case_keeps_its_limits(policy):
    case = policy.resume(policy.start(unavailable=["glucose"], hard_budget=8).to_json())
    assert case.run(Fetch(ILL)).bought == ["age", "fever"]


def test_a_refused_answer_leaves_the_case_as_it_was(policy):
    case = policy.start(known={"fever": True}, unavailable=["iron"], hard_budget=20)
    before = case.to_json()
    for feature, value, message in [
        ("fever", False, "already has a value"),
        ("scan", [1, "dark"], "exceed the hard budget of 20"),
        ("iron", 20, "can't be had"),
        ("glucose", "high", "glucose"),
    ]:
        with pytest.raises(CwcfError, match=message):
            case.give(feature, value)
    assert case.to_json() == before


def test_answers_may_come_out_of_turn(policy):
    case = policy.start()
    case.give("iron", 20)
    case.give("scan", [3, "dark"], free=True)
    assert case.decision().probabilities["ill"] == pytest.approx(0.6)
    decision = case.run(Fetch(ILL))
    assert (decision.bought, decision.cost) == (["iron", "age", "fever", "glucose"], 8 + 1 + 3)


def test_foreign_saved_cases_are_refused(policy):
    saved = json.loads(policy.start(known={"fever": "yes"}).to_json())
    step = saved["steps"][0]
    for text, message in [
        ("{", "not a saved case"),
        ("[]", "not a saved case"),
        (json.dumps({**saved, "version": 4}), "format 4.*Upgrade"),
        (json.dumps({**saved, "steps": [{**step, "values": [7]}]}), "damaged"),
        (json.dumps({**saved, "steps": [{**step, "values": []}]}), "damaged"),
        (clinic.make_policy(seed=1).start().to_json(), "another policy"),
    ]:
        with pytest.raises(CwcfError, match=message):
            policy.resume(text)


def test_threads_share_a_policy(policy):
    cases = [clinic.as_answers(row) for row in clinic.make_rows(300, seed=5).values]
    with ThreadPoolExecutor(8) as pool:
        together = list(pool.map(lambda case: policy.classify(case.get), cases))
    assert together == [policy.classify(case.get) for case in cases]


def test_threads_that_share_a_case_buy_nothing_twice(policy):
    case, fetch = policy.start(), Fetch(ILL)

    def slow(feature):
        # Sorting lets other threads run.
        np.sort(np.random.default_rng(0).random(100_000))
        return fetch(feature)

    with ThreadPoolExecutor(4) as pool:
        decisions = list(pool.map(case.run, [slow] * 4))
    assert fetch.calls == EVERYTHING
    assert {decision.cost for decision in decisions} == {62}


def test_prices_refuse_a_change_that_would_do_nothing(policy):
    before = json.loads(json.dumps(policy.prices))
    for change in (
        lambda: setattr(policy, "prices", {"scan": 1}),
        lambda: setattr(policy, "classes", ("a", "b")),
        lambda: policy.prices.__setitem__("scan", 1),
        lambda: policy.prices.update(scan=1),
        lambda: policy.columns.pop("scan"),
    ):
        with pytest.raises(CwcfError, match="can't be changed"):
            change()
    for copy in (policy.prices.copy(), pickle.loads(pickle.dumps(policy.prices))):
        copy["scan"] = 1
    assert policy.prices == before
