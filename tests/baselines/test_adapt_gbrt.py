import numpy as np
import pytest
from scipy.special import expit

from cwcf_ray.baselines.job import Job, run_baseline
from cwcf_ray.baselines.lazy.adapt_gbrt import GatedTrees
from cwcf_ray.baselines.lazy.forest import Forest
from cwcf_ray.baselines.lazy.gated_boosting import GatedBoosting, assign
from cwcf_ray.baselines.time_cap import TimeCap
from cwcf_ray.problem.prices import Feature
from cwcf_ray.settings.baselines import BaselineSettings
from tests.results.support import TRAINING, make_problem, priced, switch_table


def job_of(problem):
    return Job(problem, BaselineSettings(), TRAINING)


def boosting_of(problem):
    return GatedBoosting(problem, job_of(problem).rows(), 0, TimeCap(600))


def test_assignments_keep_their_odds_ratio_and_meet_the_share():
    # Odds of 1 and 9, divided by 3, are shares of 1/4 and 3/4.
    odds = np.log([1, 9])
    np.testing.assert_allclose(assign(odds, np.ones(2), 1 / 2), [1 / 4, 3 / 4])
    np.testing.assert_allclose(assign(odds, np.array([3, 1]), 3 / 8), [1 / 4, 3 / 4])


@pytest.mark.usefixtures("quickly")
def test_a_row_pays_for_the_gate_and_for_the_model_that_answers():
    values = np.random.default_rng(0).normal(size=(2000, 4))
    # Only the gate needs x0, only the cheap trees x1, and only the forest x2.
    labels = np.where(values[:, 0] > 0, values[:, 2], values[:, 1]) > 0
    job = job_of(make_problem(values, labels, features=priced(1, 2, 4, 8)))
    boosting = boosting_of(job.problem)
    only_x2 = boosting.inputs.reading(np.array([2]))
    forest = Forest(job.problem.spec, job.rows(), only_x2, 0, job.cap, 60)
    model, _ = boosting.boost(1.0 * (boosting.train.values[:, 0] > 0), 0.1, 2, 60)
    test = job.problem.data.test
    outcomes = GatedTrees(job.problem.spec, model, forest).play(5, test.values)
    clear = np.abs(test.values[:, 0]) > 0.05
    expected = np.where(test.values[:, 0] > 0, 1 + 4, 1 + 2)
    assert outcomes.costs[clear].tolist() == expected[clear].tolist()
    cheap = outcomes.costs == 3
    scores = model.booster.predict(test.values[cheap], num_iteration=5, raw_score=True)
    beliefs = expit(scores[:, 1] + model.offsets[1])
    np.testing.assert_allclose(outcomes.probabilities[cheap, 1], beliefs)
    costly = forest.play(forest.splitting, test.values).probabilities
    np.testing.assert_allclose(outcomes.probabilities[~cheap], costly[~cheap])


@pytest.mark.parametrize(
    ("features", "read"),
    [
        (priced(1, 1), [True, False]),
        (priced(1, 0), [True, True]),
        ([Feature(name="panel", columns=(0, 1))], [True, True]),
        (
            [Feature(name=f"x{i}", columns=(i,), group="g", discounted_cost=0.001) for i in (0, 1)],
            [True, True],
        ),
    ],
    ids=["apart", "free", "bundle", "group"],
)
@pytest.mark.usefixtures("quickly")
def test_a_weak_column_is_read_once_a_strong_one_has_paid_for_it(features, read):
    values = np.random.default_rng(0).normal(size=(2000, 2))
    problem = make_problem(values, values[:, 0] + 0.2 * values[:, 1] > 0, features=features)
    model, _ = boosting_of(problem).boost(np.zeros(1000), 0.3, 8, 60)
    assert (model.booster.feature_importance() > 0).tolist() == read


@pytest.mark.usefixtures("quickly")
def test_the_gate_buys_the_dear_feature_only_for_the_rows_that_need_it(folder, monkeypatch):
    monkeypatch.setattr("cwcf_ray.baselines.lazy.adapt_gbrt._STEP", 4)
    monkeypatch.setattr("cwcf_ray.baselines.lazy.adapt_gbrt._ALTERNATIONS", 3)
    random = np.random.default_rng(0)
    values = random.normal(size=(1600, 2))
    labels = np.where(np.abs(values[:, 0]) > 0.3, values[:, 0], values[:, 1]) > 0
    job = job_of(make_problem(values, labels, features=priced(1, 10)))
    points = run_baseline(folder, "key", "adapt-gbrt", job).points
    gated = [p for p in points if "share" in p.detail and "share 0," not in p.detail]
    # A quarter of the rows need x1.
    assert any(p.test.accuracy.value > 0.97 and p.test.cost.value < 4 for p in gated)


def test_it_says_that_it_is_for_two_classes(folder):
    values = switch_table()[0]
    job = job_of(make_problem(values, np.digitize(values[:, 0], [-1, 1])))
    result = run_baseline(folder, "key", "adapt-gbrt", job)
    assert not result.points
    assert result.notes == ("It is for two classes, not 3, so it was left out.",)
