"""A blank in a priced feature was not ordered, and is filled from like rows."""

import numpy as np
import pandas as pd
import pytest

from cwcf_ray import CwcfError
from cwcf_ray.problem.loading import fingerprint
from cwcf_ray.problem.records.mixture import Mixture
from cwcf_ray.problem.records.reading import with_blanks_as_results
from cwcf_ray.settings.baselines import CrossValidationSettings
from cwcf_ray.sweeps.trials.cross_validation import fold_problem
from tests.records.clinic import HIGH, PRICES, load, patients, records

COMPLETE = patients()
RECORDS = records(COMPLETE)
AGE, SCREEN, PANEL, SCAN = range(4)


@pytest.fixture(scope="module")
def problem():
    return load(RECORDS)


def test_every_row_and_every_recorded_value_is_kept_and_no_blank_is_left(problem):
    for name, rows in problem.data.parts.items():
        recorded = RECORDS[RECORDS["split"] == name][list(PRICES)].to_numpy(np.float32)
        np.testing.assert_array_equal(rows.as_recorded().values, recorded)
        assert not np.isnan(rows.values).any()


def test_drawn_values_go_with_the_label_as_the_true_ones_do(problem):
    train = problem.data.train
    drawn = train.take(np.flatnonzero(train.unrecorded[:, SCREEN]))
    looks_sick = (drawn.values[:, SCREEN] > HIGH) & (drawn.values[:, PANEL] > 0)
    is_sick = drawn.labels == problem.spec.schema.classes.index("sick")
    assert looks_sick[is_sick].mean() > 0.9 and looks_sick[~is_sick].mean() < 0.02


def test_having_been_ordered_leaves_no_mark_on_the_values(problem):
    """Among recorded panels, 70% follow a high screen. Among all patients, 31% have one."""
    train = problem.data.train
    high = train.values[:, SCREEN] > HIGH
    assert high[~train.unrecorded[:, PANEL]].mean() > 0.65
    assert high.mean() == pytest.approx(0.31, abs=0.03)
    assert train.values[:, PANEL].mean() == pytest.approx(0, abs=0.12)


def test_the_test_rows_change_nothing_that_is_learned_from(problem):
    changed, is_test = RECORDS.copy(), RECORDS["split"] == "test"
    changed.loc[is_test, "panel"] = np.where(RECORDS["age"][is_test] > 0, 5.0, np.nan)
    other = load(changed)
    for name in ("train", "validation"):
        np.testing.assert_array_equal(*(p.data.parts[name].values for p in (problem, other)))
    assert other.spec.prices.features == problem.spec.prices.features


def test_a_complete_table_is_left_as_it_is():
    plain, flagged = load(COMPLETE), load(COMPLETE, blank_is_result="all")
    assert plain.data.train.unrecorded is None and not plain.spec.prices.support
    assert fingerprint(plain) == fingerprint(flagged)


@pytest.mark.parametrize(
    "settings",
    [{"blank_is_result": "scan"}, {"unavailable": "scan"}, {"costs": PRICES | {"scan": 0}}],
)
def test_a_blank_that_is_a_result_unavailable_or_free_stays(settings):
    problem = load(RECORDS[:500], **settings)
    blanks = np.isnan(problem.data.train.values).mean(axis=0)
    assert blanks.tolist() == [0, 0, 0, pytest.approx(0.5, abs=0.1)]
    is_result = [column.blank_is_result for column in problem.spec.schema.columns]
    assert is_result == [False, False, False, "blank_is_result" in settings]


def test_the_two_readings_are_different_problems(problem):
    as_results = fingerprint(load(RECORDS, blank_is_result="all"))
    assert fingerprint(problem) != as_results == fingerprint(with_blanks_as_results(problem))


def test_a_bundle_comes_whole_from_one_donor_and_keeps_a_blank_of_its_own():
    table = COMPLETE[:600].assign(grade=lambda t: np.where(t["scan"] > 0, "high", None))
    table.loc[np.arange(600) % 3 == 0, ["scan", "grade"]] = None
    costs = {"age": 0, "screen": 2, "panel": 10, "both": {"cost": 5, "columns": "scan;grade"}}
    train = load(table, costs=costs).data.train
    assert train.unrecorded[:, SCAN].mean() == pytest.approx(1 / 3, abs=0.02)
    np.testing.assert_array_equal(np.isnan(train.values[:, -1]), train.values[:, SCAN] <= 0)
    with pytest.raises(CwcfError, match="'both' is bought whole, so name it in --blank-is-result"):
        load(table, costs=costs, blank_is_result="grade")


def test_a_name_that_is_no_feature_is_refused():
    with pytest.raises(CwcfError, match=r"--blank-is-result names 'pannel'.*'panel'"):
        load(RECORDS[:100], blank_is_result="pannel")


def test_categories_alone_are_filled_to_go_with_each_other():
    random = np.random.default_rng(0)
    first = random.choice(list("abc"), 900)
    table = pd.DataFrame({"one": first, "two": first}).mask(random.random((900, 2)) < 0.3)
    table["label"] = random.choice(["x", "y"], 900)
    values = load(table, costs=None, split_column=None).data.train.values
    assert (values[:, 0] == values[:, 1]).mean() > 0.95


def test_each_fold_is_filled_anew(problem):
    fold = fold_problem(problem, 0, CrossValidationSettings(folds=3))
    blanks = sum(rows.unrecorded.sum(axis=0) for rows in fold.data.parts.values())
    assert blanks.tolist() == RECORDS[list(PRICES)].isna().sum().tolist()
    assert fold.data.test.hidden is not None


@pytest.mark.parametrize("seed", range(12))
def test_small_and_odd_tables_are_filled_with_values_that_they_have(seed):
    random = np.random.default_rng(seed)
    count = int(random.choice([15, 40, 150]))
    columns = {
        "number": random.normal(size=count),
        "flag": random.integers(2, size=count) * 1.0,
        "same": np.ones(count),
        "word": random.choice(list("abcd"), count),
    }
    table = pd.DataFrame(columns).mask(random.random((count, 4)) < random.random(4) ** 0.5)
    is_number = seed % 3 == 0
    table["label"] = random.normal(size=count) if is_number else np.arange(count) % 3
    table["weight"] = random.exponential(size=count)
    settings = {"task": "regression"} if is_number else {"weight_column": "weight"}
    data = load(table, costs=None, split_column=None, **settings).data
    recorded = np.concatenate([rows.as_recorded().values for rows in data.parts.values()])
    learned = ~np.isnan(data.train.as_recorded().values).all(axis=0)
    for rows in data.parts.values():
        for at in np.flatnonzero(learned):
            assert np.isin(rows.values[:, at], recorded[:, at]).all()


def test_a_mixture_follows_a_bend_through_gaps_that_follow_from_a_recorded_value():
    random = np.random.default_rng(0)
    first = random.normal(size=800)
    values = np.column_stack([first, np.abs(first) + 0.1 * random.normal(size=800)])
    seen = np.column_stack([np.ones(800, bool), random.random(800) < np.where(first > 0, 0.9, 0.2)])
    given = np.where(seen, values, 0), seen, random
    mixture = Mixture.fit(*given).for_class(*given)
    expected = mixture.expected(np.array([1]), np.array([0]), np.array([[-1.0], [1.0]]))
    assert expected.ravel() == pytest.approx([1, 1], abs=0.15)
    drawn = mixture.draw(*given)
    assert np.corrcoef(drawn[~seen[:, 1], 1], values[~seen[:, 1], 1])[0, 1] > 0.85
