"""Row weights steer the decisions, and leave the stated probabilities the classes' own."""

import pickle

import numpy as np
import pytest
from scipy.special import expit

from cwcf_ray import CostlyFeatureClassifier, Policy
from cwcf_ray.agents.rollout import play
from cwcf_ray.baselines.job import Job, run_baseline
from cwcf_ray.decision.rule import DecisionRule
from cwcf_ray.settings.baselines import BaselineSettings
from tests.results.support import TRAINING, counting_problem, make_problem, priced, scripted


def payments(count, seed):
    """x1 tells of fraud. x0, the amount, doesn't, but a missed fraud loses it."""
    random = np.random.default_rng(seed)
    values = random.normal(size=(count, 2)).astype(np.float32)
    truth = expit(2 * values[:, 1] - 3)
    fraud = random.random(count) < truth
    weights = np.where(fraud, 4 * np.exp(values[:, 0]), 1)
    return values, fraud.astype(int), weights / weights.mean(), truth


@pytest.fixture(scope="module", params=["fast", "subset", "waterfall"])
def weighted(request, tmp_path_factory):
    from cwcf_ray.storage.folder import RunFolder

    values, labels, weights, _ = payments(10_000, 0)
    if request.param == "fast":
        model = CostlyFeatureClassifier([0, 1], lam=0.001, effort=0.08)
        return model.fit(values, labels, sample_weight=weights).policy_
    problem = make_problem(values, labels, weights=weights, features=priced(0, 1))
    folder = RunFolder(tmp_path_factory.mktemp("run"))
    result = run_baseline(folder, "key", request.param, Job(problem, BaselineSettings(), TRAINING))
    best = min(result.points, key=lambda point: point.validation.error.value)
    return Policy(folder.read(best.policy))


def test_probabilities_are_true_for_small_and_large_weights_alike(weighted):
    values, _, _, truth = payments(6000, 1)
    stated = play(weighted.agent, values)
    beliefs = play(weighted.agent.with_rule(DecisionRule(weighted.agent.spec.task)), values)
    assert (stated.predictions == beliefs.predictions).all()
    assert beliefs.probabilities[:, 1].mean() > 2 * truth.mean()
    for rows in (values[:, 0] < -0.5, values[:, 0] > 0.5):
        assert stated.probabilities[rows, 1].mean() == pytest.approx(truth[rows].mean(), rel=0.2)


def test_every_way_of_predicting_states_the_same(weighted):
    policy, values = pickle.loads(pickle.dumps(weighted)), payments(20, 2)[0]
    expected = play(weighted.agent, values).probabilities
    batch = policy.classify_batch(lambda name, rows: values[rows, int(name[1])], len(values))
    np.testing.assert_allclose(batch.probabilities, expected, atol=1e-4)
    for row, stated in zip(values.tolist(), expected, strict=True):
        one = policy.classify({"x0": row[0], "x1": row[1]}.get)
        np.testing.assert_allclose(list(one.probabilities.values()), stated, atol=1e-4)


@pytest.mark.parametrize("weights", [None, np.ones(1600)])
def test_without_unequal_weights_a_policy_is_left_alone(weights):
    problem = counting_problem(weights=weights)
    point = scripted(problem, 10, 1)
    assert point.with_fitted_rule(problem) is point
