"""Whether records have each feature for cases like those in which a policy orders it.

Another policy's rule may be too intricate for `unexplored_regions`, which must stay readable. Here
boosted trees rank the rows by their propensity of being recorded, and counts decide the rest.
"""

import math

import numpy as np

from cwcf_ray.core.arrays import Bools, Floats, Ints
from cwcf_ray.core.lightgbm import lightgbm, quick_parameters
from cwcf_ray.problem.records.regions import is_hardly_ever

_FOLDS, _TREES, _LEAVES = 3, 40, 12
# A difference between counts that is beyond chance, as a normal score.
_SCORE = 3
# These bound the time: the cells that one fold's models learn from in all, and each one's rows.
_CELLS, _ROWS = 10_000_000, (500, 30_000)


def propensities(inputs: Floats, owners: Ints, blank: Bools, bought: Bools) -> Floats:
    """Rows x features: the chance that such a row has the feature.

    `inputs` are the filled rows as numbers, and `owners` their features. Only features whose
    blanks are `bought` get a model.
    """
    counts, order = blank.sum(axis=0), _shuffled(len(blank))
    chances = np.tile(1 - blank.mean(axis=0, dtype=np.float32), (len(blank), 1))
    checked = np.flatnonzero((blank & bought).any(axis=0) & ~blank.all(axis=0))
    most = int(np.clip(_CELLS // max(len(checked) * inputs.shape[1], 1), *_ROWS))
    for feature in checked if len(blank) > _FOLDS else ():
        recorded = ~blank[:, feature]
        # Only what is clearly recorded more often. Other draws can betray which rows had this.
        is_earlier = counts[owners] < counts[feature] - _SCORE * math.sqrt(recorded.sum())
        earlier = np.column_stack([bought[:, feature], inputs[:, is_earlier]])
        chances[:, feature] = _cross_fitted(earlier, recorded, order, most)
    return chances


def unsupported(chances: Floats, blank: Bools, bought: Bools) -> Bools:
    """Rows x features: the orders of a blank that rows with such `chances` hardly ever have."""
    found, shuffled = blank & bought, _shuffled(len(blank))
    for feature in np.flatnonzero(found.any(axis=0) & ~blank.all(axis=0)):
        order = shuffled[np.argsort(chances[shuffled, feature], stable=True)]
        # The least likely rows, as far as they hardly ever have it. Some run of them is often
        # sparse by chance, so each that has it counts twice.
        seen = (2 * (~blank[order, feature]).cumsum()).tolist()
        ends = (at for at in range(len(seen), 0, -1) if is_hardly_ever(seen[at - 1], at))
        found[order[next(ends, 0) :], feature] = False
    return found


def _shuffled(count: int) -> Ints:
    return np.random.default_rng(0).permutation(count)


def _cross_fitted(inputs: Floats, recorded: Bools, order: Ints, most: int) -> Floats:
    """Each from a model that never saw the row, so that chance alone ranks none low."""
    scores, folds = np.zeros(len(inputs)), np.arange(len(order)) % _FOLDS
    for fold in range(_FOLDS):
        train, held = order[folds != fold][:most], order[folds == fold]
        settings = quick_parameters({"objective": "binary"}, len(train), 0)
        rows = lightgbm.Dataset(inputs[train], recorded[train])
        model = lightgbm.train(settings | {"num_leaves": _LEAVES, "max_bin": 63}, rows, _TREES)
        scores[held] = model.predict(inputs[held], num_threads=1)
    return scores
