"""A forest of several targets: its leaves, its cuts and what it makes of unknown columns."""

import numpy as np
import pytest

from cwcf_ray.trees.extra_trees import grow_forest
from cwcf_ray.trees.forest import UNSEEN, Forest

BOTH = np.ones(2, bool)


@pytest.mark.parametrize("seed", range(5))
def test_each_row_walks_to_the_leaf_that_it_grew_in_and_gets_that_leafs_mean(seed):
    random = np.random.default_rng(seed)
    # Heavy tails, ties, neighbouring floats and blanks.
    close = 1 + random.integers(4, size=200) * np.finfo(np.float32).eps
    values = np.column_stack(
        [np.exp(random.normal(0, 9, 200)), random.integers(3, size=200), close]
    )
    values = np.where(random.random(values.shape) < [0.2, 0.2, 0], np.nan, values).astype("f4")
    targets, weights = random.normal(size=(200, 2)), random.uniform(0.5, 2, 200)
    learns, reads = random.random((6, 200)) < 0.8, random.random((6, 3)) < 0.7
    grown = grow_forest(values, targets, weights, BOTH, reads, seed, learns)
    forest = Forest.from_arrays(grown.arrays())
    leaves = forest.trees.leaves(values).T
    assert (forest.homes == np.where(learns, leaves - forest.trees.roots[:, None], UNSEEN)).all()
    shares = (leaves[:, :, None] == leaves[:, None]) * (learns * weights)[:, None]
    means = shares @ targets / shares.sum(axis=2, keepdims=True)
    assert forest.means(values) == pytest.approx(means.mean(axis=0), abs=2e-3)
    assert forest.part(slice(2, 4)).means(values) == pytest.approx(means[2:4].mean(0), abs=2e-3)


def test_the_trees_that_read_what_is_known_answer_and_only_deciding_targets_split():
    values = np.tile(np.array([[0, 0, 0], [0, 1, 0], [1, 0, 1], [1, 1, 0]], "f4"), (5, 1))
    targets = np.column_stack([2 * values[:, 0] + values[:, 1] - 1.5, values[:, 2]])
    reads = np.array([[1, 0, 0], [1, 1, 0]], bool).repeat(10, axis=0)
    forest = grow_forest(values, targets, np.ones(20), np.array([True, False]), reads, 0)
    known = np.array([[1, 0, 0], [1, 1, 0], [0, 0, 0]], bool)
    one, both, none = forest.means(values[[3] * 3], known)[:, 0]
    # The first trees say 1 and the others 1.5. Half an overlap has a quarter of the say.
    assert (both, none) == pytest.approx(((1 / 4 + 1.5) / 1.25, 0), abs=1e-3)
    # Without the second column, the others say 0.5 or 1.5 by chance.
    assert one == pytest.approx(1, abs=0.09)
    # Each of 20 trees removes a variance of 1 from 20 rows, and 10 of them a quarter more.
    assert forest.importances(np.array([True, False])) == pytest.approx([400, 50, 0])
