import pickle
import subprocess
import sys

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from sklearn.base import clone
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import make_column_transformer
from sklearn.impute import SimpleImputer
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, MinMaxScaler, StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

from cwcf_ray import CostlyFeatureClassifier, CostlyFeatureRegressor, CwcfError, make_app

# These tables are so clean that one column seems to give the label away.
# Most fits here are too small and brief to be of use.
pytestmark = pytest.mark.filterwarnings(
    "ignore:(Gives the label away|The policy |Class .* has only)"
)
COSTS = {"site": 0, "cheap": 1, "dear": 10, "noise": 5}
QUICK = {"settings": {"fast": {"updates": 400, "width": 32}}}
TINY = {"settings": {"fast": {"updates": 4, "width": 16, "warm_start": False}}}
EXCEPTIONS = {
    "check_sample_weight_equivalence_on_dense_data": (
        "Validation rows and batches are drawn at random, so a weight of 2 is not a repeated row."
    )
}


@parametrize_with_checks(
    [CostlyFeatureClassifier(**TINY)], expected_failed_checks=lambda estimator: EXCEPTIONS
)
def test_scikit_learns_contract(estimator, check):
    # Most checks are about the interface, and only these need it to learn.
    if check.func.__name__ in ("check_classifiers_train", "check_class_weight_classifiers"):
        estimator = clone(estimator).set_params(settings={"fast": {"updates": 48, "width": 32}})
    check(estimator)


def table(count, seed=0):
    """In the north a cheap feature tells the label, and in the south only a dear one does."""
    random = np.random.default_rng(seed)
    ill, north = random.random((2, count)) < 0.5
    signal, noise = np.where(ill, 3.0, -3.0), random.normal(size=(3, count))
    columns = {
        "site": np.where(north, "north", "south"),
        "cheap": noise[0] + signal * north,
        "dear": noise[1] + signal,
        "noise": noise[2],
    }
    return pd.DataFrame(columns), np.where(ill, "ill", "well")


@pytest.fixture(scope="module")
def model():
    return CostlyFeatureClassifier(COSTS, lam=0.1, **QUICK).fit(*table(1500))


def test_it_learns_to_buy_by_the_case(model):
    X, y = table(500, seed=1)
    costs = model.decide(X).costs
    assert model.score(X, y) > 0.97
    assert costs[X.site == "north"].mean() < 3 < 9 < costs[X.site == "south"].mean()
    assert model.policy_.classify(X.iloc[0]).label == model.predict(X)[0]


def test_probabilities_are_doubles_that_sum_to_one(model):
    probabilities = model.predict_proba(table(200, seed=1)[0])
    assert probabilities.dtype == np.float64
    assert np.abs(probabilities.sum(axis=1) - 1).max() < 1e-12


def test_a_negative_seed_is_named():
    model = CostlyFeatureClassifier(random_state=-1, settings={"split_seed": 0})
    with pytest.raises(CwcfError, match="The seed must be a number of at least 0"):
        model.fit(*table(100))


def test_columns_match_by_name(model):
    X, _ = table(50, seed=2)
    shuffled = X[X.columns[::-1]].assign(extra=1)
    np.testing.assert_array_equal(model.predict_proba(shuffled), model.predict_proba(X))
    with pytest.raises(CwcfError, match="dear"):
        model.predict(X.drop(columns="dear"))


def numbers(count=100):
    X, y = table(count)
    return X.drop(columns="site") + 5, y


def test_after_a_fit_on_an_array_a_table_goes_by_position():
    X, y = numbers()
    model = CostlyFeatureClassifier([0, 0, 1], **TINY).fit(X.to_numpy(), y)
    wanted = model.predict_proba(X.to_numpy())
    assert len(np.unique(wanted)) > 10
    for frame in (X, pl.from_pandas(X), pa.table(X), X.set_axis(["x1", "x2", "x3"], axis=1)):
        with pytest.warns(UserWarning, match="was fitted without feature names"):
            np.testing.assert_array_equal(model.predict_proba(frame), wanted)
    own_names = X.set_axis(["x0", "x1", "x2"], axis=1)[["x2", "x0", "x1"]]
    np.testing.assert_array_equal(model.predict_proba(own_names), wanted)
    with pytest.raises(ValueError, match="expecting 3 features"), pytest.warns(UserWarning):
        model.predict(X.assign(extra=1))

    policy = model.policy_
    np.testing.assert_allclose(policy.classify_batch(X.to_numpy()).probabilities, wanted, atol=1e-6)
    assert policy.classify(X.to_numpy()[3]) == policy.classify(own_names.iloc[3])
    with pytest.raises(CwcfError, match="needs training's 3 values, not 4"):
        policy.classify([17, 1, 2, 3])


def test_after_a_fit_on_a_table_an_array_has_even_the_columns_that_were_left_out():
    X, y = numbers()
    model = CostlyFeatureClassifier(settings={**TINY["settings"], "ignore": "cheap"}).fit(X, y)
    with pytest.warns(UserWarning, match="does not have valid feature names"):
        np.testing.assert_array_equal(model.predict_proba(X.to_numpy()), model.predict_proba(X))


def test_a_truth_value_in_a_list_is_a_number_only_where_training_had_0_and_1():
    X, y = numbers()
    rows = X.assign(noise=X["noise"] > 5)[["noise", "cheap", "dear"]].to_numpy().tolist()
    model = CostlyFeatureClassifier([0, 0, 1], **TINY).fit(rows, y)
    wanted = model.predict_proba(np.array(rows[:9], float))
    np.testing.assert_array_equal(model.predict_proba(rows[:9]), wanted)
    with pytest.raises(CwcfError, match="'x1'.*True"):
        model.predict([[1, True, 5.0]])


def test_a_fit_that_fails_leaves_the_estimator_as_it_was(model):
    X, y = table(50)
    again, fresh = pickle.loads(pickle.dumps(model)), clone(model)
    for estimator in (again, fresh):
        before = dict(vars(estimator))
        with pytest.raises(CwcfError, match="dear"):
            estimator.fit(X.drop(columns="dear"), np.where(y == "ill", "z", "a"))
        assert vars(estimator).keys() == before.keys()
        assert all(vars(estimator)[name] is value for name, value in before.items())
    assert again.predict(X).tolist() == model.predict(X).tolist()


@pytest.mark.parametrize("output", ["default", "pandas"])
def test_a_policy_behind_a_scaler_takes_no_raw_values(output, tmp_path):
    X, y = numbers()
    scaler = StandardScaler().set_output(transform=output)
    pipeline = make_pipeline(scaler, CostlyFeatureClassifier(**TINY)).fit(X, y)
    policy = pickle.loads(pickle.dumps(pipeline))[-1].policy_
    for use in (
        lambda: policy.classify(X.iloc[0]),
        lambda: policy.classify_batch(X),
        lambda: policy.save(tmp_path / "policy.safetensors"),
        lambda: make_app(policy),
        policy.start,
    ):
        with pytest.raises(CwcfError, match=r"a Pipeline had changed \(standardscaler\)"):
            use()
    scaled = scaler.transform(X)
    decisions = policy.for_transformed().classify_batch(scaled)
    assert decisions.labels.tolist() == pipeline.predict(X).tolist()
    assert decisions.bought == pipeline[-1].decide(scaled).bought
    assert pipeline[-1].fit(X, y).policy_.start()


def test_a_scaler_is_noticed_from_within_a_search_and_in_regression():
    X, _ = numbers(250)
    search = GridSearchCV(CostlyFeatureRegressor(**TINY), {"lam": [0.1]}, cv=2)
    make_pipeline(MinMaxScaler(), make_pipeline(search)).fit(X, X["dear"] + X["noise"])
    with pytest.raises(CwcfError, match="minmaxscaler"):
        search.best_estimator_.policy_.start()


def halved_in_place(table):
    table["dear"] /= 2
    return table


@pytest.mark.parametrize(
    ("step", "form"),
    [(StandardScaler(copy=False), np.array), (FunctionTransformer(halved_in_place), pd.DataFrame)],
)
def test_a_step_that_changes_its_input_in_place_is_noticed(step, form):
    X, y = numbers()
    pipeline = make_pipeline(step, CostlyFeatureClassifier(**TINY)).fit(form(X), y)
    with pytest.raises(CwcfError, match="a Pipeline had changed"):
        pipeline[-1].policy_.start()


def test_a_fit_on_some_of_a_pipelines_rows_is_no_change_of_values():
    X, y = numbers()
    calibrated = CalibratedClassifierCV(CostlyFeatureClassifier(**TINY), cv=2)
    make_pipeline(SimpleImputer(), calibrated).fit(X, y)
    assert calibrated.calibrated_classifiers_[0].estimator.policy_.start()


@pytest.mark.parametrize(
    "step",
    [
        "passthrough",
        FunctionTransformer(),
        SimpleImputer().set_output(transform="pandas"),
        make_column_transformer(
            ("passthrough", ["dear", "cheap"]), verbose_feature_names_out=False
        ).set_output(transform="pandas"),
    ],
)
def test_steps_that_change_no_value_leave_the_policy_in_use(step):
    X, y = numbers()
    X.loc[0, "noise"] = np.nan
    pipeline = make_pipeline(step, CostlyFeatureClassifier(**TINY)).fit(X, y)
    assert (pipeline[-1].policy_.classify_batch(X[1:]).labels == pipeline.predict(X[1:])).all()


@pytest.mark.parametrize("costs", [np.array([0, 1, 10, 5]), pd.Series(COSTS)[::-1]])
def test_prices_in_other_forms(costs):
    X, y = table(50)
    model = CostlyFeatureClassifier(costs, **TINY).fit(X, y)
    assert model.policy_.prices == COSTS
    assert model.predict_proba(X.head(0)).shape == (0, 2)


def test_a_missing_label_is_refused():
    X, y = table(50)
    with pytest.raises(CwcfError, match="none missing"):
        CostlyFeatureClassifier().fit(X, [*y[1:], None])


def test_budgets():
    X, y = table(1500)
    model = CostlyFeatureClassifier(COSTS, mean_budget=10.5, effort=0.05).fit(X, y)
    assert 0 < model.policy_.facts.validation.cost <= 10.5
    with pytest.warns(UserWarning, match="can never buy .dear."):
        model = CostlyFeatureClassifier(COSTS, hard_budget=9, effort=0.05).fit(X, y)
    assert 0 < model.decide(X).costs.max() <= 9


def test_an_unpickled_model_predicts_without_torch_or_ray(model):
    X, _ = table(5)
    script = (
        "import pickle, sys; model, X = pickle.load(sys.stdin.buffer);"
        "model.frontier_, model.policy_for(mean_budget=3).classify_batch(X);"
        "print(*model.predict(X), *{'torch', 'ray'} & set(sys.modules))"
    )
    said = subprocess.check_output([sys.executable, "-c", script], input=pickle.dumps((model, X)))
    assert said.decode().split() == model.predict(X).tolist()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"lam": 0.1, "mean_budget": 3}, "not both"),
        ({"lam": -1}, "at least 0"),
        ({"recipe": "paper", "mean_budget": 3}, "one λ"),
        ({"recipe": "quick"}, "recipe"),
        ({"device": "gpu"}, "'cuda'"),
        ({"costs": [1, 2]}, "2 prices for 4 columns"),
        ({"costs": pd.DataFrame([COSTS])}, "^The price table needs the columns 'feature' and"),
        ({"costs": {**COSTS, "deer": 1}}, "deer"),
        ({"settings": {"mistake": {}}}, "Did you mean 'mistakes'"),
    ],
)
def test_refusals(options, message):
    with pytest.raises(CwcfError, match=message):
        CostlyFeatureClassifier(**options).fit(*table(50))
