"""With real charges, some of them not reported, every route buys and bills as `play` does."""

import functools
import pickle
from dataclasses import replace

import numpy as np
import pytest

import cwcf_ray
from cwcf_ray import CwcfError, FetchError
from cwcf_ray.agents.rollout import play
from cwcf_ray.data.dataset import Rows
from cwcf_ray.data.log.reading import read_log
from cwcf_ray.gating.environments.table import TableTeacher
from cwcf_ray.problem.forecasting import with_expected_charges
from cwcf_ray.problem.prices import PriceList
from cwcf_ray.serving.cases.limits import Limits
from cwcf_ray.serving.files.orders import next_orders
from cwcf_ray.serving.files.prediction import FilePrediction
from cwcf_ray.serving.log.decision_log import DecisionLog
from cwcf_ray.serving.service.messages import Question
from cwcf_ray.serving.service.replay import replay
from cwcf_ray.settings.problem import FileSettings
from tests.export import support
from tests.serving import test_prerequisites as routes
from tests.serving.test_routes_agree import PRICES, ROWS, trained

PAID = [f for f in PRICES.features if f.cost and not f.group]
COLUMNS = tuple(f"bill {f.name}" for f in PAID)


@functools.cache
def charged_spec(classes):
    """A charge is high where the first column of some other feature is."""
    problem = support.make_problem(prices=PRICES, **({} if classes else {"classes": 0}))
    train, spec = problem.data.train, problem.spec
    tellers = np.nan_to_num(train.values[:, [f.columns[0] for f in np.roll(PAID, 1)]])
    charges = np.where(tellers > tellers.mean(axis=0), 1.8, 0.2) * [f.cost for f in PAID]
    named = {f.name: column for f, column in zip(PAID, COLUMNS, strict=True)}
    features = [f.model_copy(update={"cost_column": named.get(f.name)}) for f in PRICES.features]
    schema = spec.schema.model_copy(update={"cost_columns": COLUMNS})
    spec = replace(spec, schema=schema, prices=PriceList(features))
    data = replace(problem.data, train=replace(train, charges=charges))
    return with_expected_charges(replace(problem, data=data, spec=spec)).spec


@functools.cache
def charged(kind):
    agent = trained(kind)
    own = charged_spec(bool(agent.spec.task.classes))
    assert own.prices.forecasts
    schema = agent.spec.schema.model_copy(update={"cost_columns": COLUMNS})
    spec = replace(agent.spec, schema=schema, prices=own.prices)
    return support.saved(type(agent).from_arrays(spec, agent.encoding, agent.arrays()))


def billed_table(policy, seed):
    random = np.random.default_rng(seed)
    table = routes.Table(policy, random)
    shape = ROWS, len(PAID)
    table.charges = np.where(random.random(shape) < 0.4, np.nan, random.exponential(3, shape))
    table.frame[list(COLUMNS)] = table.charges
    for case, row in zip(table.cases, table.charges, strict=True):
        for feature, column, charge in zip(PAID, COLUMNS, row.tolist(), strict=True):
            case[feature.name][column] = charge
    return table


def by_next_orders(policy, table):
    filled, owners = np.zeros(table.values.shape, bool), PRICES.feature_of_column
    while True:
        values = np.where(filled, table.values, np.nan)
        orders = next_orders(Limits.of(policy), values, filled, table.charges)
        if (orders.features < 0).all():
            return orders.decisions.costs
        filled |= (orders.rounds[:, :, None] == owners).any(axis=1)


def by_interrupted_batch(classify, table):
    """Every other fetch fails, and the rest goes on from a pickle."""
    calls = []

    def fetch(feature, rows):
        calls.append(feature)
        if len(calls) % 2:
            raise OSError
        return table.frame.iloc[rows]

    run = classify
    while True:
        try:
            return [decision.cost for decision in run(fetch)]
        except FetchError as error:
            assert isinstance(error.__cause__, OSError)
            run = pickle.loads(pickle.dumps(error.progress)).run


@pytest.mark.parametrize("kind", ["fast", "paper", "subset", "waterfall", "protocol"])
def test_no_route_charges_otherwise(kind, tmp_path):
    policy = charged(kind)
    table = billed_table(policy, seed=len(kind))
    played, unbilled = (play(policy.agent, table.values, charges=c) for c in (table.charges, None))
    assert np.array_equal(played.purchases, unbilled.purchases)
    assert not np.allclose(played.costs, unbilled.costs)

    rows = Rows(table.values, np.zeros(ROWS, int), charges=table.charges)
    table.frame.to_parquet(path := tmp_path / "rows.parquet")
    (written,) = FilePrediction(Limits.of(policy)).tables(str(path), FileSettings())
    costs = {
        "afterwards": unbilled.charged(policy.agent.spec, rows).costs,
        "rows": [policy.classify(row).cost for row in table.frame.to_dict("records")],
        "table": policy.classify_batch(table.frame).costs,
        "pickled": by_interrupted_batch(lambda fetch: policy.classify_batch(fetch, ROWS), table),
        "file": written["cost"].to_numpy(),
        "next": by_next_orders(policy, table),
    }
    if kind == "fast":
        costs["usual weight"] = policy.classify_batch(table.frame, weight=1).costs
    for route in (routes.by_live_case, routes.by_classify, routes.by_batch, routes.by_service):
        costs[route.__name__] = list(route(policy, table))[1]
    for name, own in costs.items():
        np.testing.assert_allclose(own, played.costs, rtol=1e-5, err_msg=name)


def test_a_log_keeps_the_charges_and_is_scored_by_them(tmp_path):
    policy = charged("subset")
    table, ids = billed_table(policy, 0), [f"case {at}" for at in range(ROWS)]
    with DecisionLog(policy, tmp_path / "log") as log:
        costs = [decision.cost for decision in log.classify_batch(table.frame, ids)]
    np.testing.assert_allclose(costs, play(policy.agent, table.values, charges=table.charges).costs)
    assert read_log(tmp_path / "log").cases["cost"].to_pylist() == pytest.approx(costs)

    label = policy.agent.spec.schema.label
    labels = table.frame.assign(id=ids, **{label: np.resize(policy.classes, ROWS)})
    labels[["id", label]].to_csv(path := tmp_path / "labels.csv", index=False)
    on_log = cwcf_ray.evaluate(policy, str(tmp_path / "log"), labels=str(path), id="id")
    assert on_log["cost"] == pytest.approx(np.mean(costs))
    on_file = cwcf_ray.evaluate(policy, labels, blank_is_result=["all"])
    assert on_file["cost"] == pytest.approx(np.mean(costs))


def test_a_caller_reports_a_charge_beside_the_value():
    policy, feature, column = charged("fast"), PAID[0].name, COLUMNS[0]
    value = routes.Table(policy, np.random.default_rng(0)).cases[0][feature]
    case, other = policy.start(), policy.start()
    expected = case.price(feature)
    case.give(feature, value, charge=7)
    other.give(feature, value)
    assert (case.decision().cost, other.decision().cost) == (7, expected)
    asked = Question(values={feature: value, column: 7})
    assert replay(Limits.of(policy), asked, in_order=True).decision().cost == 7
    assert policy.start(known={feature: value, column: 7}).decision().cost == 0
    with pytest.raises(CwcfError, match="can't be negative"):
        policy.start().give(feature, value, charge=-1)
    with pytest.raises(CwcfError, match="but no value"):
        replay(Limits.of(policy), Question(values={column: 7}), in_order=True)


def test_no_hard_budget_is_promised():
    policy = charged("fast")
    for ask in (
        lambda: policy.start(hard_budget=5),
        lambda: policy.classify_batch(None, 2, hard_budget=[None, 5]),
    ):
        with pytest.raises(CwcfError, match="No hard budget can be promised"):
            ask()


def test_it_is_neither_exported_nor_a_gates_teacher():
    with pytest.raises(CwcfError, match="cost_column can't be exported"):
        support.exported(charged("fast"))
    with pytest.raises(CwcfError, match="cost_column can't teach a gate"):
        TableTeacher(charged("fast").agent)


def labelled(policy):
    label = policy.agent.spec.schema.label
    return billed_table(policy, 0).frame.assign(**{label: np.resize(policy.classes, ROWS)})


def test_a_comparison_warns_that_only_one_policy_pays_the_real_charges():
    policy, other = charged("subset"), support.saved(trained("subset"))
    found = cwcf_ray.evaluate(policy, labelled(policy), against=other, blank_is_result=["all"])
    assert any("each is charged its own" in warning for warning in found["warnings"])


def test_a_comparison_charges_both_policies_the_rows_own_prices():
    dearer = [
        f.model_copy(update={"cost": 2 * f.cost}) if f in PAID else f for f in PRICES.features
    ]
    policy, other = (routes.with_prices(trained("fast"), p) for p in (PRICES, PriceList(dearer)))
    rows = labelled(policy).assign(**{f"price:{f.name}": f.cost / 10 for f in PAID})
    settings = {"price_columns": "price:*", "blank_is_result": ["all"]}
    own, others = (cwcf_ray.evaluate(each, rows, **settings)["cost"] for each in (policy, other))
    found = cwcf_ray.evaluate(policy, rows, against=other, **settings)
    assert (found["cost"], found["against"]["cost"]) == pytest.approx((own, others))
