"""No limit is ever passed, and every way of asking gives the same rounds."""

import csv
import functools
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from cwcf_ray import UNAVAILABLE, CwcfError, FetchError
from cwcf_ray.agents.kinds.subset import SubsetAgent
from cwcf_ray.agents.kinds.waterfall import WaterfallAgent
from cwcf_ray.problem.episodes import STOP
from cwcf_ray.problem.prices import PriceList
from cwcf_ray.problem.states import RoundLimits
from cwcf_ray.protocol.purchases import Purchases
from cwcf_ray.serving.cases.limits import Limits
from cwcf_ray.serving.cases.table import play_table
from cwcf_ray.serving.files.orders import next_orders
from cwcf_ray.training.loop import train
from tests.serving import clinic
from tests.support import make_training

LATENCY = {"age": 0, "fever": 0.1, "glucose": 0.2, "iron": 0.4, "scan": 1.0}
TIMED = [f.model_copy(update={"latency": LATENCY[f.name]}) for f in clinic.PRICES.features]
PROBLEM = clinic.make_problem(rows=100)
VALUES = PROBLEM.data.test.values[:12]


def posed(limits, budget=None):
    return replace(PROBLEM.spec, prices=PriceList(TIMED), limits=limits, hard_budget=budget)


@functools.cache
def trained():
    problem = replace(PROBLEM, spec=posed(RoundLimits(2)))
    training = make_training([0.01], fast={"updates": 4, "width": 16, "members": 1})
    return train(problem, training).points[0].agent


def any_policy(kind, spec, random):
    """It chooses at random, and is eager to buy."""
    agent, order, even = trained(), random.permutation([1, 2, 3, 4]), np.full(2, 0.5)
    predictor, encoding = agent.single.predictor, agent.encoding
    if kind == "subset":
        agent = SubsetAgent(spec, encoding, predictor, order, even)
    elif kind == "waterfall":
        agent = WaterfallAgent(
            spec, encoding, (predictor,) * 3, order, np.array([1, 3, 4]), 0, even
        )
    else:
        layers = tuple(
            tuple(np.float32(random.normal(0, 1, part.shape)) for part in layer)
            for layer in agent.planner.layers
        )
        planner = agent.planner._replace(layers=layers)
        single = replace(agent.single, spec=spec, stop_lambda=0.01)
        agent = replace(agent, spec=spec, single=single, planner=planner)
    return clinic.as_policy(agent, replace(PROBLEM, spec=spec))


def subset_policy(limits):
    return any_policy("subset", posed(limits), np.random.default_rng(0))


def by_file(policy, values):
    """Fill in each round that `--next` orders."""
    filled, rounds = np.zeros(values.shape, bool), [[] for _ in values]
    features = policy.agent.spec.prices.features
    while True:
        orders = next_orders(Limits.of(policy), np.where(filled, values, np.nan), filled)
        if (orders.features == STOP).all():
            return rounds, orders.decisions
        for row in np.flatnonzero(orders.features != STOP):
            wanted = [features[at] for at in orders.rounds[row] if at != STOP]
            rounds[row].append([feature.name for feature in wanted])
            filled[row, [column for feature in wanted for column in feature.columns]] = True


@settings(max_examples=60, deadline=None, derandomize=True)
@given(
    st.sampled_from(["rounds", "rounds", "subset", "waterfall"]),
    st.sampled_from([None, 1, 2, 3]),
    st.sampled_from([0.1, 0.3, 0.5, 1.0, 1.3, 9]),
    st.sampled_from([None, 1, 11, 13, 52, 62]),
    st.integers(0, 1000),
)
def test_no_row_passes_a_limit_by_any_route(kind, max_rounds, max_latency, budget, seed):
    spec = posed(RoundLimits(max_rounds, max_latency), budget)
    policy = any_policy(kind, spec, np.random.default_rng(seed))
    cases = [clinic.as_answers(row) for row in VALUES]
    ordered, from_file = by_file(policy, VALUES)

    def many(orders):
        return {name: [cases[row][name] for row in rows] for name, rows in orders.items()}

    batch = policy.classify_batch(many, len(cases), by_round=True)
    assert batch.bought == policy.classify_batch(clinic.BatchFetch(cases), len(cases)).bought
    table = play_table(Limits.of(policy), VALUES)
    assert table.rounds.max() <= (max_rounds or 4) and table.latencies.max() <= max_latency
    for row, answers in enumerate(cases):
        case, rounds = policy.start(), []
        while wanted := case.next_features:
            rounds.append(wanted)
            for name in wanted:
                case = policy.resume(case.to_json())
                case.give(name, answers[name])
        decision, paid = case.decision(), rounds[1:]
        waited = sum(max(map(LATENCY.get, names)) for names in paid)
        assert len(paid) == decision.rounds == batch[row].rounds <= (max_rounds or 4)
        assert decision.latency == pytest.approx(waited) == batch[row].latency
        assert waited <= max_latency + 1e-9 and decision.cost <= (budget or np.inf)
        assert decision.bought == policy.classify(answers.get).bought == batch[row].bought
        assert rounds == ordered[row] and decision.label == from_file[row].label
        if answers["scan"]["size"] is not None:
            assert (decision.bought, decision.rounds) == (table[row].bought, table[row].rounds)


def test_a_round_takes_as_long_as_its_slowest_and_is_fetched_in_one_call():
    calls = []

    def fetch(names):
        calls.append(sorted(names))
        return {name: clinic.ILL[name] for name in names}

    decision = subset_policy(RoundLimits(max_latency=0.5)).classify(fetch, by_round=True)
    assert calls == [["age"], ["fever", "glucose", "iron"]]
    assert (decision.rounds, decision.latency) == (1, 0.4)


@pytest.mark.parametrize("in_batch", [False, True])
def test_a_round_that_partly_fails_keeps_the_rest_and_counts_once(in_batch):
    policy, calls = subset_policy(RoundLimits(1)), []

    def fetch(names):
        calls.append(sorted(names))
        answers = clinic.ILL | {"scan": UNAVAILABLE, "glucose": 5 if len(calls) > 2 else "high"}
        return {name: [answers[name]] if in_batch else answers[name] for name in names}

    with pytest.raises(FetchError, match="high") as failure:
        policy.classify_batch(fetch, 1, by_round=True) if in_batch else policy.classify(
            fetch, by_round=True
        )
    assert failure.value.feature == "glucose"
    ended = failure.value.progress.run(fetch, by_round=True)
    decision = ended[0] if in_batch else ended
    assert calls[2:] == [["glucose"]]
    assert sorted(decision.bought) == ["age", "fever", "glucose", "iron"]
    # The scan never came, but it was waited for.
    assert (decision.rounds, decision.latency) == (1, 1.0)


def test_a_purchase_of_ones_own_is_held_to_the_limits():
    case = subset_policy(RoundLimits(1, 0.3)).start(known={"age": 30})
    case.give("fever", "yes")
    with pytest.raises(CwcfError, match="'iron' would exceed the limit of 1 round and a latency"):
        case.give("iron", 20)
    case.give("iron", 20, free=True)
    assert case.next_features == ["glucose"]


@pytest.mark.parametrize("limits", [None, RoundLimits(1)])
@pytest.mark.parametrize(("iron", "cost"), [(20, 3), (UNAVAILABLE, 1)])
def test_a_failure_that_loses_a_discount_never_passes_the_hard_budget(limits, iron, cost):
    # Glucose costs 10, but only 3 after iron. Fever, iron and glucose then cost 6 in all.
    cheap = [f.model_copy(update={"cost": 2}) if f.name == "iron" else f for f in TIMED]
    spec = replace(posed(limits, 10), prices=PriceList(cheap))
    agent = replace(subset_policy(limits).agent, spec=spec, order=np.array([1, 3, 2]))
    policy = clinic.as_policy(agent, replace(PROBLEM, spec=spec))
    answers = clinic.ILL | {"iron": iron}
    has_time_for_glucose = limits is None and iron is not UNAVAILABLE
    for decision in (
        policy.classify(answers.get),
        policy.classify(lambda names: answers, by_round=True),
        policy.classify_batch(clinic.BatchFetch([answers]), 1)[0],
    ):
        assert ("glucose" in decision.bought) == has_time_for_glucose
        assert decision.cost == cost + 3 * has_time_for_glucose
    assert not Purchases(spec).with_round([1, 2, 3], 1).keeps_limits()
    assert Purchases(spec).with_round([1, 3], 1).with_round([2], 1).keeps_limits() == (not limits)


@pytest.mark.parametrize("later", [UNAVAILABLE, "yes"])
def test_a_resumed_case_has_still_waited_for_what_failed(later):
    policy = subset_policy(RoundLimits(1, 0.1))
    case = policy.start(known={"age": 30})
    case.skip("fever")
    case.give("fever", later, free=True)
    decision = policy.resume(case.to_json()).decision()
    assert (decision.rounds, decision.latency) == (1, 0.1)


def test_rows_that_know_nothing_but_have_waited_differently_each_keep_the_limit():
    spec, agent = posed(RoundLimits(max_latency=1.2)), trained()
    stages = (agent.single.predictor,) * 3, np.array([1, 3, 4]), np.array([1, 2, 3])
    agent = WaterfallAgent(spec, agent.encoding, *stages, 0, np.full(2, 0.5))
    policy, asked = clinic.as_policy(agent, replace(PROBLEM, spec=spec)), {}

    def fail(name, rows):
        asked[name] = rows.tolist()
        return [UNAVAILABLE] * len(rows)

    policy.classify_batch(fail, 2, unavailable={"iron": [True, False], "fever": [False, True]})
    assert asked == {"age": [0, 1], "fever": [0], "iron": [1], "scan": [0]}


def test_a_row_whose_budget_went_on_other_cells_is_decided_by_what_it_has():
    spec = posed(RoundLimits(max_latency=9), 55)
    agent = replace(subset_policy(spec.limits).agent, spec=spec, order=np.array([1, 2]))
    policy = clinic.as_policy(agent, replace(PROBLEM, spec=spec))
    values = np.float32([[30, 1, np.nan, np.nan, 3, 0]])
    orders = next_orders(Limits.of(policy), values, ~np.isnan(values))
    without = policy.classify({"age": 30, "fever": "yes"}.get, unavailable=["glucose"])
    assert orders.features.tolist() == [STOP]
    assert orders.decisions[0].probabilities == pytest.approx(without.probabilities)


def test_the_commands_offer_the_whole_round(cwcf, tmp_path, monkeypatch):
    policy, out = tmp_path / "policy.safetensors", tmp_path / "orders.csv"
    subset_policy(RoundLimits(max_latency=0.3)).save(policy)
    (tmp_path / "rows.csv").write_text("age,fever,glucose\n30,,\n30,yes,\n30,yes,5\n")
    assert cwcf("predict", policy, tmp_path / "rows.csv", "--next", "--out", out)[0] == 0
    new, partly, done = csv.DictReader(out.read_text().splitlines())
    assert sorted(new["next_round"].split("; ")) == ["fever", "glucose"]
    assert (new["next_round_cost"], new["next"]) == ("11", new["next_round"].split("; ")[0])
    assert (partly["next_round"], done["next_round"], done["cost"]) == ("glucose", "", "11")

    monkeypatch.setattr("builtins.input", lambda prompt: "yes" if "fever" in prompt else "5")
    _, shown, _ = cwcf("ask", policy, "--known", "age=30")
    assert shown.count("Order together") == 1 and "Latency: 0.2, in 1 round" in shown
