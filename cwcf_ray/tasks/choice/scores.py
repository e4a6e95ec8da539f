"""How well answers were chosen, between the best single answer and an oracle."""

from typing import Any

from cwcf_ray.core.arrays import Floats
from cwcf_ray.data.dataset import Rows
from cwcf_ray.intervals import mean_interval
from cwcf_ray.tasks.scores import ChoiceScores


def score_choices(rows: Rows, losses: Floats, closed: Floats, single: int) -> dict[str, Any]:
    """`losses` are weighted, and the mean of `closed` is the share of the gap that is closed."""
    error, single_loss, oracle_loss, accuracy = (
        mean_interval(each, rows.groups, rows.weights)
        for each in (
            losses,
            rows.weighted(rows.labels[:, single]),
            rows.weighted(rows.labels.min(axis=1)),
            closed,
        )
    )
    choice = ChoiceScores(single=single, single_loss=single_loss, oracle_loss=oracle_loss)
    return {"accuracy": accuracy.clipped(-float("inf"), 1), "error": error, "choice": choice}
