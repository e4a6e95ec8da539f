"""How well a number was predicted."""

from typing import Any

import numpy as np

from cwcf_ray.core.arrays import Bools, Floats
from cwcf_ray.data.dataset import Rows
from cwcf_ray.intervals import amount_interval, share_interval
from cwcf_ray.tasks.regression.belief import Scale
from cwcf_ray.tasks.scores import NumberScores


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
