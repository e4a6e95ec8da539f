import pickle

import numpy as np
import pytest
from sklearn.base import clone
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import Ridge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import PolynomialFeatures
from sklearn.utils.estimator_checks import parametrize_with_checks

from cwcf_ray import CostlyFeatureClassifier, CostlyFeatureRegressor, CwcfError
from tests.regression.houses import COSTS, QUICK, TINY, covered, houses

# Most fits here are too small and brief to be of use.
pytestmark = pytest.mark.filterwarnings("ignore:(Gives the label away|The policy |With only)")
EXCEPTIONS = {
    "check_sample_weight_equivalence_on_dense_data": (
        "Validation rows and batches are drawn at random, so a weight of 2 is not a repeated row."
    )
}


@parametrize_with_checks(
    [CostlyFeatureRegressor(settings={"fast": TINY})],
    expected_failed_checks=lambda estimator: EXCEPTIONS,
)
def test_scikit_learns_contract(estimator, check):
    # Most checks are about the interface, and only this one needs it to learn.
    if check.func.__name__ == "check_regressors_train":
        estimator = clone(estimator).set_params(settings={"fast": {"updates": 48, "width": 32}})
    check(estimator)


def fitted(count=1500, fast=QUICK, **options):
    return CostlyFeatureRegressor(COSTS, settings={"fast": fast}, **options).fit(*houses(count))


@pytest.fixture(scope="module")
def model():
    return fitted(lam=0.1)


def test_it_buys_what_pays_for_each_case(model):
    X, y = houses(2000, seed=1)
    costs, is_flat = model.decide(X).costs, X.kind == "flat"
    # No policy can explain more than 95%.
    assert model.score(X, y) > 0.93
    assert costs[is_flat].mean() == pytest.approx(1, abs=0.3)
    assert costs[~is_flat].mean() == pytest.approx(10, abs=0.6)


def test_intervals_cover_their_share_and_widen_with_the_doubt(model):
    X, y = houses(4000, seed=1)
    intervals, is_flat = model.predict_interval(X), X.kind == "flat"
    widths = np.diff(intervals)
    assert covered(intervals, y) == pytest.approx(0.9, abs=0.04)
    assert covered(intervals, model.predict(X)) == 1
    assert widths[~is_flat].mean() > 2 * widths[is_flat].mean()


def test_a_case_a_batch_and_a_table_agree(model):
    X, _ = houses(20, seed=2)
    policy = pickle.loads(pickle.dumps(model)).policy_
    batch = policy.classify_batch(lambda name, rows: X[name].to_numpy()[rows], len(X))
    np.testing.assert_allclose(batch.labels, model.predict(X), rtol=1e-5)
    np.testing.assert_allclose(batch.intervals, model.predict_interval(X), rtol=1e-5)
    assert batch.probabilities.shape == (20, 0)
    for at, expected in enumerate(batch):
        decision = policy.classify(X.iloc[at].get)
        assert (decision.bought, decision.probabilities) == (expected.bought, {})
        assert decision.label == pytest.approx(expected.label, rel=1e-5)
        assert decision.interval == pytest.approx(expected.interval, rel=1e-5)


def test_the_labels_unit_and_origin_change_nothing():
    X, y = houses(200)
    # Trees break ties between splits by rounding, and then go their own ways.
    fast = TINY | {"cuts": 0, "soft_labels": 0, "trees": False}
    plain, moved = (
        CostlyFeatureRegressor(settings={"fast": fast}).fit(X, labels).predict_interval(X)
        for labels in (y, 1e9 + y / 100)
    )
    np.testing.assert_allclose((moved - 1e9) * 100, plain, rtol=1e-4)


def test_one_round_buys_together_what_two_kinds_of_case_need():
    X, y = houses(1500)
    X["cheap"] += np.where(X.kind == "flat", X.noise, 0)
    model = CostlyFeatureRegressor(COSTS, lam=0.1, max_rounds=1, settings={"fast": QUICK})
    decisions = model.fit(X, y).decide(X)
    assert decisions.rounds.max() == 1
    assert decisions.costs[X.kind == "flat"].mean() == pytest.approx(6, abs=0.6)
    assert model.score(X, y) > 0.92


@pytest.mark.parametrize("fast", [{"all_targets": True}, {"members": 1, "refit": 0.3}])
def test_the_plans_of_large_tables_learn_too(fast):
    assert fitted(600, QUICK | fast | {"updates": 150}).score(*houses(500, seed=1)) > 0.88


def test_a_model_that_knows_the_form_teaches_it():
    X, new = np.random.default_rng(0).normal(size=(2, 150, 6))

    def score(model):
        regressor = CostlyFeatureRegressor(model=model, settings={"fast": {"updates": 300}})
        regressor.fit(X, X[:, 0] * X[:, 1] + X[:, 2] * X[:, 3])
        return regressor.score(new, new[:, 0] * new[:, 1] + new[:, 2] * new[:, 3])

    assert score(make_pipeline(PolynomialFeatures(), Ridge(0.1))) > score(None) + 0.03


def test_the_coverage_may_be_among_the_settings():
    X, y = houses(200)
    model = CostlyFeatureRegressor(settings={"fast": TINY, "coverage": 0.5})
    assert model.fit(X, y).policy_.agent.spec.task.coverage == 0.5
    with pytest.raises(CwcfError, match="given twice: 0.8, and 0.5 in settings"):
        model.set_params(coverage=0.8).fit(X, y)
    with pytest.raises(CwcfError, match="use CostlyFeatureClassifier"):
        CostlyFeatureRegressor(settings={"task": "classification"}).fit(X, y)


def test_refusals():
    X, y = houses(50)
    with pytest.raises(CwcfError, match="must be a regressor, not a RandomForestClassifier"):
        CostlyFeatureRegressor(model=RandomForestClassifier()).fit(X, y)
    with pytest.raises(CwcfError, match="none missing"):
        CostlyFeatureRegressor().fit(X, [np.nan, *y[1:]])
    with pytest.raises(CwcfError, match="use CostlyFeatureRegressor"):
        CostlyFeatureClassifier().fit(X, y)
    with pytest.raises(CwcfError, match="use CostlyFeatureRegressor"):
        CostlyFeatureClassifier(settings={"task": "regression"}).fit(X, y > 200)
