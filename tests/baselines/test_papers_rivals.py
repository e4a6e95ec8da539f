"""What Adapt-Gbrt and BudgetPrune must respect, as the other baselines do."""

import numpy as np
import pytest

from cwcf_ray.baselines.job import Job, run_baseline
from cwcf_ray.baselines.time_cap import TimeCap, coarse_to_fine
from cwcf_ray.data.schema import Column
from cwcf_ray.settings.baselines import BaselineSettings
from tests.results.support import TRAINING, make_problem, priced, switch_table


@pytest.fixture(params=["adapt-gbrt", "budget-prune"])
def run(request, folder, monkeypatch):
    """With coarse grids, for speed."""
    monkeypatch.setattr("cwcf_ray.baselines.lazy.adapt_gbrt._STEP", 5)
    monkeypatch.setattr("cwcf_ray.baselines.lazy.adapt_gbrt._SHARES", (0.3,))
    monkeypatch.setattr("cwcf_ray.baselines.lazy.adapt_gbrt._ALTERNATIONS", 1)
    monkeypatch.setattr("cwcf_ray.baselines.lazy.budget_prune._STEP", 3)

    def run(problem, **settings):
        job = Job(problem, BaselineSettings(**settings), TRAINING)
        return run_baseline(folder, "key", request.param, job)

    return run


def least_cost(result, accuracy):
    return min(p.test.cost.value for p in result.points if p.test.accuracy.value > accuracy)


def test_a_cheap_copy_stands_in_for_a_dear_feature(run):
    random = np.random.default_rng(0)
    values = random.normal(size=(1000, 4))
    values[:, 3] = values[:, 0] + 0.1 * values[:, 3]
    problem = make_problem(values, values[:, 0] > 0, features=priced(50, 1, 1, 1))
    assert least_cost(run(problem), 0.93) == 1


def test_free_and_unavailable_features_cost_nothing_and_a_gap_can_tell(run):
    random = np.random.default_rng(0)
    values = random.normal(size=(1000, 2))
    missing = np.arange(1000) % 5 == 0
    labels = missing | (values[:, 0] > 1) | (values[:, 1] > 1)
    values[missing, 1] = np.nan
    columns = [Column(name="x0"), Column(name="x1", missing_is_unavailable=True)]
    result = run(make_problem(values, labels, columns=columns, features=priced(0, 1)))
    assert 0.5 < least_cost(result, 0.97) <= max(p.test.cost.value for p in result.points) <= 0.8


@pytest.mark.parametrize("count", [8, 100])
def test_categories_are_learned_and_identifiers_are_not(run, count):
    values = np.random.default_rng(0).integers([count, 700], size=(1600, 2))
    columns = [
        Column(name=f"x{i}", kind="categorical", categories=tuple(map(str, range(size))))
        for i, size in enumerate((count, 700))
    ]
    assert least_cost(run(make_problem(values, values[:, 0] % 2, columns=columns)), 0.95) == 1


@pytest.mark.parametrize("by", ["matrix", "row weights"])
def test_the_price_of_mistakes_drives_the_answers(run, by):
    # The rare class is never the likelier one, so only its price makes it worth predicting.
    random = np.random.default_rng(0)
    values = random.normal(size=(2400, 2))
    labels = (values[:, 0] > 1) & (random.random(2400) < 0.3)
    weights = np.where(labels, 30, 1) / np.where(labels, 30, 1).mean()
    dear = {"loss": [[0, 1 / 30], [1, 0]]} if by == "matrix" else {"weights": weights}
    points = run(make_problem(values, labels, **dear)).points
    best = min(points, key=lambda point: (point.validation.error.value, point.test.cost.value))
    assert best.test.recall[1] > 0.85 and best.test.recall[0] > 0.8


def test_rows_of_no_weight_teach_nothing(run):
    values = switch_table(800)[0]
    counted = (np.arange(800) % 4 == 0) | (np.arange(800) >= 400)
    labels = (values[:, 0] > 0) == counted
    assert least_cost(run(make_problem(values, labels, weights=1.0 * counted)), 0.95) == 1


def test_a_hard_budget_is_refused_by_name(run):
    result = run(make_problem(*switch_table(), hard_budget=2))
    assert not result.points and "hard budget" in result.notes[0]


def test_out_of_time_it_still_answers_and_says_so(run):
    result = run(make_problem(*switch_table(2400)), seconds=1e-9, rows=1000)
    assert len(result.points) == 1
    assert result.notes[0] == "It learned from about 1,000 of 1,200 rows."
    assert "cap of 1e-09 CPU seconds" in result.notes[1]


@pytest.mark.parametrize("costs", [(1, 1, 1), (0, 0, 0)])
@pytest.mark.parametrize("labels", [[0, 0, 0, 1] * 10, [0] * 20 + [0, 0, 0, 1] * 5])
def test_useless_columns_and_a_class_that_training_lacks_are_survived(run, costs, labels):
    values = np.tile([1.0, np.nan, 2.0], (40, 1))
    result = run(make_problem(values, labels, features=priced(*costs)))
    assert {(p.test.accuracy.value, p.test.cost.value) for p in result.points} == {(0.7, 0)}


def test_short_of_time_the_jobs_that_were_done_span_the_range(monkeypatch):
    clock = [0.0]
    monkeypatch.setattr("time.process_time", lambda: clock[0])
    cap, done = TimeCap(60), []
    for job in cap.until(25, coarse_to_fine(range(7))):
        done.append(job)
        clock[0] += 10
    assert done == [3, 1, 5] and cap.skipped == 4
    assert sorted(coarse_to_fine(range(10))) == [*range(10)]
