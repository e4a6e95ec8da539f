"""The user's own model: what it is given, what is refused, and what the policy learns from it."""

import pickle

import numpy as np
import pandas as pd
import pytest
from lightgbm import LGBMClassifier
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.compose import make_column_transformer
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from sklearn.svm import SVC

from cwcf_ray import CostlyFeatureClassifier, CwcfError
from cwcf_ray.problem.loading import load_problem
from cwcf_ray.settings.problem import ProblemSettings
from cwcf_ray.training.fast.preparation.analysis import analyse
from cwcf_ray.training.options import checked_options
from cwcf_ray.training.registry import RECIPES
from tests.support import make_training


def clinic(count=400):
    """The label follows the ward. One dose is missing."""
    random = np.random.default_rng(0)
    ward = random.choice(["east", "west", "north"], count)
    table = pd.DataFrame({"ward": ward, "dose": random.normal(50, 5, count)})
    table.loc[::50, "dose"] = np.nan
    labels = np.where((ward == "west") ^ (random.random(count) < 0.1), "ill", "well")
    return table, labels


@pytest.fixture(scope="module")
def problem():
    table, labels = clinic()
    return load_problem(ProblemSettings(), data=table, labels=labels)


def checked(problem, model=None, may_fail=(), recipes=RECIPES):
    return checked_options(problem, recipes, model, may_fail)


class Bare:
    """No scikit-learn base, no probabilities, only arrays, and only numbers for classes."""

    def fit(self, X, y):
        self.line = np.linalg.lstsq(X[:, :3], y.astype(float))[0]

    def predict(self, X):
        return (X[:, :3] @ self.line > 0.5).astype(int)


@pytest.mark.parametrize(
    "model",
    [
        LogisticRegression(max_iter=1000),
        RandomForestClassifier(10, min_samples_leaf=10),
        make_pipeline(StandardScaler(), SVC()),
        make_pipeline(make_column_transformer((OneHotEncoder(), ["ward"])), LogisticRegression()),
        LGBMClassifier(n_estimators=10, verbosity=-1, n_jobs=1),
        Bare(),
    ],
    ids=["linear", "forest", "no-probabilities", "by-name", "lightgbm", "bare"],
)
def test_any_usual_estimator_learns_from_categories_and_gaps(problem, model):
    before, data = pickle.dumps(model), problem.data
    own = checked(problem, model).model
    beliefs = own.fit(data.train, 0)(data.test.values)
    assert (beliefs.argmax(axis=1) == data.test.labels).mean() > 0.8
    assert np.array_equal(own.fit(data.train, 0)(data.test.values), beliefs)
    assert pickle.dumps(model) == before


def test_the_rows_weights_reach_the_last_step_of_a_pipeline():
    table, labels = clinic()
    weights = np.where(labels == "ill", 100.0, 1)
    problem = load_problem(ProblemSettings(), data=table, labels=labels, weights=weights)
    own = checked(problem, make_pipeline(StandardScaler(), LogisticRegression())).model
    assert (own.fit(problem.data.train, 0)(problem.data.test.values)[:, 0] > 0.5).all()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"model": SVC}, r"an instance, as in SVC\(\)"),
        ({"model": StandardScaler()}, "methods fit and predict"),
        ({"model": LinearRegression()}, "a classifier, not a LinearRegression"),
        ({"model": SVC(C=-1)}, "The model failed with InvalidParameterError: The 'C'"),
        ({"model": "nowhere.py:make"}, "There is no file 'nowhere.py'"),
        ({"model": SVC(), "recipes": RECIPES[1:]}, "paper recipe can't use --model"),
        ({"may_fail": ("dose",), "recipes": RECIPES[1:]}, "paper recipe can't use --may-fail"),
        ({"may_fail": ("doze",)}, "'doze', which is no feature. Did you mean 'dose'"),
    ],
)
def test_what_cannot_work_is_refused_in_one_line(problem, options, message):
    with pytest.raises(CwcfError, match=message) as refusal:
        checked(problem, **options)
    assert "\n" not in str(refusal.value)


def test_features_that_may_fail_are_named_in_any_usual_way(problem):
    for names in (("Dose, ward",), ("dose", "ward", "dose"), ("all",)):
        assert checked(problem, may_fail=names).may_fail == ("ward", "dose")


def test_a_model_that_learns_rows_by_heart_teaches_nothing():
    random = np.random.default_rng(0)
    table, labels = random.random((400, 4)), random.integers(2, size=400)
    problem = load_problem(ProblemSettings(), data=table, labels=labels)
    options = checked(problem, RandomForestClassifier(10, bootstrap=False))
    found = analyse(problem, options.added_to(make_training([0.01])))
    assert found.synthetic is None and np.abs(found.beliefs - 0.5).max() < 0.25


def in_phase(values):
    return np.sin(7 * (values[:, 2] + values[:, 5])) > 0


class KnowsTheWave(ClassifierMixin, BaseEstimator):
    """Knows the formula, and learns only which class is which."""

    def fit(self, X, y):
        self.inner_ = LogisticRegression().fit(in_phase(np.asarray(X))[:, None], y)
        self.classes_ = self.inner_.classes_
        return self

    def predict_proba(self, X):
        return self.inner_.predict_proba(in_phase(np.asarray(X))[:, None])


def test_a_model_that_knows_what_few_rows_cannot_show_improves_the_policy(tmp_path):
    values = np.random.default_rng(0).uniform(-1, 1, (2200, 10))
    labels = in_phase(values)

    def objective(model):
        fitted = CostlyFeatureClassifier(model=model, effort=0.4).fit(values[:200], labels[:200])
        fitted.policy_.save(tmp_path / "policy.safetensors")
        assert b"KnowsTheWave" not in (tmp_path / "policy.safetensors").read_bytes()
        cost = np.mean([len(bought) for bought in fitted.decide(values[200:]).bought])
        return 1 - fitted.score(values[200:], labels[200:]) + 0.01 * cost

    assert objective(KnowsTheWave()) < 0.15 < 0.3 < objective(None)
