"""Trees get a share in the answer where they know more than the network, on every route."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from cwcf_ray import CostlyFeatureClassifier, CostlyFeatureRegressor, Policy
from cwcf_ray.agents.predictors.blend import TreeBlend
from cwcf_ray.data.dataset import Rows
from cwcf_ray.training.fast.stopping.blending import blended
from cwcf_ray.training.fast.stopping.curve import HeldOut
from cwcf_ray.trees.conversion import from_nodes
from cwcf_ray.trees.trees import LEAF
from tests.export import support

QUICK = {"updates": 150, "width": 32, "cuts": 0}


def districts(count, seed):
    """A price jumps from one of 100 districts to the next, which a small network blurs."""
    random, levels = np.random.default_rng(seed), np.random.default_rng(0).normal(size=(10, 10))
    X = pd.DataFrame(random.random((count, 3)), columns=["north", "east", "noise"])
    north, east = (10 * X[["north", "east"]].to_numpy().T).astype(int)
    return X, 3 * X.north + 3 * X.east + levels[north, east] + random.normal(0, 0.2, count)


def fitted(kind, labels=lambda y: y, trees=True, **options):
    X, y = districts(2500, 1)
    settings = {"fast": QUICK | {"trees": trees}}
    return kind(lam=0.01, settings=settings, random_state=0, **options).fit(X, labels(y))


@pytest.fixture(scope="module")
def regressor():
    return fitted(CostlyFeatureRegressor)


@pytest.fixture(scope="module")
def classifier():
    return fitted(CostlyFeatureClassifier, lambda y: np.digitize(y, [2, 4]), max_rounds=2)


def test_trees_find_the_detail_and_the_figures_still_hold(regressor):
    X, y = districts(4000, 2)
    alone = fitted(CostlyFeatureRegressor, trees=False)
    assert alone.policy_.agent.trees is None
    error = 1 - regressor.score(X, y)
    assert error < 0.7 * (1 - alone.score(X, y))
    assert error == pytest.approx(regressor.policy_.facts.validation.error, rel=0.2)
    low, high = regressor.predict_interval(X).T
    assert y.between(low, high).mean() == pytest.approx(0.9, abs=0.03)


def test_a_case_that_knows_nothing_gets_the_mean(regressor):
    assert regressor.policy_.start().decision().label == pytest.approx(3.08, abs=0.25)


def test_a_table_that_is_smooth_gets_no_trees():
    random = np.random.default_rng(0)
    X = random.normal(size=(1500, 4))
    model = CostlyFeatureRegressor(lam=0.01, effort=0.5, random_state=0)
    assert model.fit(X, X.sum(axis=1) + random.normal(size=1500)).policy_.agent.trees is None


@pytest.mark.parametrize("name", ["regressor", "classifier"])
def test_a_live_case_a_saved_policy_and_an_export_answer_as_a_table_does(request, tmp_path, name):
    model, X = request.getfixturevalue(name), districts(100, 3)[0]
    model.policy_.save(tmp_path / "saved.policy")
    policy, expected = Policy.load(tmp_path / "saved.policy"), model.decide(X)
    assert getattr(policy.agent, "single", policy.agent).trees.share > 0
    live = [policy.classify(row).label for row in X.to_dict("records")]
    assert live == pytest.approx(expected.labels, abs=1e-4)
    fails = np.random.default_rng(0).random(X.shape) < 0.1
    support.check(policy, X, support.exported(policy), np.zeros(X.shape), fails)


def test_a_blend_by_hand():
    # Two members of one stump each. A value that isn't known goes left.
    children = np.array([[1, 2], [0, 0], [0, 0], [4, 5], [0, 0], [0, 0]])
    columns, numbers = np.array([0, LEAF, LEAF] * 2), np.array([0.5, 2, 4, 0.5, 6, 12])
    trees = from_nodes(np.array([0, 3]), children, columns, numbers, np.ones(6, bool)).trees
    blend = TreeBlend(
        trees, np.array([1, 1]), np.array([[1.0, 0]]), np.array([True, False]), share=0.25
    )
    values, known = np.ones((2, 1), np.float32), np.array([[True], [False]])
    own = blend.outputs(values, known)
    assert own.tolist() == [[8, 0], [4, 0]]
    assert blend.member(1).outputs(values, known).tolist() == [[12, 0], [6, 0]]
    assert blend.mixed(np.full((2, 2), 4.0), own).tolist() == [[5, 4], [4, 4]]


def test_held_out_rows_choose_the_kind_of_trees_and_a_mean_of_members_gives_them_more(regressor):
    agent, (X, y) = regressor.policy_.agent, districts(2000, 4)
    rows = Rows(X.to_numpy(np.float32), y.to_numpy())
    parts = [
        HeldOut(member, rows, agent.encoding.encode(rows.values))
        for member in replace(agent, trees=None).members()
    ]
    good, stops = agent.trees, np.array([agent.stop_lambda])
    backwards = replace(good, places=-good.places)
    assert blended([backwards], parts, stops) is None
    for kinds in ([good, backwards], [backwards, good]):
        trees, members = blended(kinds, parts, stops)
        assert trees.places is good.places
    # Noisy trees get a small share, which leaves room for more.
    noise = np.random.default_rng(0).normal(0, 0.05, len(good.trees.numbers)) * ~good.trees.is_split
    noisy = replace(
        good, trees=replace(good.trees, numbers=(good.trees.numbers + noise).astype("f4"))
    )
    trees, members = blended([noisy], parts, stops)
    assert trees.share == pytest.approx(members[0].agent.trees.share + 0.2)
    trees, members = blended([noisy.member(0)], parts[:1], stops)
    assert trees.share == members[0].agent.trees.share < 0.8
