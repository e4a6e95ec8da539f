"""An empty purchase tells nothing, and a feature isn't bought where it is unexplored."""

import functools
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from cwcf_ray import UNAVAILABLE, CostlyFeatureClassifier, CwcfError
from cwcf_ray.data.dataset import Rows
from cwcf_ray.problem.prices import PriceList
from cwcf_ray.problem.states import RoundLimits
from cwcf_ray.problem.support import Condition, Region
from cwcf_ray.results.metrics.flowchart import chart
from cwcf_ray.trees.stand_ins import WEIGHTS, choose_stand_ins
from tests.export import agents
from tests.export.support import saved
from tests.protocol.by_hand import protocol
from tests.serving.clinic import FEVERISH, ILL, PRICES, WELL, BatchFetch
from tests.serving.kinds import policy_of

EMPTY = {"glucose": "came back empty"}
NO_GLUCOSE = {**ILL, "glucose": None}


@functools.cache
def patients():
    """One in ten is sick, which only glucose shows."""
    random = np.random.default_rng(0)
    sick = np.arange(600) % 10 == 0
    glucose, age = random.normal(90 + 90 * sick, 10), random.normal(50, 9, len(sick))
    return pd.DataFrame({"glucose": glucose, "age": age}), sick


def changed(policy, **changes):
    return saved(replace(policy.agent, spec=replace(policy.agent.spec, **changes)))


def test_it_pays_its_groups_fee_and_takes_its_round(policy):
    decision = policy.classify(NO_GLUCOSE.get)
    assert (decision.bought, decision.flags) == (["age", "fever", "glucose", "iron"], EMPTY)
    assert (decision.cost, decision.rounds) == (1 + 10 + 1, 3)
    for limited in (changed(policy, limits=RoundLimits(2)), changed(policy, hard_budget=11)):
        assert limited.classify(NO_GLUCOSE.get).bought == ["age", "fever", "glucose"]


def test_a_fast_policy_keeps_the_belief_that_it_had():
    case = policy_of("fast").start(known={"age": 30, "fever": "yes"})
    before = case.decision().probabilities
    case.give("glucose", None)
    assert case.decision().probabilities == before and case.next_feature != "glucose"
    assert "glucose came back empty, which tells nothing." in case.explain().steps[0].reason
    with pytest.raises(CwcfError, match="'glucose' already came back empty"):
        case.give("glucose", 5)


def test_a_known_blank_tells_nothing_and_costs_nothing():
    policy = policy_of("fast")
    decision = policy.classify(ILL.get, known={"glucose": None})
    assert decision == replace(policy.classify(ILL.get, unavailable=["glucose"]), flags=EMPTY)
    (batch,) = policy.classify_batch(BatchFetch([ILL]), 1, known={"glucose": [None]})
    assert (batch.bought, batch.cost, batch.flags) == (decision.bought, decision.cost, EMPTY)


def test_a_blank_that_is_a_result_or_free_or_part_of_a_bundle_is_a_value(policy):
    answers = {**ILL, "age": None, "iron": None, "scan": {"size": 3, "shade": None}}
    decision = policy.classify(answers.get)
    assert (decision.label, decision.flags) == ("ill", {})


def test_a_files_blank_and_a_no_result_are_empty_purchases(cwcf, policy_file, tmp_path):
    rows, out = tmp_path / "rows.csv", tmp_path / "out.csv"
    rows.write_text("age,fever,glucose,iron,size,shade\n30,yes,NA,20,,\n")
    for options in ((), ("--next", "--no-result", "NA")):
        assert cwcf("predict", policy_file, rows, "--out", out, *options)[0] == 0
        row = pd.read_csv(out).iloc[0]
        assert (row["bought"], row["cost"]) == ("age; fever; glucose; iron", 12)
        assert (row["flags"], row["label"]) == ("glucose: came back empty", "healthy")


def test_an_estimator_takes_no_comfort_from_a_blank():
    table, sick = patients()
    model = CostlyFeatureClassifier(settings={"fast": {"updates": 200, "width": 16}})
    rows = pd.DataFrame({"glucose": [90, np.nan], "age": 50})
    typical, blank = model.fit(table, sick).predict_proba(rows)[:, 1]
    without = model.policy_.classify({"age": 50}.get, unavailable=["glucose"])
    assert blank > 10 * typical and blank == pytest.approx(without.probabilities[True], rel=1e-3)
    assert model.decide(rows).flags == [{}, EMPTY]


@pytest.mark.parametrize("answer", [None, UNAVAILABLE])
def test_trees_that_lack_a_value_believe_the_share_of_the_sick(answer):
    policy = agents.on_all_of(*patients())
    assert policy.classify({"glucose": 90, "age": 50}.get).probabilities[True] < 0.005
    decision = policy.classify({"glucose": answer, "age": 50}.get)
    # The stand-ins above the 94th percentile are sick, and the one at the 87th is not.
    assert decision.probabilities[True] == pytest.approx(0.06, abs=0.01)
    nothing = policy.classify(lambda _: answer)
    assert list(nothing.probabilities.values()) == pytest.approx([0.9, 0.1], abs=0.005)


def test_trees_that_lack_a_value_widen_a_numbers_interval():
    table, _ = patients()
    policy = agents.on_all_of(table[["age", "glucose"]], 2 * table["age"], task="regression")
    narrow, wide = (policy.classify({"age": age, "glucose": 90}.get) for age in (60, None))
    assert narrow.label == pytest.approx(120, abs=2) and np.ptp(narrow.interval) < 10
    # The label is normal, with a mean of 100 and a deviation of 18.
    assert wide.interval == pytest.approx((100 - 1.645 * 18, 100 + 1.645 * 18), abs=4)


def test_stand_ins_speak_for_each_columns_values_and_for_its_gaps():
    values = np.tile(np.arange(1000.0)[:, None], 3)
    values[:500, 2] = np.nan
    stand_ins = choose_stand_ins(values)
    assert WEIGHTS @ stand_ins[:, :2] == pytest.approx([500, 500], abs=1)
    assert (stand_ins[:, 0] != stand_ins[:, 1]).any()
    assert WEIGHTS @ np.isnan(stand_ins[:, 2]) == pytest.approx(0.5)


@pytest.mark.parametrize(("answer", "cost"), [(None, 3), (UNAVAILABLE, 1)])
def test_a_protocol_ends_at_a_question_that_gets_no_reply(answer, cost):
    decision = saved(protocol()).classify({"fever": 39, "pain": answer, "scan": 0}.get)
    assert (decision.label, decision.cost) == ("sick", cost)
    assert decision.probabilities["sick"] == pytest.approx(0.6)


def test_the_flowchart_gives_that_end_and_counts_its_cases():
    rows = Rows(np.float32([[39, np.nan, 0], [39, 1, 0], [39, 0, np.nan]]), np.array([1, 0, 1]))
    pain = chart(protocol(), rows).yes
    assert (pain.missing_is_yes, pain.unanswered.answer, pain.unanswered.rows) == (None, 1, 1)
    assert (pain.no.rows, pain.yes.rows) == (1, 1)
    assert (pain.yes.missing_is_yes, pain.yes.unanswered) == (True, None)


@pytest.fixture
def without_iron_for_the_young(policy):
    young = Condition(column=0, value=40, is_category=False, holds=False, share=0.3)
    regions = (Region(conditions=(young,), rows=100, recorded=0),)
    features = list(PRICES.features)
    features[3] = features[3].model_copy(update={"unexplored": regions})
    return changed(policy, prices=PriceList(features))


def test_an_explanation_names_what_the_records_hardly_ever_had(without_iron_for_the_young):
    policy, words = without_iron_for_the_young, "iron, which the training records hardly ever have"
    wanted, unwanted = policy.explain(FEVERISH.get), policy.explain(WELL.get)
    assert wanted.stop == "unexplored" and f"The policy wanted {words}" in wanted.reason
    assert unwanted.stop == "not_worth_it" and f"It could not buy {words}" in unwanted.reason
    older = policy.explain({**FEVERISH, "age": 41}.get)
    assert "iron" in older.decision.bought and "records" not in str(older)


def test_a_person_may_still_buy_it_within_the_limits(without_iron_for_the_young):
    policy = changed(without_iron_for_the_young, hard_budget=20, limits=RoundLimits(2))
    case = policy.start(known={"age": 30})
    case.give("iron", 20)
    assert case.decision().cost == 8
