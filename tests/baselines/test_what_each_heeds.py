"""Prices, weights, limits and odd tables, for each baseline that takes them."""

import numpy as np
import pytest

from cwcf_ray.data.schema import Column
from tests.baselines.support import figures, run
from tests.results.support import make_problem, priced, switch_table
from tests.support import make_training

pytestmark = pytest.mark.usefixtures("quickly")
PEERS = ["subset", "waterfall", "cegb", "network"]
PAPERS = ["adapt-gbrt", "budget-prune"]


@pytest.mark.parametrize("name", ["subset", "waterfall", "cegb"])
@pytest.mark.parametrize("classes", [2, 3])
def test_trees_learn_many_categories_and_do_not_learn_identifiers(folder, name, classes):
    # x0's 300 categories give the label. x1's 1,500 are noise, with about one training row each.
    random = np.random.default_rng(0)
    values = random.integers([300, 1500], size=(3600, 2))
    columns = [
        Column(name=f"x{i}", kind="categorical", categories=tuple(map(str, range(count))))
        for i, count in enumerate((300, 1500))
    ]
    result = run(folder, make_problem(values, values[:, 0] % classes, columns=columns), name)
    assert min(accuracy for accuracy, cost in figures(result) if cost > 0.9) > 0.95


def test_under_a_hard_budget_each_baseline_keeps_it_or_says_that_it_cannot(folder):
    problem = make_problem(*switch_table(), features=priced(1, 2, 4, 1), hard_budget=4)
    subset, waterfall, cegb, network = (run(folder, problem, name) for name in PEERS)
    assert max(point.test.largest_cost for point in subset.points) == 4
    assert 0 < waterfall.points[0].test.largest_cost <= 4
    for refused in (cegb, *(run(folder, problem, name) for name in PAPERS)):
        assert not refused.points and "hard budget" in refused.notes[0]
    assert "hard budget" in network.notes[0]


@pytest.mark.parametrize("name", PEERS + PAPERS)
@pytest.mark.parametrize("by", ["matrix", "row weights"])
def test_the_price_of_mistakes_drives_the_answers(folder, name, by):
    # The rare class is never the likelier one, so only its price makes it worth predicting.
    random = np.random.default_rng(0)
    values = random.normal(size=(2400, 2))
    labels = (values[:, 0] > 1) & (random.random(2400) < 0.3)
    weights = np.where(labels, 30, 1) / np.where(labels, 30, 1).mean()
    dear = {"loss": [[0, 1 / 30], [1, 0]]} if by == "matrix" else {"weights": weights}
    result = run(folder, make_problem(values, labels, **dear), name, make_training((0.001,)))
    best = min(result.points, key=lambda p: (p.validation.error.value, p.test.cost.value))
    assert best.test.recall[1] > 0.85 and best.test.recall[0] > 0.8


@pytest.mark.parametrize("name", PEERS + PAPERS)
def test_a_baseline_out_of_time_still_answers_and_says_so(folder, name):
    result = run(folder, make_problem(*switch_table(2400)), name, seconds=1e-9, rows=1000)
    assert len(result.points) == 1
    assert result.notes[0] == "It learned from about 1,000 of 1,200 rows."
    assert "cap of 1e-09 CPU seconds" in result.notes[1]


@pytest.mark.parametrize("name", PEERS)
@pytest.mark.parametrize("costs", [(1, 1), (0, 0)])
def test_baselines_survive_useless_columns_and_a_class_that_training_lacks(folder, name, costs):
    values = np.tile([1.0, np.nan], (40, 1))
    labels = [0, 0, 0, 1] * 9 + [0, 0, 0, 2]
    result = run(folder, make_problem(values, labels, features=priced(*costs)), name)
    assert {point.test.accuracy.value for point in result.points} == {0.7}


def least_cost(result, accuracy):
    return min(p.test.cost.value for p in result.points if p.test.accuracy.value > accuracy)


@pytest.mark.parametrize("name", PAPERS)
def test_a_cheap_copy_stands_in_for_a_dear_feature(folder, name):
    random = np.random.default_rng(0)
    values = random.normal(size=(1000, 4))
    values[:, 3] = values[:, 0] + 0.1 * values[:, 3]
    problem = make_problem(values, values[:, 0] > 0, features=priced(50, 1, 1, 1))
    assert least_cost(run(folder, problem, name), 0.93) == 1


@pytest.mark.parametrize("name", PAPERS)
def test_free_and_unavailable_features_cost_nothing_and_a_gap_can_tell(folder, name):
    random = np.random.default_rng(0)
    values = random.normal(size=(1000, 2))
    missing = np.arange(1000) % 5 == 0
    labels = missing | (values[:, 0] > 1) | (values[:, 1] > 1)
    values[missing, 1] = np.nan
    columns = [Column(name="x0"), Column(name="x1", missing_is_unavailable=True)]
    result = run(folder, make_problem(values, labels, columns=columns, features=priced(0, 1)), name)
    assert 0.5 < least_cost(result, 0.97) <= max(p.test.cost.value for p in result.points) <= 0.8


@pytest.mark.parametrize("count", [8, 100])
@pytest.mark.parametrize("name", PAPERS)
def test_categories_are_learned_and_identifiers_are_not(folder, name, count):
    values = np.random.default_rng(0).integers([count, 700], size=(1600, 2))
    columns = [
        Column(name=f"x{i}", kind="categorical", categories=tuple(map(str, range(size))))
        for i, size in enumerate((count, 700))
    ]
    assert (
        least_cost(run(folder, make_problem(values, values[:, 0] % 2, columns=columns), name), 0.95)
        == 1
    )


@pytest.mark.parametrize("name", PAPERS)
def test_rows_of_no_weight_teach_nothing(folder, name):
    values = switch_table(800)[0]
    counted = (np.arange(800) % 4 == 0) | (np.arange(800) >= 400)
    labels = (values[:, 0] > 0) == counted
    assert (
        least_cost(run(folder, make_problem(values, labels, weights=1.0 * counted), name), 0.95)
        == 1
    )


@pytest.mark.parametrize("costs", [(1, 1, 1), (0, 0, 0)])
@pytest.mark.parametrize("labels", [[0, 0, 0, 1] * 10, [0] * 20 + [0, 0, 0, 1] * 5])
@pytest.mark.parametrize("name", PAPERS)
def test_useless_columns_and_a_class_that_training_lacks_are_survived(folder, name, costs, labels):
    values = np.tile([1.0, np.nan, 2.0], (40, 1))
    result = run(folder, make_problem(values, labels, features=priced(*costs)), name)
    assert {(p.test.accuracy.value, p.test.cost.value) for p in result.points} == {(0.7, 0)}
