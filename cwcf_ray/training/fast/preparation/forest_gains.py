"""As `importances.py`, for a task whose models are forests."""

from collections import defaultdict
from dataclasses import replace

import numpy as np

from cwcf_ray.core.arrays import Floats
from cwcf_ray.data.dataset import Rows
from cwcf_ray.data.prepare.thinning import thin
from cwcf_ray.tasks.models import Models
from cwcf_ray.training.fast.preparation.importances import Thresholds

_TREES, _MOST_ROWS = 32, 4000
# Most cuts are where chance put them, so only those of most gain are kept.
_THRESHOLDS = 256


def forest_gains(models: Models, rows: Rows, seed: int) -> tuple[Floats, Thresholds]:
    """Each column's gain, and its thresholds."""
    assert models.forests
    rows = thin(rows, _MOST_ROWS, seed)[0]
    reads = np.ones((_TREES, rows.values.shape[1]), bool)
    forest = models.forests.grow(replace(rows, labels=models.encode(rows.labels)), reads, seed)
    gains, trees = forest.gains(models.forests.deciding), forest.trees
    thresholds: Thresholds = defaultdict(dict)
    for node in np.argsort(-gains)[: min(_THRESHOLDS, np.count_nonzero(gains))]:
        thresholds[trees.columns.item(node)].setdefault(trees.numbers.item(node), gains.item(node))
    return forest.importances(models.forests.deciding), dict(thresholds)
