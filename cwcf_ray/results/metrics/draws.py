"""How a policy does on past records: play each draw of their blanks, and pool the scores."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from cwcf_ray.agents.rollout import Outcomes
from cwcf_ray.core.arrays import Floats, Ints
from cwcf_ray.data.dataset import Rows
from cwcf_ray.intervals import Estimate, effective_rows, pooled
from cwcf_ray.problem.problem import ProblemSpec
from cwcf_ray.results.metrics.scores import Scores, score_rows
from cwcf_ray.settings.base import Frozen


def play_draws(
    spec: ProblemSpec, rows: Rows, first: Outcomes, play: Callable[[Floats], Outcomes]
) -> list[Outcomes]:
    """Given the outcomes of the rows' own values. A row that bought no drawn value ends alike."""
    if rows.unrecorded is None or rows.redrawn is None:
        return [first]
    bought = first.with_purchases(np.zeros((len(rows), len(spec.prices)), bool))
    varied = np.flatnonzero((bought[:, spec.prices.feature_of_column] & rows.unrecorded).any(1))
    if not len(varied):
        return [first] * (1 + rows.redrawn.shape[1])
    again = play(np.concatenate(rows.redrawn[varied].swapaxes(0, 1)))
    every, draws = Outcomes.join([first, again]), [first]
    for start in range(len(rows), len(every.costs), len(varied)):
        index = np.arange(len(rows))
        index[varied] = start + np.arange(len(varied))
        parts = {name: part[index] for name, part in vars(every).items() if part is not None}
        draws.append(replace(every, **parts))
    return draws


def score_draws(
    spec: ProblemSpec, rows: Rows, draws: Sequence[Outcomes], positive: int | None = None
) -> Scores:
    """The means over the draws, with intervals that allow for how much they differ."""
    if all(outcomes is draws[0] for outcomes in draws):
        return score_rows(spec, rows, draws[0], positive)
    each = [score_rows(spec, rows, outcomes, positive) for outcomes in draws]
    confusion = _whole_counts(np.mean([scores.confusion for scores in each], axis=0))
    right = np.array([outcomes.predictions == rows.labels for outcomes in draws]) * 1.0
    classes = (np.flatnonzero(rows.labels == label) for label in range(len(confusion)))
    counted = {
        "cells": [(*cell, confusion[cell]) for cell in zip(*confusion.nonzero(), strict=True)],
        "effective_rows": [
            effective_rows(right[:, at], rows.take(at).groups) if len(at) else 0 for at in classes
        ],
    }
    return Scores(**_pooled_fields(each, skip=counted.keys()), **counted)


def _pooled_fields(parts: Sequence[Frozen], skip: Any = ()) -> dict[str, Any]:
    fields = {}
    for name in type(parts[0]).model_fields.keys() - skip:
        own = [value for part in parts if (value := getattr(part, name)) is not None]
        fields[name] = max(own, default=None) if name.startswith("largest") else _pooled(own)
    return fields


def _pooled(values: list[Any]) -> Any:
    if not values:
        return None
    if isinstance(values[0], Estimate):
        return pooled(values)
    if isinstance(values[0], Frozen):
        return _pooled_fields(values)
    mean = np.mean(values, axis=0)
    return (mean if isinstance(values[0], float) else mean.round()).tolist()


def _whole_counts(counts: Floats) -> Ints:
    """Rounded so that each row keeps its total. Where there are no classes, there are none."""
    totals = np.atleast_2d(counts).cumsum(axis=1).round().astype(np.int64)
    return np.diff(totals, axis=1, prepend=0)[: len(counts)]
