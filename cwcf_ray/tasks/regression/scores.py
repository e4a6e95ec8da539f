"""How well a number was predicted."""

from typing import Any

import numpy as np

from cwcf_ray.core.arrays import Bools, Floats
from cwcf_ray.data.dataset import Rows
from cwcf_ray.intervals import Estimate, amount_interval, share_interval
from cwcf_ray.settings.base import Frozen
from cwcf_ray.tasks.regression.belief import Scale


class NumberScores(Frozen):
    """In the label's unit. The two errors follow the row weights."""

    root_mean_squared_error: float
    mean_absolute_error: float
    # The share of rows whose interval holds their label, and the intervals' mean width.
    coverage: Estimate
    interval_width: float


def score_numbers(
    scale: Scale, rows: Rows, answers: Floats, losses: Floats, held: Bools, intervals: Floats
) -> dict[str, Any]:
    error = amount_interval(losses, rows.groups)
    number = NumberScores(
        root_mean_squared_error=scale.deviation * error.value**0.5,
        mean_absolute_error=rows.weighted(np.abs(answers - rows.labels)).mean(),
        coverage=share_interval(held * 1.0, rows.groups),
        interval_width=np.diff(intervals).mean(),
    )
    return {"accuracy": error.complement(), "error": error, "number": number}
