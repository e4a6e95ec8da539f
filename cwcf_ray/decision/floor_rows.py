"""The rows that set a floor's threshold, and how many of them it may miss."""

import math
from dataclasses import replace

import numpy as np

from cwcf_ray.core.errors import CwcfError
from cwcf_ray.core.text import counted
from cwcf_ray.data.dataset import Dataset
from cwcf_ray.data.prepare.splits import hold_out
from cwcf_ray.decision.floor import RecallFloor


def set_aside(
    data: Dataset, label: int, recall: float, confidence: float, seed: int
) -> tuple[Dataset, RecallFloor]:
    """The validation rows set the threshold and nothing else. Training rows take their place.

    With times, those are the latest, so each part is later than the one before.
    """
    # scipy is slow to import.
    from scipy.special import bdtr

    rows = data.validation.take(np.flatnonzero(data.validation.labels == label))
    if rows.groups is not None:
        # The bound needs independent rows.
        rows = rows.take(np.random.default_rng(seed).permutation(len(rows)))
        rows = rows.take(np.unique(np.asarray(rows.groups), return_index=True)[1])
    # The chance that a threshold which misses so many of them has too low a recall.
    failing = bdtr(np.arange(len(rows)), len(rows), 1 - recall)
    misses = int(np.count_nonzero(failing <= 1 - confidence)) - 1
    if misses < 0:
        needed = math.ceil(math.log(1 - confidence) / math.log(recall))
        unit = "validation row" if rows.groups is None else "validation group"
        raise CwcfError(
            f"A recall of {recall:g} with {100 * confidence:g}% confidence needs at least "
            f"{counted(needed, unit)} of {data.schema.classes[label]!r}, and there are "
            f"{len(rows):,}. Add rows, raise --validation-share, or lower the floor or "
            "--recall-confidence."
        )
    share = len(data.validation) / (len(data.train) + len(data.validation))
    train, validation = map(data.train.take, hold_out(data.train, share, seed, data.train_times))
    if not len(validation):
        raise CwcfError("There are too few training rows to keep a floor on recall.")
    floor = RecallFloor(
        label=label, recall=recall, confidence=confidence, rows=len(rows), misses=misses
    )
    data = replace(data, train=train, validation=validation, train_times=None, floor_rows=rows)
    return data, floor
