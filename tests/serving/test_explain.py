"""Explanations of policies whose every step can be worked by hand, and what holds for all."""

import json
from dataclasses import asdict, replace
from itertools import pairwise

import pytest

from cwcf_ray import UNAVAILABLE, CostlyFeatureRegressor, Policy, make_app
from cwcf_ray.agents.facts import Facts
from cwcf_ray.agents.policy_file import dump_policy
from cwcf_ray.data.schema import Column
from cwcf_ray.problem.prices import PriceList
from cwcf_ray.problem.states import RoundLimits
from tests.protocol.by_hand import COLUMNS, protocol
from tests.regression.houses import COSTS, houses
from tests.serving import clinic
from tests.serving.kinds import KINDS, policy_of, with_spec
from tests.serving.served import serving
from tests.serving.test_rounds import subset_policy


def saved(agent):
    return Policy(dump_policy(agent, Facts(method="test")))


def test_each_step_of_the_clinics_policy(policy):
    assert str(policy.explain(clinic.ILL.get)).splitlines() == [
        "Start: age = 30",
        "  Belief: P(healthy) 90.0%, P(ill) 10.0%",
        "Step 1: fever = true (cost 1)",
        "  It had the highest value, and beat answering. Its score was 5.1.",
        "  Runners-up: glucose (score -1.9, cost 10); iron (score -1.9, cost 8); "
        "scan (score -1.9, cost 50)",
        "  Belief: P(healthy) 90.0% -> 60.0%, P(ill) 10.0% -> 40.0%",
        "Step 2: glucose = 7.2 (cost 10)",
        "  It had the highest value, and beat answering. Its score was 4.4.",
        "  Runners-up: iron (score 3.4, cost 8); scan (score -1.6, cost 50)",
        "  Belief: P(healthy) 60.0%, P(ill) 40.0%",
        "Step 3: iron = 20 (cost 1)",
        "  It had the highest value, and beat answering. Its score was 3.4.",
        "  Runners-up: scan (score 2.4, cost 50)",
        "  Belief: P(healthy) 60.0%, P(ill) 40.0%",
        "Step 4: size = 3, shade = dark (cost 50)",
        "  It had the highest value, and beat answering. Its score was 2.4.",
        "  Belief: P(healthy) 60.0% -> 10.0%, P(ill) 40.0% -> 90.0%",
        "Stopped: Nothing was left to buy.",
    ]


@pytest.mark.parametrize(
    ("kind", "answers", "limits", "stop", "words"),
    [
        ("paper", clinic.WELL, {}, "not_worth_it", "Answering had a higher value"),
        ("paper", clinic.ILL, {"hard_budget": 20}, "hard_budget", "Any further purchase would"),
        ("paper", clinic.ILL, {"hard_budget": 9}, "hard_budget", "hard budget of 9"),
        ("paper", clinic.WELL, {"hard_budget": 20}, "not_worth_it", ""),
        ("paper", clinic.WELL, {"unavailable": ["fever"]}, "unavailable", "wanted fever, which"),
        ("paper", clinic.WELL, {"unavailable": ["scan"]}, "not_worth_it", ""),
        ("referral", clinic.FEVERISH, {}, "not_worth_it", "It is referred"),
        ("floor", clinic.FEVERISH, {}, "not_worth_it", "of 0.3, and this case has 0.4."),
    ],
)
def test_why_it_stopped(kind, answers, limits, stop, words):
    why = policy_of(kind).explain(answers.get, **limits)
    assert why.stop == stop and words in why.reason


def test_a_round_is_one_step_and_a_deadline_is_a_reason():
    why = subset_policy(RoundLimits(1, 0.5)).explain((clinic.ILL | {"iron": UNAVAILABLE}).get)
    (step,) = why.steps
    assert (sorted(step.bought), step.unavailable, step.cost) == (
        ["fever", "glucose"],
        ["iron"],
        11,
    )
    assert why.stop == "round_limit" and "1 round and a latency of 0.5" in why.reason


def test_what_the_policy_did_not_ask_for_and_a_case_that_is_not_finished(policy):
    case = policy.start(known={"age": 30})
    case.give("iron", None)
    case.give("scan", [3, "grey"], free=True)
    why = case.explain()
    assert [(step.values, step.cost, step.reason) for step in why.steps] == [
        ({"iron": None}, 8, "The policy didn't ask for it."),
        ({"size": 3, "shade": "(unseen)"}, 0, "It came at no charge."),
    ]
    assert (why.stop, why.reason) == (None, "The policy wants fever.")


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("budget", [None, 12])
def test_the_steps_add_up_to_the_decision(kind, budget):
    policy = policy_of(kind)
    for row in clinic.make_rows(5, seed=1).values:
        case = policy.start(hard_budget=budget)
        decision = case.run(clinic.as_answers(row).get)
        why = case.explain()
        assert why.decision == decision == case.decision() and why.stop and why.steps
        assert ["age", *(name for step in why.steps for name in step.bought)] == decision.bought
        assert sum(step.cost for step in why.steps) == pytest.approx(decision.cost)
        assert all(first.after == second.before for first, second in pairwise(why.steps))
        assert why.steps[-1].after.probabilities == decision.probabilities
        assert all(o.score <= step.score for step in why.steps for o in step.runners_up)
        assert bool(why.steps[0].runners_up) == (kind not in ("subset", "waterfall"))
        assert policy.resume(case.to_json()).explain() == why
        json.dumps(asdict(why), allow_nan=False)


def test_the_worth_of_going_on_is_the_price_at_which_the_policy_stops():
    policy, others = policy_of("fast"), ["glucose", "iron", "scan"]
    (step,) = policy.explain(clinic.ILL.get, unavailable=others).steps
    worth = float(step.reason.split()[-1].rstrip("."))
    # The dearest price is λ's unit, so it must stay the dearest.
    assert 1 < worth < 48
    for factor, buys in ((0.98, ["fever"]), (1.02, [])):
        features = list(clinic.PRICES.features)
        features[1] = features[1].model_copy(update={"cost": worth * factor})
        dearer = saved(with_spec(policy.agent, prices=PriceList(features))[0])
        assert dearer.start(known={"age": 30}, unavailable=others).next_features == buys


def test_a_protocol_gives_its_questions_and_is_served():
    policy, answers = saved(protocol(together=True)), {"fever": 39, "pain": "none", "scan": 1}
    why = policy.explain(answers.get)
    assert [step.reason for step in why.steps] == [
        "The protocol asks: Is fever above 38.1 °C?",
        "The protocol asks: Is fever above 38.1 °C? Yes. Is pain “dull” or “sharp”?",
    ]
    assert why.reason.endswith("Yes. Is pain “dull” or “sharp”? No.")
    blank = policy.explain((answers | {"fever": None}).get)
    assert blank.stop == "unavailable" and blank.reason.endswith("With no reply, it ends here.")
    blank = policy.explain((answers | {"pain": "dull", "scan": None}).get)
    assert blank.reason.endswith("0.006? With no value, yes.")
    with serving(make_app(policy)) as client:
        reply, bought = client.classify(answers)
    assert (reply["label"], reply["rounds"], bought) == ("well", 2, ["fever", "pain", "scan"])


def test_values_are_shown_as_they_were_given_and_stay_text():
    columns = (
        Column(name="a\x1b[2J", offset=1.7e9),
        COLUMNS[1],
        Column(name="on", date_format="iso"),
    )
    known = {"a\x1b[2J": 1_700_000_040, "pain": "dull", "on": "2024-02-29"}
    why = saved(protocol(columns=columns)).start(known=known).explain()
    assert why.given == known and "\x1b" not in str(why)
    assert "= 1700000000134" in str(replace(why, given={"serial": 1.7e12 + 134}))


@pytest.mark.filterwarnings("ignore:The policy ")
def test_a_number_is_explained_and_served_with_its_interval():
    X, y = houses(300)
    fast = {"updates": 48, "width": 32, "members": 1}
    trained = CostlyFeatureRegressor(COSTS, settings={"fast": fast}).fit(X, y).policy_
    policy, house = saved(replace(trained.agent, stop_lambda=1e-4)), X.iloc[0].to_dict()
    why = policy.explain(house.get)
    assert why.steps[-1].after.interval == why.decision.interval != why.start.interval
    with serving(make_app(policy)) as client:
        reply, bought = client.classify(house)
        told = client.ask("/explain", values={name: house[name] for name in bought})
    assert (reply["label"], tuple(reply["interval"])) == (why.decision.label, why.decision.interval)
    assert (told["text"], told["probabilities"]) == (str(why), {})
