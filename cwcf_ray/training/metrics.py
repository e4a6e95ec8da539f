"""What a training reports: running totals, and scores on validation rows. See docs/sweeps.md."""

import time
from collections import defaultdict
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import TypeAlias

import numpy as np

from cwcf_ray.core.arrays import Floats, Ints, Records
from cwcf_ray.data.dataset import Rows
from cwcf_ray.problem.objective import validation_report
from cwcf_ray.problem.problem import Problem, ProblemSpec

Metrics: TypeAlias = dict[str, float]


class Meter:
    def __init__(self, totals: Mapping[str, float]) -> None:
        """`totals` are those of a checkpoint, or empty."""
        self._totals = defaultdict(float, totals)
        self._started = time.perf_counter() - self._totals["seconds"]

    def add(self, counts: Mapping[str, float]) -> None:
        for name, count in counts.items():
            self._totals[name] += count

    @contextmanager
    def stage(self, name: str) -> Iterator[None]:
        begun = time.perf_counter()
        yield
        self._totals[f"seconds/{name}"] += time.perf_counter() - begun

    def totals(self) -> Metrics:
        unseen = dict.fromkeys(("seconds/checkpoint", "seconds/report", "shards_replaced"), 0.0)
        return {**unseen, **self._totals, "seconds": time.perf_counter() - self._started}

    def metrics(self) -> Metrics:
        totals = self.totals()
        training = totals["seconds"] - totals["seconds/start"]
        return {
            **totals,
            "environment_steps_per_second": totals["transitions"] / training,
            "samples_per_second": totals["samples"] / training,
            "waiting_share": (totals["seconds/wait"] + totals["seconds/report"]) / training,
        }


def validation_sample(problem: Problem, most: int) -> Rows:
    rows = problem.data.validation
    if len(rows) <= most:
        return rows
    return rows.take(np.sort(np.random.default_rng(0).choice(len(rows), most, replace=False)))


def validation_metrics(
    spec: ProblemSpec, rows: Rows, lam: float, verdicts: Records, costs: Floats, purchases: Ints
) -> Metrics:
    """`verdicts` are from `DecisionRule.settle`."""
    return validation_report(
        lam,
        spec.prices.largest,
        error=float(spec.rule.losses_of(rows, verdicts).mean()),
        accuracy=spec.task.accuracy(rows, verdicts["answer"]),
        cost=float(costs.mean()),
        purchases=float(purchases.mean()),
    )


def initial_value_metrics(predicting: Floats, buying: Floats) -> Metrics:
    """From one state's values. Illegal purchases are infinite, and are left out."""
    metrics = {"initial_value/predict_best": float(predicting.max())}
    legal = buying[np.isfinite(buying)]
    if len(legal):
        metrics["initial_value/buy_best"] = float(legal.max())
        metrics["initial_value/buy_worst"] = float(legal.min())
    return metrics
