from dataclasses import replace

import lightgbm
import numpy as np
import pytest
from sklearn.tree import DecisionTreeRegressor

from cwcf_ray.data.schema import UNSEEN
from cwcf_ray.trees.conversion import from_lightgbm, from_nodes, from_sklearn
from cwcf_ray.trees.trees import CATEGORICAL, LEAF


def messy_table(classes, rows=1600):
    """A number with gaps, one without, 70 categories with gaps, and noise."""
    random = np.random.default_rng(classes)
    values = random.normal(size=(rows, 4)).astype(np.float32)
    values[:, 2] = random.integers(70, size=rows)
    values[random.random(rows) < 0.2, 0] = np.nan
    signal = np.nan_to_num(values[:, 0], nan=2) + values[:, 1] + 2 * (values[:, 2] % 3 == 0)
    values[random.random(rows) < 0.1, 2] = np.nan
    return values, np.searchsorted(np.quantile(signal, np.arange(1, classes) / classes), signal)


def hard_tables(trees, values):
    """Gaps where training had none, new categories, and values on both sides of each threshold."""
    odd = values.copy()
    odd[::5, 1], odd[1::5, 2], odd[2::5, 2] = np.nan, UNSEEN, 500
    thresholds = trees.numbers[trees.columns == 1].astype(np.float32)
    edges = np.repeat(values[:1], 2 * len(thresholds), axis=0)
    edges[:, 1] = np.append(thresholds, np.nextafter(thresholds, np.float32(np.inf)))
    # Few rows take another route than many, and many go block by block.
    return values, odd, edges, odd[:1], odd[:20], np.tile(odd, (6, 1))


@pytest.mark.parametrize("categorical", [[2], []])
@pytest.mark.parametrize(("classes", "leaves"), [(2, 8), (3, 8), (3, 31)])
def test_trees_score_as_lightgbm_does(classes, leaves, categorical):
    values, labels = messy_table(classes)
    objective = {"objective": "multiclass", "num_class": 3} if classes == 3 else {}
    settings = {"objective": "binary", "verbosity": -1, "num_threads": 1, "min_data_per_group": 5}
    rows = lightgbm.Dataset(values, labels, categorical_feature=categorical)
    booster = lightgbm.train(settings | objective | {"num_leaves": leaves}, rows, 20)
    trees = from_lightgbm(booster.model_to_string()).trees
    assert (trees.flags == CATEGORICAL).any() == bool(categorical)
    for table in hard_tables(trees, values):
        expected = booster.predict(table, raw_score=True, num_threads=1).reshape(len(table), -1)
        np.testing.assert_allclose(trees.scores(table, expected.shape[1]), expected, atol=1e-12)


def test_trees_score_as_scikit_learn_does_whole_or_cut():
    values, labels = messy_table(5)
    models = [DecisionTreeRegressor(max_depth=d, random_state=0) for d in (None, 2)]
    trees, origins = from_sklearn([model.fit(values, labels) for model in models])
    for table in hard_tables(trees, values):
        expected = np.column_stack([model.predict(table) for model in models])
        np.testing.assert_array_equal(trees.scores(table, 2), expected)
        np.testing.assert_array_equal(origins[trees.leaves(table)[:, 0]], models[0].apply(table))
        np.testing.assert_array_equal([*trees.descend(table)][-1], trees.leaves(table))
    cut = from_sklearn(models, [2, 0]).trees.scores(values, 2)
    np.testing.assert_allclose(cut[:, 0], models[1].predict(values))
    np.testing.assert_allclose(cut[:, 1], labels.mean())


def test_trees_of_any_size_score_many_rows_as_they_score_a_few():
    values, labels = messy_table(5)
    noisy = labels + np.random.default_rng(0).normal(size=len(labels))
    sizes = [300, 2, 3, 17, 64, 5] * 12
    models = [DecisionTreeRegressor(max_leaf_nodes=n, splitter="random") for n in sizes]
    models = [m.set_params(random_state=at).fit(values, noisy) for at, m in enumerate(models)]
    # The second is only a leaf.
    trees = from_sklearn(models, [99, 0, *[99] * 70]).trees
    values = np.vstack([*hard_tables(trees, values[:300]), np.full((3, 4), np.inf, np.float32)])
    for some in trees, replace(trees, roots=trees.roots[18:48]):
        assert some._bitwise
        few = [some.scores(part, 3) for part in np.array_split(values, len(values) // 50)]
        np.testing.assert_allclose(some.scores(values, 3), np.concatenate(few), atol=1e-12)


def stump(children=(2, 1), gap_left=False):
    """Codes 1 and 40 score 10, and the rest 20."""
    nodes = np.array([children, [0, 0], [0, 0]]), np.array([0, LEAF, LEAF]), np.array([0.0, 20, 10])
    return from_nodes(np.array([0]), *nodes, np.full(3, gap_left), {0: (1, 40)}).trees


@pytest.mark.parametrize("gap_left", [False, True])
def test_a_set_holds_just_its_codes_and_a_gap_goes_either_way(gap_left):
    trees = stump(gap_left=gap_left)
    values = np.array([1, 40, np.nan, 0, 1.5, -1, 33, 64, 65, 1e30], np.float32)[:, None]
    assert trees.scores(values, 1)[:, 0].tolist() == [10, 10, 10 if gap_left else 20, *[20] * 7]
    assert trees.categories(0).tolist() == [1, 40]
    assert trees.scores(values[:0], 1).shape == trees.leaves(values[:0]).shape == (0, 1)


def test_trees_that_would_walk_for_ever_are_refused():
    trees = stump()
    with pytest.raises(ValueError, match="share nodes"):
        replace(trees, roots=np.tile(trees.roots, 2))
    with pytest.raises(ValueError, match="out of order"):
        replace(trees, lefts=np.zeros_like(trees.lefts))
    with pytest.raises(ValueError, match="out of order"):
        stump(children=(0, 1))
