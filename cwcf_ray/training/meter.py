"""A trial's running totals, and the rates that follow from them. See docs/sweeps.md."""

import time
from collections import defaultdict
from collections.abc import Iterator, Mapping
from contextlib import contextmanager

from cwcf_ray.training.parts import Metrics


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
