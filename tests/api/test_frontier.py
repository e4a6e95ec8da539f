"""An estimator's one training gives a policy for every λ and mean budget."""

import pickle

import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from cwcf_ray import CostlyFeatureClassifier, CostlyFeatureRegressor, CwcfError, Policy, sweep
from cwcf_ray.api import frontier_fit
from cwcf_ray.api.policy_files import pack, unpack
from cwcf_ray.core.formats import POLICY
from cwcf_ray.training.fast.stopping.one_pass import OnePass

pytestmark = pytest.mark.filterwarnings("ignore:(The policy |A blank in)")
COSTS = {"a": 1, "b": 1, "c": 2, "d": 2, "e": 4}
QUICK = {"fast": {"updates": 150, "width": 32}}
TINY = {"fast": {"updates": 4, "width": 16, "warm_start": False}}
FIGURES = ["validation_accuracy", "validation_cost", "validation_error"]


def numbers(count, seed=0):
    """Every feature tells a little more, so that any budget can be spent."""
    random = np.random.default_rng(seed)
    X = pd.DataFrame(random.normal(size=(count, len(COSTS))), columns=list(COSTS))
    return X, X.sum(axis=1) + random.normal(size=count) / 2


def classes(count, seed=0):
    X, y = numbers(count, seed)
    return X, np.where(y > 0, "ill", "well")


def assert_same(one, other):
    """Calibration's sums are rounded by which other policies were made with it."""
    one, other = (policy.classify_batch(classes(300, seed=1)[0]) for policy in (one, other))
    assert one.bought == other.bought and one.labels.tolist() == other.labels.tolist()
    np.testing.assert_allclose(one.probabilities, other.probabilities, atol=1e-5)


@pytest.fixture(scope="module")
def model():
    return CostlyFeatureClassifier(COSTS, mean_budget=4, settings=QUICK).fit(*classes(1000))


def test_it_gives_a_sweeps_policies_and_figures(model, ray_cluster, tmp_path):
    (X, y), (new, labels) = classes(1000), classes(300, seed=1)
    X.assign(label=y).to_parquet(tmp_path / "rows.parquet")
    new.assign(label=labels).to_parquet(tmp_path / "new.parquet")
    only = {"baselines": "none", "protocol_questions": 0, "quiet": True, "out": tmp_path / "run"}
    files = {"data": tmp_path / "rows.parquet", "test_data": tmp_path / "new.parquet"}
    result = sweep(**files, costs=COSTS, mean_budgets=[4], **QUICK, **only)
    points = result.table.to_pandas().query("method == 'fast'").set_index("policy")
    table = model.frontier_
    assert table["lambda"].dropna().tolist() == points["lambda"].dropna().tolist()
    assert set(table.columns) <= set(points.columns)

    for lam in [*table["lambda"].dropna(), 0.0123]:
        theirs, own = result.policy(lam=lam), model.policy_for(lam=lam)
        assert_same(own, theirs)
        assert own.facts.validation == theirs.facts.validation
    (name,) = points.index[points["mean_budget"] == 4]
    assert_same(model.policy_, Policy.load(tmp_path / "run" / name))
    assert table.iloc[-1][FIGURES].tolist() == pytest.approx(points.loc[name, FIGURES].tolist())


def test_each_row_has_the_figures_of_its_policy(model):
    *by_lambda, own = model.frontier_.to_dict("records")
    assert own["mean_budget"] == 4 and own["validation_cost"] == model.policy_.facts.validation.cost
    for row in by_lambda:
        stated = model.policy_for(lam=row["lambda"]).facts.validation
        assert [row[name] for name in FIGURES] == [stated.accuracy, stated.cost, stated.error]
        wanted = stated.error + row["lambda"] * stated.cost / 4
        assert row["validation_objective"] == pytest.approx(wanted)
    assert by_lambda[0]["validation_cost"] < 2 < 5 < by_lambda[-1]["validation_cost"]


def test_its_own_goal_gives_its_own_policy(model):
    assert model.policy_for() is model.policy_
    assert model.policy_for(mean_budget=4).fingerprint == model.policy_.fingerprint


def test_a_budget_that_was_not_asked_for_is_filled(model):
    new, _ = classes(3000, seed=1)
    for budget in (3.3, 3.7, 4.6, 5.5, 7):
        policy = model.policy_for(mean_budget=budget)
        assert policy.facts.validation.cost <= budget
        assert 0.88 * budget < policy.classify_batch(new).costs.mean() < 1.05 * budget


def test_a_round_budget_gets_the_policy_that_a_fit_for_it_gives(model):
    with pytest.warns(UserWarning, match="budget of 50 .* unspent. No further purchase"):
        other = clone(model).set_params(mean_budget=50).fit(*classes(1000))
    assert_same(other.policy_for(mean_budget=4), model.policy_)


def test_a_budget_under_the_first_price_buys_nothing_and_says_so(model):
    new, _ = classes(100, seed=1)
    assert not model.policy_for(mean_budget=0).classify_batch(new).costs.any()
    with pytest.warns(UserWarning, match="leaves 0.500 unspent.* would spend [12]"):
        assert not model.policy_for(mean_budget=0.5).classify_batch(new).costs.any()


def test_a_budget_of_just_one_price_buys_that_feature():
    X, y = classes(300)
    model = CostlyFeatureClassifier([0.3], settings=QUICK).fit(X.sum(axis=1).to_frame("all"), y)
    assert model.policy_for(mean_budget=0.3).facts.validation.cost == pytest.approx(0.3)
    assert model.policy_for(mean_budget=0.29).facts.validation.cost <= 0.29


def test_the_networks_are_the_same_whichever_goal_it_was_fitted_for(model):
    other = clone(model).set_params(mean_budget=None, lam=0.02)
    assert not hasattr(other, "frontier_")
    with pytest.raises(NotFittedError):
        other.policy_for(lam=0.02)
    other.fit(*classes(1000))
    assert_same(other.policy_, model.policy_for(lam=0.02))


def test_a_pickle_is_little_more_than_one_policy_and_keeps_them_all(model, tmp_path):
    pickled = pickle.dumps(model)
    model.policy_.save(tmp_path / "one.safetensors")
    assert len(pickled) < 1.25 * (tmp_path / "one.safetensors").stat().st_size
    again = pickle.loads(pickled)
    pd.testing.assert_frame_equal(again.frontier_, model.frontier_)
    for goal in ({"lam": 0.1}, {"mean_budget": 3}):
        assert again.policy_for(**goal).fingerprint == model.policy_for(**goal).fingerprint


def test_files_with_other_arrays_come_back_byte_for_byte():
    shared, own = np.random.default_rng(0).random((2, 5000))
    arrays = [{"a": shared, "b": own[:3]}, {"c": shared}, {"a": own[:9], "none": own[:0]}, {}]
    files = [POLICY.seal({"λ": at}, each) for at, each in enumerate(arrays)]
    packed = pack(files, files[0])
    assert [unpack(packed, files[0], at) for at in range(len(files))] == files
    assert len(packed) < shared.nbytes / 20


@pytest.mark.parametrize(
    ("goal", "message"),
    [({"lam": 0.1, "mean_budget": 3}, "not both"), ({"mean_budget": -1}, "at least 0")],
)
def test_refusals(model, goal, message):
    with pytest.raises(CwcfError, match=message):
        model.policy_for(**goal)


def test_every_policy_keeps_the_floor_refers_and_undoes_the_weights():
    (X, y), (new, labels) = classes(2000), classes(3000, seed=1)
    model = CostlyFeatureClassifier(COSTS, min_recall={"ill": 0.9}, refer_cost=0.4, settings=QUICK)
    model.fit(X, y, sample_weight=np.where(y == "ill", 1, 3))
    referred = 0
    for goal in ({"lam": 0.1}, {"lam": 0.002}, {"mean_budget": 4.3}, {"mean_budget": 6}):
        made = model.policy_for(**goal).classify_batch(new)
        assert (made.labels[labels == "ill"] == "ill").mean() >= 0.88
        assert made.probabilities[:, 0].mean() == pytest.approx(0.5, abs=0.05)
        referred += made.referred.sum()
    assert referred


def test_every_policy_for_a_number_keeps_its_rounds_and_its_coverage_on_past_records():
    (X, y), (new, labels) = numbers(1500), numbers(2000, seed=1)
    X.loc[::3, "d"] = np.nan
    model = CostlyFeatureRegressor(COSTS, max_rounds=2, settings=QUICK).fit(X, y)
    costs = []
    for goal in ({"mean_budget": 7}, {"lam": 0.002}):
        made = model.policy_for(**goal).classify_batch(new)
        low, high = made.intervals.T
        assert made.rounds.max() <= 2 and ((low <= labels) & (labels <= high)).mean() > 0.85
        costs.append(made.costs.mean())
    assert 0 < costs[0] <= 7.2 < costs[1]


def test_of_many_validation_rows_only_its_own_policy_is_measured_on_all(monkeypatch):
    monkeypatch.setattr(frontier_fit, "_LAMBDA_ROWS", 30)
    model = CostlyFeatureClassifier(lam=0.0123, settings=TINY).fit(*classes(200))
    assert model.policy_.facts.validation.rows == 40
    assert model.policy_for(lam=0.0123).fingerprint == model.policy_.fingerprint
    assert model.policy_for(lam=1).facts.validation.rows == 30
    assert 0.0123 in model.frontier_["lambda"].tolist()


def test_its_policies_share_one_pass_over_a_sample_of_validation_rows(monkeypatch):
    passes, usual = [], OnePass._pass

    def counted(own, values):
        passes.append((own, len(values)))
        return usual(own, values)

    monkeypatch.setattr(frontier_fit, "_LAMBDA_ROWS", 30)
    monkeypatch.setattr(OnePass, "_pass", counted)
    CostlyFeatureClassifier(COSTS, settings=QUICK).fit(*classes(200))
    sampled = [own for own, rows in passes if rows == 30]
    assert sampled and len(sampled) == len(set(sampled))


def test_behind_a_scaler_no_policy_takes_raw_values():
    X, y = classes(100)
    pipeline = make_pipeline(StandardScaler(), CostlyFeatureClassifier(settings=TINY)).fit(X, y)
    policy = pipeline[-1].policy_for(mean_budget=2)
    with pytest.raises(CwcfError, match="a Pipeline had changed"):
        policy.classify_batch(X)
    assert len(policy.for_transformed().classify_batch(pipeline[0].transform(X))) == len(X)


def test_the_papers_recipe_has_one_policy():
    paper = {"paper": {"updates": 4, "width": 16}}
    model = CostlyFeatureClassifier(lam=0.1, recipe="paper", settings=paper).fit(*classes(100))
    assert model.frontier_["lambda"].tolist() == [0.1]
    assert model.policy_for(lam=0.1) is model.policy_
    with pytest.raises(CwcfError, match="only for λ = 0.1, as the paper recipe trains for one λ"):
        model.policy_for(mean_budget=2)
