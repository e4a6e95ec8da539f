"""Classes with too few held-out rows for any choice to rest on."""

from collections.abc import Iterator

import numpy as np

from cwcf_ray.core.arrays import Bools
from cwcf_ray.core.text import counted, joined
from cwcf_ray.data.dataset import Dataset, Rows
from cwcf_ray.problem.target import Classification

_FEW_ROWS = 5
# How many average rows' mistakes one row's must outweigh to sway a choice.
_HEAVY = 3


def few_and_heavy(target: Classification, rows: Rows) -> Bools:
    """For each class: whether a few of these rows carry a large part of all the error."""
    stakes = rows.weighted(target.class_weights[rows.labels])
    counts, totals = (np.bincount(rows.labels, by, target.outputs) for by in (None, stakes))
    flagged: Bools = (counts < _FEW_ROWS) & (totals > _HEAVY * stakes.mean() * counts)
    return flagged


def thin_class_warnings(target: Classification, data: Dataset) -> Iterator[str]:
    counts = np.bincount(data.validation.labels, minlength=target.outputs).tolist()
    heavy = few_and_heavy(target, data.validation)
    thin = [
        f"{label!r} has only {counted(count, 'validation row')}"
        for label, count, is_heavy in zip(data.schema.classes, counts, heavy, strict=True)
        if count == 1 or is_heavy
    ]
    if thin:
        yield (
            f"Class {joined(thin)}. That is too few to calibrate or choose a policy by, so how "
            "it does on such a class is mostly luck. Add rows, or merge the class with another."
        )
