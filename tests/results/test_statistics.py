import numpy as np
import pytest
from scipy import stats

from cwcf_ray.agents.rollout import Outcomes
from cwcf_ray.data.dataset import Rows
from cwcf_ray.intervals import fold_interval, mean_interval, share_interval
from cwcf_ray.problem.prices import Feature
from cwcf_ray.results.metrics.scores import score_rows
from cwcf_ray.results.metrics.usage import measure_usage
from tests.results.support import make_problem


@pytest.mark.parametrize("right", [0, 1, 17, 39, 40])
def test_accuracy_gets_wilsons_interval(right):
    expected = stats.binomtest(right, 40).proportion_ci(method="wilson")
    interval = share_interval((np.arange(40) < right) * 1.0)
    assert (interval.low, interval.high) == pytest.approx(tuple(expected))


def test_the_interval_of_differences_is_the_paired_t_interval():
    first, second = np.random.default_rng(0).normal(size=(2, 12))
    interval = mean_interval(first - second)
    expected = stats.ttest_rel(first, second).confidence_interval()
    assert (interval.low, interval.high) == pytest.approx(tuple(expected))


@pytest.mark.parametrize("interval", [mean_interval, share_interval])
def test_repeating_a_patients_row_does_not_narrow_an_interval(interval):
    values = (np.arange(30) % 3 == 0) * 1.0
    repeated = interval(np.repeat(values, 10), np.repeat(np.arange(30) * 7, 10))
    assert repeated.model_dump() == pytest.approx(interval(values).model_dump())


def test_the_interval_of_a_weighted_error_covers_the_truth():
    random = np.random.default_rng(0)
    draws = random.choice([0, 0.005, 1], (400, 1000), p=[0.895, 0.1, 0.005])
    truth = 0.1 * 0.005 + 0.005
    assert np.mean([e.low <= truth <= e.high for e in map(share_interval, draws)]) > 0.93


def test_folds_that_share_training_rows_get_a_wider_interval():
    # Variance 2.5, and 1/5 + 1/4 in place of 1/5.
    interval = fold_interval([1, 2, 3, 4, 5], folds=5)
    assert interval.high - 3 == pytest.approx(2.776445 * (2.5 * 0.45) ** 0.5)


def test_scores_worked_by_hand():
    spec = make_problem(np.zeros((4, 2)), [0, 1, 0, 1], loss=[[0, 0.25], [1, 0]]).spec
    rows = Rows(np.zeros((5, 2)), np.array([0, 0, 0, 1, 1]), np.array([2, 1, 0.5, 0.5, 1]))
    positive = np.array([0.8, 0.1, 0.2, 0.3, 0.9])
    outcomes = Outcomes(
        np.array([1, 0, 0, 0, 1]),
        np.column_stack([1 - positive, positive]),
        np.array([1.0, 2, 0, 1, 1]),
        np.array([[0, -1], [0, 1], [-1, -1], [1, -1], [1, -1]]),
    )
    scores = score_rows(spec, rows, outcomes)
    assert scores.accuracy.value == 0.6
    assert scores.error.value == pytest.approx((2 * 0.25 + 0.5 * 1) / 5)
    assert (scores.cost.value, scores.largest_cost, scores.purchases) == (1, 2, 1)
    assert scores.confusion == [[2, 1], [1, 1]]
    assert scores.recall == scores.precision == [2 / 3, 1 / 2]
    # The positives rank first and third.
    assert scores.pr_auc == pytest.approx((1 + 2 / 3) / 2)
    assert scores.never_predicted == []


def test_usage_worked_by_hand():
    features = [Feature(name="a", columns=(0,)), Feature(name="panel", columns=(1, 2))]
    spec = make_problem(np.zeros((4, 3)), [0, 1, 0, 1], features=features).spec
    nan = np.nan
    values = np.array([[1, nan, nan], [9, nan, nan], [9, nan, 3], [9, 2, 3]])
    purchases = np.array([[0, -1], [0, 1], [0, 1], [0, 1]])
    outcomes = Outcomes(np.array([0, 1, 1, 1]), np.zeros((4, 2)), np.zeros(4), purchases)
    usage = measure_usage(spec, values, outcomes)

    uses = [(u.feature, u.share, u.mean_position, u.missing_share) for u in usage.features]
    assert uses == [(0, 1, 1, 0), (1, 0.75, 2, 1 / 3)]
    assert (usage.histogram, usage.missing_share) == ((0, 1, 3), 1 / 7)
