"""A case's own prices, weight and hard budget mean the same on every route."""

import functools
import json
import pickle

import numpy as np
import pandas as pd
import pytest

from cwcf_ray import CwcfError, DecisionLog, FetchError, Policy, evaluate
from cwcf_ray.agents.facts import Facts
from cwcf_ray.agents.policy_file import dump_policy
from cwcf_ray.serving.cases.limits import Limits
from cwcf_ray.serving.service.app import make_app
from cwcf_ray.serving.service.messages import Question, answer
from cwcf_ray.serving.service.replay import order_matters, replay
from tests.export import support
from tests.log.support import records
from tests.serving import clinic
from tests.serving.served import serving
from tests.serving.test_prerequisites import random_prices, with_prices
from tests.serving.test_routes_agree import trained

KINDS = ["fast", "fast with a budget", "rounds", "subset", "waterfall", "waterfall of numbers"]
KINDS += [f"{kind} with prerequisites" for kind in ("fast", "rounds", "subset", "waterfall")]
ROWS = 24
COLUMNS = {"stakes_column": "stakes", "price_columns": "price of *", "budget_column": "most"}
OPTIONS = [part for name, own in COLUMNS.items() for part in (f"--{name.replace('_', '-')}", own)]


@functools.cache
def policy_of(kind):
    agent = trained(kind.removesuffix(" with prerequisites"))
    if kind.endswith("prerequisites"):
        agent = with_prices(agent, random_prices(np.random.default_rng(1))).agent
    return Policy(dump_policy(agent, Facts(method=kind, lam=0.05)))


def with_terms(seed=0):
    """Rows with no gaps. Some prices are 0, some under their group's fee, and some blank."""
    table, number = support.make_table(4 * ROWS, seed=1)
    table = table.assign(label=np.where(number > 3, "top", "low"), number=number).dropna()[:ROWS]
    random = np.random.default_rng(seed)
    for name in ("serial", "dose", "sugar", "iron", "scan"):
        table[f"price of {name}"] = random.choice([np.nan, np.nan, 0, 0.05, 0.7, 3, 40], ROWS)
    table["stakes"] = random.choice([np.nan, 0.02, 0.3, 1, 4, 50], ROWS)
    table["most"] = random.choice([np.nan, np.nan, 0, 0.75, 2], ROWS)
    return table.assign(id=range(ROWS)).reset_index(drop=True)


def of_all(table):
    prices = table.filter(like="price of ").rename(columns=lambda n: n.removeprefix("price of "))
    return {"weight": table["stakes"], "prices": prices, "hard_budget": table["most"]}


def of_each(table):
    every = of_all(table.astype(object).where(table.notna(), None))
    every["prices"] = every["prices"].to_dict("records")
    return [{name: own[row] for name, own in every.items()} for row in range(len(table))]


def answers_of(policy, row):
    return {feature: {c: row[c] for c in own} for feature, own in policy.columns.items()}


def bill(policy, bought, prices):
    """By the words of the manual."""
    total, groups = 0, set()
    for feature in (
        f for name in bought for f in policy.agent.spec.prices.features if f.name == name
    ):
        assert set(feature.requires) <= set(bought[: bought.index(feature.name)])
        price = feature.cost if prices.get(feature.name) is None else prices[feature.name]
        if feature.group in groups - {None}:
            price = max(price - (feature.cost - feature.discounted_cost), 0)
        total += price
        groups.add(feature.group)
    return total


def resumed_at_each_step(policy, answers, terms):
    case = policy.start(**terms)
    while feature := case.next_feature:
        before, price = case.decision().cost, case.price(feature)
        case.give(feature, answers[feature])
        assert case.decision().cost == pytest.approx(before + price)
        case = pickle.loads(pickle.dumps(policy.resume(case.to_json())))
    explanation = case.explain()
    assert sum(step.cost for step in explanation.steps) == pytest.approx(case.decision().cost)
    return explanation.decision


def pickled_at_each_fetch(run, table):
    calls = []

    def fetch(feature, rows):
        calls.append(feature)
        if len(calls) % 2:
            raise TimeoutError
        return table.iloc[rows]

    while True:
        try:
            return run(fetch)
        except FetchError as error:
            run = pickle.loads(pickle.dumps(error.progress)).run


def served(policy, answers, terms):
    values, in_order = {}, order_matters(policy.agent)
    while True:
        # A request need not keep the order of its purchases.
        asked = Question(values=dict(reversed(values.items())), **terms)
        case = replay(Limits.of(policy), asked, in_order=in_order)
        if not (reply := answer(case, case.decision()))["next"]:
            return list(values), reply["cost"]
        values[reply["next"][0]] = answers[reply["next"][0]]


@pytest.mark.parametrize("kind", KINDS)
def test_every_route_buys_and_charges_alike(kind, cwcf, tmp_path):
    policy, table = policy_of(kind), with_terms(KINDS.index(kind))
    every, file, out = of_all(table), tmp_path / "rows.csv", tmp_path / "out.csv"
    expected = policy.classify_batch(table, **every)
    assert expected.bought != policy.classify_batch(table).bought
    batch = pickled_at_each_fetch(
        functools.partial(policy.classify_batch, count=ROWS, **every), table
    )
    with DecisionLog(policy, tmp_path / "log") as log:
        logged = log.classify_batch(table, table["id"], **every)
    table.to_csv(file, index=False)
    policy.save(path := tmp_path / "policy.safetensors")
    assert cwcf("predict", path, file, "--out", out, *OPTIONS)[0] == 0
    predicted = pd.read_csv(out)

    for at, (row, terms) in enumerate(zip(table.to_dict("records"), of_each(table), strict=True)):
        bought, cost = expected[at].bought, pytest.approx(expected[at].cost)
        assert bill(policy, bought, terms["prices"]) == cost
        assert not expected[at].cost > row["most"]
        answers = answers_of(policy, row)
        for own in (resumed_at_each_step(policy, answers, terms), batch[at], logged[at]):
            assert (own.bought, own.cost) == (bought, cost)
        assert served(policy, answers, terms) == (bought, cost)
        assert (predicted["bought"][at].split("; "), predicted["cost"][at]) == (bought, cost)

    labels = table[["id"]].assign(label=table["label" if policy.classes else "number"])
    on_file = evaluate(policy, table.assign(label=labels["label"]), **COLUMNS)
    on_log = evaluate(policy, tmp_path / "log", labels=labels, id="id")
    assert on_file["cost"] == pytest.approx(expected.costs.mean())
    for figure in ("cost", "error"):
        assert on_log[figure] == pytest.approx(on_file[figure])


@pytest.mark.parametrize("kind", KINDS)
def test_the_usual_terms_change_nothing(kind):
    policy, table = policy_of(kind), with_terms()
    usual = policy.classify_batch(table, weight=1, prices=policy.prices)
    assert list(usual) == list(policy.classify_batch(table))


@pytest.mark.parametrize("kind", [kind for kind in KINDS if "rounds" not in kind])
def test_dearer_stakes_buy_all_that_lower_ones_do(kind):
    policy, table = policy_of(kind), with_terms()
    weights = [0, *np.geomspace(1e-4, 1e4, 17), 1e300]
    bought = [policy.classify_batch(table, weight=weight).bought for weight in weights]
    for lower, higher in zip(bought, bought[1:], strict=False):
        assert all(set(few) <= set(many) for few, many in zip(lower, higher, strict=True))
    assert bought[0] == [["age"]] * ROWS != bought[-1]


@pytest.mark.parametrize("kind", KINDS)
def test_what_is_far_too_dear_is_not_bought(kind):
    policy, table = policy_of(kind), with_terms()
    for feature in {name for own in policy.classify_batch(table).bought for name in own} - {"age"}:
        dear = policy.classify_batch(table, prices={feature: 1e6})
        assert dear.costs.max() < 10


@pytest.mark.parametrize("kind", ["fast with a budget", "rounds", "waterfall"])
def test_what_to_order_next_follows_each_rows_terms(kind, cwcf, tmp_path):
    policy, table = policy_of(kind), with_terms()
    # A table can't tell which of a group came first, so the fees must stay equal.
    table[["price of sugar", "price of iron"]] += 0.5
    filled = table.astype(object).assign(
        **{c: None for own in policy.columns.values() for c in own}
    )
    policy.save(path := tmp_path / "policy.safetensors")
    for _ in range(len(policy.prices) + 1):
        filled.to_csv(file := tmp_path / "rows.csv", index=False)
        options = "--out", tmp_path / "out.csv", "--next", "--no-result", "-999", *OPTIONS
        assert cwcf("predict", path, file, *options)[0] == 0
        orders = pd.read_csv(tmp_path / "out.csv")
        for row, feature in orders["next"].dropna().items():
            columns = list(policy.columns[feature])
            filled.loc[row, columns] = table.loc[row, columns]
    assert orders["next"].isna().all()
    assert orders["cost"].tolist() == pytest.approx(
        policy.classify_batch(table, **of_all(table)).costs
    )


def test_a_service_takes_them_and_logs_them(tmp_path):
    policy, row = policy_of("subset"), with_terms().iloc[0].to_dict()
    terms = {"weight": 50.0, "prices": {"dose": 0.0, "iron": 0.75}}
    expected = policy.classify(row, **terms)
    with serving(make_app(policy, log=tmp_path, explore=1.0)) as client:
        reply, _ = client.classify(answers_of(policy, row), id="a", **terms)
        assert client.ask(values={"age": 50}, weight=0)["next"] == []
        for bad, cause in [
            ({"weight": -1}, "Bad weight"),
            ({"prices": {"dose": "1"}}, "Bad prices.dose"),
            ({"prices": {"dos": 1}}, "no feature 'dos'"),
        ]:
            status, refusal = client.send("/decide", bad)
            assert status == 422 and cause in refusal["detail"]
        schemas = client.send("/openapi.json")[1]["components"]["schemas"]
    # Exploring orders the whole list, where iron's fee is 0.5 and it comes after sugar.
    assert reply["cost"] == pytest.approx(0.1 + 0 + 0.3 + 0.4 + 1 + 0.25 + 0.6)
    assert reply["cost"] - reply["explore_cost"] == pytest.approx(expected.cost)
    assert {name: records(tmp_path)[0][name] for name in terms} == terms
    assert schemas["Prices"]["properties"]["dose"]["default"] == 0.2
    assert "weight" in schemas["Question"]["properties"]


def test_a_case_of_the_released_format_resumes_on_the_usual_terms():
    policy = policy_of("subset")
    steps = [{"feature": "age", "how": "bought", "values": [50.0]}]
    saved = {"version": 2, "policy": policy.fingerprint, "hard_budget": 2.0, "steps": steps}
    case = policy.resume(json.dumps(saved))
    assert (case.next_feature, case.price("serial")) == ("serial", 0.1)
    assert json.loads(case.to_json()) == saved | {"version": 3, "weight": None, "prices": None}


def test_a_batch_takes_its_terms_in_many_forms():
    policy, table = policy_of("subset"), with_terms()[:3]
    forms = [
        {"dose": [None, 0.0, 0.3]},
        {"dose": {1: 0, 2: 0.3}},
        {"dose": pd.Series([pd.NA, 0, 0.3], index=[2, 1, 0], dtype=object)},
        pd.DataFrame({"dose": [np.nan, 0, 0.3]}),
        [{}, {"dose": 0}, {"dose": 0.3}],
    ]
    usual = policy.classify_batch(table).costs
    for prices in forms:
        costs = policy.classify_batch(table, prices=prices).costs
        assert costs - usual == pytest.approx([0, -0.2, 0.1])


@pytest.mark.parametrize(
    ("terms", "cause"),
    [
        ({"weight": -1}, "weight must be a number of at least 0"),
        ({"weight": float("nan")}, "weight must be"),
        ({"weight": "2"}, "weight must be"),
        ({"weight": [1, 2]}, "weight (must be|needs one value or 24, not 2)"),
        ({"weight": np.r_[np.ones(23), np.inf]}, "weight (in row 23 )?must be"),
        ({"hard_budget": [-1] * ROWS}, "hard budget (in row 0 )?must be"),
        ({"prices": {"dose": float("inf")}}, "price of 'dose' must be"),
        ({"prices": {"dose": True}}, "price of 'dose' must be"),
        ({"prices": {"dose": {24: 1}}}, "price of 'dose' (must be|is given for row 24)"),
        ({"prices": {"dosee": 1}}, "no feature 'dosee'. Did you mean 'dose'"),
        ({"prices": {"size": 1}}, "part of 'scan'"),
        ({"prices": {"age": 1}}, "'age' was free in training"),
        ({"prices": 3}, "by their features' names"),
    ],
)
def test_bad_terms_are_refused(terms, cause):
    policy, table = policy_of("subset"), with_terms()
    for call in (policy.start, functools.partial(policy.classify_batch, table)):
        with pytest.raises(CwcfError, match=cause):
            call(**terms)


@pytest.mark.parametrize(
    ("cells", "settings", "cause"),
    [
        ({"price of dose": -1}, COLUMNS, "can't be negative, but column 'price of dose'"),
        ({"stakes": "high"}, COLUMNS, "'stakes' .* should hold"),
        ({"most": np.inf}, COLUMNS, "'most' .* should hold"),
        ({"price of doze": 1}, COLUMNS, "'price of doze' matches .* Did you mean 'dose'"),
        ({"Price of DOSE": 1}, COLUMNS, "Both"),
        ({}, {"price_columns": "cost:*"}, "No column matches"),
        ({}, {"price_columns": "*"}, "some text and one"),
        ({}, {"budget_column": "budget"}, "no column 'budget'"),
    ],
)
def test_bad_columns_are_refused(cells, settings, cause):
    with pytest.raises(CwcfError, match=cause):
        evaluate(policy_of("subset"), with_terms().assign(**cells), **settings)


def test_a_policy_that_cannot_honour_them_refuses():
    paper, rows = clinic.make_policy(rows=100), [clinic.ILL] * 3
    for terms in ({"weight": 2}, {"prices": {"scan": 5}}):
        with pytest.raises(CwcfError, match=r"'paper' can't weigh .* fast recipe"):
            paper.classify(clinic.ILL, **terms)
        with pytest.raises(CwcfError, match="earlier release made this policy"):
            support.saved(trained("subset")).start(**terms)
    assert paper.classify_batch(rows, hard_budget=[None, 12, 1]).costs.tolist() == [62, 12, 1]


def test_an_estimate_from_records_keeps_each_rows_terms():
    """Rows of no stakes buy nothing and the others all, whatever is drawn for their blanks."""
    table, number = support.make_table(400, seed=2)
    table = table.assign(
        label=np.where(number > 3, "top", "low"), stakes=[1e-9, 1e9] * 200
    ).dropna()
    table.loc[np.random.default_rng(0).random(len(table)) < 0.3, "dose"] = np.nan
    table["price of dose"] = 1.2
    settings = {"stakes_column": "stakes", "price_columns": "price of *", "unweighted": True}
    found = evaluate(policy_of("subset"), table, **settings)
    assert found["estimate"]
    everything = 0.1 + 1.2 + 0.5 + 0.5 + 0.3 + 0.4 + 0.6
    assert found["cost"] == pytest.approx((table["stakes"] > 1).mean() * everything)
