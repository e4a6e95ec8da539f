"""Squared error, intervals and scores by hand, and reading a numeric label."""

import json

import numpy as np
import pyarrow as pa
import pytest

from cwcf_ray import CwcfError, make_environment
from cwcf_ray.agents.rollout import Outcomes
from cwcf_ray.data.dataset import Rows
from cwcf_ray.problem.loading import fingerprint, load_problem
from cwcf_ray.results.metrics.scores import score_rows
from cwcf_ray.settings.problem import ProblemSettings
from cwcf_ray.tasks.regression.belief import Scale, fit_stretch, fit_stretch_and_shift, stretched
from cwcf_ray.tasks.regression.task import Regression
from tests.regression.houses import covered, houses


def rows_of(labels, weights=None):
    return Rows(np.zeros((len(labels), 1)), np.array(labels, float), weights)


def load(data=None, labels=None, **settings):
    return load_problem(ProblemSettings.parse(settings), data=data, labels=labels)


def test_error_is_the_squared_miss_over_the_training_variance():
    train = rows_of([0, 4, 4, 8], np.array([2, 0, 0, 2.0]))
    task = Regression(Scale.of(train), 0.9)
    assert (task.scale.mean, task.scale.deviation) == (4, 4)
    assert task.losses(rows_of([2, 12]), np.array([4.0, 4.0])).tolist() == [0.25, 4]
    assert task.losses(train, np.full(4, task.decide(task.prior(train)))).mean() == 1


@pytest.mark.parametrize(("labels", "low"), [([0, 8], 0), ([-1, 7], 3 - 4 * 1.6449)])
def test_an_interval_is_negative_only_if_some_label_was(labels, low):
    task = Regression(Scale.of(rows_of(labels)), 0.9)
    high = np.mean(labels) + 4 * 1.6449
    assert task.intervals(np.array([0.0, 1.0])) == pytest.approx([low, high], abs=1e-3)


def test_a_purchase_is_worth_its_fall_in_squared_error():
    task = Regression(Scale.of(rows_of([-1, 1])), 0.9)
    before, after, taught = np.array([[[1.0, 0]], [[3.0, 0]], [[0.0, 0]]])
    assert task.fall_in_loss(before, after, taught) == 1 - 9
    assert task.fall_in_loss(before, after, after) == 4


def test_calibrated_intervals_cover_a_skewed_label_and_miss_each_end_alike():
    task, random = Regression(Scale.of(rows_of([-1, 1])), 0.8), np.random.default_rng(0)
    beliefs, shares = np.tile([0.0, 25.0], (500, 1)), []
    for _ in range(300):
        held, new = random.exponential(size=29) - 1, random.exponential(size=500) - 1
        fitted = fit_stretch_and_shift(beliefs[:29], held, 0.8)
        low, high = task.intervals(stretched(beliefs, *fitted)).T
        even = stretched(beliefs, fit_stretch(beliefs[:29], held, 0.8), 0)
        shares.append([(new < low).mean(), (new > high).mean(), covered(task.intervals(even), new)])
    assert np.mean(shares, axis=0) == pytest.approx([0.1, 0.1, 0.8], abs=0.015)


def test_scores_by_hand():
    spec = load(*houses(100), task="regression").spec
    scale = spec.task.scale
    answers, rows = np.full(4, scale.mean), rows_of(scale.mean + np.array([0, -1, 1, 10.0]))
    beliefs = np.tile([0, (1 / scale.deviation) ** 2], (4, 1))
    scores = score_rows(spec, rows, Outcomes(answers, beliefs, np.ones(4), np.zeros((4, 1), int)))
    assert scores.error.value == pytest.approx(25.5 / scale.deviation**2)
    assert scores.number.root_mean_squared_error == pytest.approx(25.5**0.5)
    assert scores.number.mean_absolute_error == pytest.approx(3)
    assert scores.number.coverage.value == 0.75
    assert scores.number.interval_width == pytest.approx(2 * 1.6449, abs=1e-3)


@pytest.mark.parametrize(
    ("separator", "written"),
    [(",", lambda y: f'"${y:,.2f}"'), (";", lambda y: f"{y:.2f}".replace(".", ","))],
)
def test_a_label_as_people_write_it_is_the_same_number(tmp_path, separator, written):
    labels = 1e9 + np.arange(60) / 4
    lines = [f"x{separator}y", *(f"{x}{separator}{written(y)}" for x, y in enumerate(labels))]
    path = tmp_path / "table.csv"
    path.write_text("\n".join([*lines, f"60{separator}", f"61{separator}-999"]), encoding="utf-8")
    settings = {"data": path, "label": "y", "task": "regression", "missing": "y=-999"}
    problem = load_problem(ProblemSettings.parse(settings))
    assert "Left out 2 rows with a blank label. To use them, fill it in." in problem.data.warnings
    clean = load(pa.table({"x": np.arange(60)}), labels, task="regression")
    assert fingerprint(problem) == fingerprint(clean)
    assert np.isin(problem.data.test.labels, labels).all()


def test_splits_keep_each_range_of_the_label_in_proportion():
    data = load(houses(1000)[0], np.arange(1000.0), task="regression").data
    assert np.bincount((data.test.labels // 100).astype(int)).tolist() == [20] * 10


def test_many_numbers_still_train_as_classes_with_an_offer():
    X, ages = houses(600)[0], np.arange(600) % 30
    problem = load(X, ages)
    assert len(problem.spec.schema.classes) == 30
    assert any("--task regression" in line for line in problem.data.warnings)
    for quiet in (load(X, ages, task="classification"), load(X, ages % 10)):
        assert not any("regression" in line for line in quiet.data.warnings)
    with pytest.raises(CwcfError, match=r"600 distinct values.*--task regression"):
        load(*houses(600))


def test_too_few_rows_for_an_interval_are_counted():
    data = load(*houses(200), task="regression", coverage=0.99).data
    (warning,) = data.warnings
    assert f"only {len(data.validation)} validation rows" in warning
    assert "takes 199" in warning


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"min_recall": "a=0.9", "refer_cost": 1}, "combined with --min-recall or --refer-cost"),
        ({"class_weights": "balanced", "positive": "a"}, "with --class-weights or --positive"),
        ({"mistakes": "costs.csv"}, "--task regression can't be combined with --mistakes"),
        ({"task": None, "coverage": 0.8}, "--coverage goes with --task regression"),
        ({"label": "kind"}, "should hold numbers.*Regression needs a numeric label"),
        ({"label": "same"}, "only one class or label value"),
    ],
)
def test_refusals(settings, message):
    X, y = houses(50)
    with pytest.raises(CwcfError, match=message):
        load(X.assign(label=y, same=1), **{"task": "regression", **settings})


def test_an_environment_is_refused():
    X, y = houses(50)
    with pytest.raises(CwcfError, match="can't do regression"):
        make_environment(X.assign(label=y), task="regression")


def test_inspect_describes_the_number_and_a_leak(cwcf, tmp_path):
    X, y = houses(1000)
    X.assign(price=y, tax=y / 10).to_csv(tmp_path / "houses.csv", index=False)
    command = "inspect", tmp_path / "houses.csv", "--label", "price", "--task", "regression"
    facts = json.loads(cwcf(*command, "--json")[1])
    assert facts["number"]["mean"] == pytest.approx(y.mean(), abs=1)
    assert facts["number"]["deviation"] == pytest.approx(y.std(), abs=1)
    said = cwcf(*command)[1]
    assert "deviation" in said
    assert "Gives the label away, almost without error: 'tax'" in said


def test_an_ensemble_is_narrower_than_a_member_by_their_disagreement():
    # Each states a deviation of 1, stretched to 5. Their means have a variance of 4.
    task, outputs = Regression(Scale.of(rows_of([-1, 1])), 0.9), np.array([[[-2.0, 0]], [[2, 0]]])
    assert task.temperature_of_mean(outputs, 5) == pytest.approx((25 - 4) ** 0.5)
    assert task.temperature_of_mean(outputs[[0, 0]], 5) == 5
