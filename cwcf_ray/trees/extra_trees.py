"""Growing a `Forest` of extremely randomised trees (Geurts, Ernst and Wehenkel, 2006)."""

from dataclasses import replace

import numpy as np
from sklearn import config_context
from sklearn.tree import ExtraTreeRegressor

from cwcf_ray.core.arrays import Bools, Floats
from cwcf_ray.trees.conversion import from_sklearn
from cwcf_ray.trees.forest import UNSEEN, Forest
from cwcf_ray.trees.trees import LARGEST, LEAF, MISSING_GOES_LEFT

# A split is the best of a random cut in each of this share of the columns, or in so many if more.
_COLUMN_SHARE, _LEAST_COLUMNS = 0.33, 6
# A leaf has at least so many rows, and this share of all, which bounds a tree's size.
_LEAF_ROWS, _LEAF_SHARE = 2, 1 / 400
# The rank of a blank. All others are from 0 to 1.
_BLANK = -0.25


def grow_forest(
    values: Floats,
    targets: Floats,
    weights: Floats,
    deciding: Bools,
    reads: Bools,
    seed: int,
    learns: Bools | None = None,
) -> Forest:
    """A tree for each row of `reads`, on those columns, and on the rows that it `learns` from.

    Only the `deciding` targets choose the splits. Cuts are drawn among a column's ranks, as in a
    heavy tail nearly all would otherwise part only the largest few values from the rest.
    """
    random, curves = np.random.default_rng(seed), list(map(_ranks, values.T))
    ranks = np.column_stack([np.interp(v, *c) for v, c in zip(values.T, curves, strict=True)])
    ranks = np.where(np.isnan(values), _BLANK, ranks).astype(np.float32)
    learns = np.ones((len(reads), len(values)), bool) if learns is None else learns
    grown, homes = [], np.full(learns.shape, UNSEEN)
    deciders = np.ascontiguousarray(targets[:, deciding], np.float64)
    # A tree that may read nothing has one constant column, and so no split.
    ranks, inputs = np.pad(ranks, ((0, 0), (0, 1))), []
    for own, rows, home in zip(reads, learns, homes, strict=True):
        inputs.append(columns := np.flatnonzero(np.append(own, not own.any())))
        tree = ExtraTreeRegressor(
            max_features=min(len(columns), max(_LEAST_COLUMNS, int(_COLUMN_SHARE * len(columns)))),
            min_samples_leaf=max(_LEAF_ROWS, int(_LEAF_SHARE * len(values))),
            random_state=random.integers(2**32),
        )
        seen = np.ascontiguousarray(ranks[:, columns][rows])
        with config_context(skip_parameter_validation=True):
            grown.append(tree.fit(seen, deciders[rows], weights[rows], check_input=False))
        home[rows] = tree.tree_.apply(seen)

    trees, origins = from_sklearn(grown)
    pairs = zip(inputs, grown, strict=True)
    columns = np.concatenate([own[tree.tree_.feature.clip(0)] for own, tree in pairs])[origins]
    columns, cuts = np.where(trees.is_split, columns, LEAF), np.zeros(len(columns), np.float32)
    for column in np.unique(columns[trees.is_split]):
        at = np.flatnonzero(columns == column)
        cuts[at] = _values_at(trees.numbers[at], *curves[column])
    # Where training saw no blank, one goes as a random row would. Many trees average that out.
    sizes = np.concatenate([tree.tree_.n_node_samples for tree in grown])[origins]
    goes_left = random.random(len(sizes)) * sizes < sizes[trees.lefts]
    goes_left |= np.any(np.isnan(values), axis=0).take(columns)
    flags = (goes_left * trees.is_split * MISSING_GOES_LEFT).astype(np.uint8)
    trees = replace(trees, columns=columns.astype(np.int32), numbers=cuts, flags=flags)
    starts = trees.roots[:, None]
    homes = np.where(learns, origins.argsort()[starts + homes] - starts, UNSEEN).astype(np.int16)
    return Forest(trees, targets.astype(np.float32), weights.astype(np.float32), homes, reads)


def _ranks(values: Floats) -> tuple[Floats, Floats]:
    """A column's distinct values, and the middle rank of each."""
    distinct, counts = np.unique(values[~np.isnan(values)], return_counts=True)
    if not len(distinct):
        return np.zeros(1), np.zeros(1)
    return distinct, (counts.cumsum() - counts / 2) / counts.sum()


def _values_at(cuts: Floats, distinct: Floats, ranks: Floats) -> Floats:
    """Thresholds that part the training values as these cuts part their ranks."""
    ranks = ranks.astype(np.float32)
    above = np.append(distinct, np.float32(np.inf))[ranks.searchsorted(cuts, "right")]
    # Rounding must not lift a threshold to the next value.
    most = np.nextafter(above.astype(np.float32), np.float32(-np.inf))
    return np.minimum(np.interp(cuts, ranks, distinct, left=-LARGEST), most)
