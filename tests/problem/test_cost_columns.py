"""A price's `cost_column`: how it is read, and what is expected of it."""

import numpy as np
import pandas as pd
import pytest

from cwcf_ray import CostlyFeatureClassifier, CwcfError, reprice
from cwcf_ray.agents.operating_point import OperatingPoint
from cwcf_ray.agents.rollout import Outcomes
from cwcf_ray.problem.loading import fingerprint, load_problem
from cwcf_ray.settings.problem import ProblemSettings
from cwcf_ray.storage.folder import RunFolder
from cwcf_ray.storage.manifest import SETTINGS, Manifest
from cwcf_ray.sweeps.settings import TABLE_IN_MEMORY
from tests.baselines.support import run
from tests.results.support import save
from tests.support import make_training

COSTS = {"far": 1, "size": 1, "test": {"cost": 50, "cost_column": "bill"}}


def table(count=400, seed=0):
    """The test tells the label. It costs 4, or 100 for those who live far away."""
    random = np.random.default_rng(seed)
    label, far = random.integers(2, size=(2, count))
    size, bill = random.normal(size=count), np.where(far, 100.0, 4.0)
    return pd.DataFrame({"far": far, "size": size, "test": label, "bill": bill, "label": label})


def load(frame=None, costs=COSTS, **settings):
    frame = table() if frame is None else frame
    return load_problem(ProblemSettings.parse({"costs": costs, **settings}), data=frame)


def expected(problem, rows, *known):
    states = problem.spec.start(rows.values)
    states.known[:] = np.isin(problem.spec.prices.names, known)
    return np.broadcast_to(states.asking(), states.known.shape)[:, 2]


def test_a_cost_column_is_no_feature_and_is_expected_from_what_is_known(tmp_path):
    (path := tmp_path / "prices.csv").write_text("feature,cost,Cost column\n*,1,\ntest,50,Bill\n")
    problem = load(costs=str(path))
    train, test = problem.data.train, problem.data.test
    assert problem.spec.prices.names == ["far", "size", "test"]
    assert problem.spec.prices.largest == 50
    np.testing.assert_allclose(expected(problem, test, "far"), test.charges[:, 0])
    np.testing.assert_allclose(expected(problem, test, "size"), train.charges.mean())
    assert fingerprint(problem) == fingerprint(load()) != fingerprint(load(table().assign(bill=3)))


@pytest.mark.parametrize("seed", range(3))
def test_heavy_tails_are_expected_at_their_mean(seed):
    frame, random = table(1500, seed), np.random.default_rng(seed)
    noise = random.lognormal(0, 1, len(frame))
    blind = load(frame.assign(bill=noise))
    assert blind.spec.prices.forecasts is None

    problem = load(frame.assign(bill=np.exp(1.5 * frame["size"]) * noise))
    train, test = problem.data.train, problem.data.test
    assert expected(problem, train, "size").mean() == pytest.approx(train.charges.mean(), rel=0.1)
    # Their median would be 0.6 of this.
    means = np.exp(1.5 * test.values[:, 1] + 0.5)
    assert np.median(expected(problem, test, "size") / means) == pytest.approx(1, abs=0.2)


def test_a_blank_charge_is_the_expected_one_and_what_is_charged_is_not_free():
    frame = table()
    frame.loc[::3, "bill"] = np.nan
    problem = load(frame, COSTS | {"test": {"cost": 0, "cost_column": "bill"}})
    rows = problem.data.test
    assert problem.spec.prices.largest == pytest.approx(np.nanmean(problem.data.train.charges))
    states = problem.spec.start(rows.values, charges=rows.charges)
    for feature in (0, 2):
        states.buy(np.arange(len(rows)), np.full(len(rows), feature))
    np.testing.assert_allclose(states.spent, np.where(rows.values[:, 0], 101, 5))


def test_a_step_at_no_price_keeps_its_cost_column_though_training_had_no_charge():
    step = {"cost": 0, "cost_column": "bill", "requires": "far"}
    spec = load(table().assign(bill=0), COSTS | {"test": step}).spec
    states = spec.start(np.zeros((2, 3)), charges=np.array([[7], [np.nan]]))
    states.buy(np.arange(2), np.full(2, 2))
    assert states.spent.tolist() == [7, 0]


def buy_nothing(values):
    none = np.zeros(len(values), int)
    return Outcomes(none, np.eye(2)[none], none * 1.0, np.zeros((len(values), 0), int))


@pytest.mark.parametrize("had", [True, False])
def test_neither_the_old_nor_the_new_prices_of_a_repricing_may_have_one(had, tmp_path):
    folder, plain = RunFolder(tmp_path / "run"), {"*": 1}
    problem = load(costs=COSTS if had else plain)
    save(folder, problem, "fast", [OperatingPoint(None, 0.1, player=buy_nothing)])
    Manifest("sweep", {}).save(folder)
    folder.write_json(SETTINGS, {"data": TABLE_IN_MEMORY, "baselines": {}})
    with pytest.raises(CwcfError, match="cost_column can't be repriced"):
        reprice(tmp_path / "run", costs=plain if had else COSTS, data=table(), out=tmp_path / "new")
    assert not (tmp_path / "new").exists()


@pytest.mark.parametrize("name", ["subset", "waterfall"])
def test_a_baseline_is_ordered_by_the_real_charges_and_pays_them(name, tmp_path):
    """By its `cost` the test is the cheaper of two twins, and it is really the dearer."""
    frame = table().drop(columns=["far", "size"])
    frame = frame.assign(twin=frame["test"], other=np.arange(400) % 7.0)
    costs = {
        "test": {"cost": 1, "cost_column": "bill"},
        "twin": {"cost": 50, "cost_column": "other"},
    }
    problem = load(frame, costs, independent_rows=True)
    result = run(RunFolder(tmp_path), problem, name, make_training([0.1], [10]))
    best = min((p for p in result.points if p.test.cost.value), key=lambda p: p.test.cost.value)
    paid = problem.spec.by_feature(problem.data.test.charges)[:, 1].mean()
    assert (best.test.accuracy.value, best.test.cost.value) == (1, pytest.approx(paid))
    assert best.usage.features[0].mean_spend == pytest.approx(paid)


def priced(**own):
    return {"costs": COSTS | {"test": COSTS["test"] | own}}


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        (priced(cost_column="bil"), "not a column of the data. Did you mean 'bill'"),
        (priced(cost_column="label"), "both the label column and the cost_column"),
        (priced(cost_column="far"), "'far' has a price, but it is a cost column"),
        (priced(group="lab", discounted_cost=3), "both a cost_column and a discounted_cost"),
        ({"costs": {"*": COSTS["test"]}}, "have the same cost_column"),
        ({"frame": table().assign(bill=-1)}, "can't be negative"),
        ({"frame": table().assign(bill="dear")}, "'dear'.*It is a cost column"),
        ({"hard_budget": 60}, "No hard budget can be promised"),
        ({"max_rounds": 2}, "can't have --max-rounds"),
    ],
)
def test_refusals(changes, message):
    with pytest.raises(CwcfError, match=message):
        load(**changes)


@pytest.mark.filterwarnings("ignore:Gives the label away")
def test_a_test_is_bought_only_where_a_cheap_feature_shows_it_to_be_cheap():
    """At λ = 0.5 a unit costs 0.01, and the test removes an error of 0.5.

    Knowing `far` tells nothing of the label, but brings J from 0.5 to 0.01 + (0.04 + 0.5) / 2.
    """
    frame, new = (table(seed=seed).drop(columns="size") for seed in (0, 1))
    costs = {name: COSTS[name] for name in ("far", "test")}
    model = CostlyFeatureClassifier(costs=costs, lam=0.5, effort=0.2, random_state=0)
    model.fit(frame.drop(columns="label"), frame["label"])
    best = [["far"] if far else ["far", "test"] for far in new["far"]]
    for rows, paid in [
        (new, 4),
        (new.drop(columns="bill"), 4),
        # What has not been bought yet can't be known to be cheap, or dear.
        (new.assign(bill=104 - new["bill"]), 100),
    ]:
        decisions = model.decide(rows)
        assert decisions.bought == best
        np.testing.assert_allclose(decisions.costs, np.where(new["far"], 1, 1 + paid))
    # At λ = 0.1 it pays for everyone.
    assert all("test" in own for own in model.policy_for(lam=0.1).classify_batch(new).bought)
