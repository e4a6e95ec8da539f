"""A baseline's allowance of CPU time, and the grids of settings that it is spent on."""

import time
from collections.abc import Callable, Collection, Iterator, Sequence
from typing import TypeVar

import numpy as np

from cwcf_ray.core.arrays import Floats

Item = TypeVar("Item")
# One model may take this share of the cap. A few sound models beat many weak ones.
_MODEL_SHARE = 1 / 12


class TimeCap:
    """CPU time, rather than the clock's, so that a busy machine doesn't weaken a peer."""

    def __init__(self, seconds: float) -> None:
        self.seconds = seconds
        # How many models were stopped early, or not made, for lack of time.
        self.shortened = 0
        self.skipped = 0
        self._start = time.process_time()

    @property
    def used(self) -> float:
        return time.process_time() - self._start

    @property
    def left(self) -> float:
        return max(0.0, self.seconds - self.used)

    def schedule(
        self,
        jobs: Sequence[Item],
        needed: Collection[Item] = (),
        is_done: Callable[[Item], bool] = lambda job: True,
    ) -> Iterator[tuple[Item, float]]:
        """Each job, quickest first, with its seconds.

        Short of time, those to come are thinned, all but the `needed`. Jobs that run side by side
        use the time together, so `is_done` must then tell which have ended.
        """
        waiting, begun = list(jobs), list[tuple[Item, float]]()
        while waiting:
            at_once = 1 + sum(not is_done(job) for job, _ in begun)
            begun.append((waiting[0], self.used))
            share = max(self.left / len(waiting), _MODEL_SHARE * self.seconds)
            yield waiting.pop(0), min(share, self.left)
            each = (self.used - begun[-at_once][1]) / at_once
            affordable = round(self.left / max(each, 1e-6))
            spare = [job for job in waiting if job not in needed]
            if (excess := min(len(waiting) - affordable, len(spare))) > 0:
                self.skipped += excess
                places = np.linspace(0, len(spare) - 1, len(spare) - excess).round().astype(int)
                kept = [*needed, *(spare[place] for place in places)]
                waiting = [job for job in waiting if job in kept]

    def until(self, seconds: float, jobs: Sequence[Item]) -> Iterator[Item]:
        """Each job in turn, until that much of the time has been used."""
        for done, job in enumerate(jobs):
            if self.used > seconds:
                self.skipped += len(jobs) - done
                return
            yield job

    def notes(self) -> list[str]:
        if not self.shortened and not self.skipped:
            return []
        return [
            f"It reached its cap of {self.seconds:g} CPU seconds (models cut short: "
            f"{self.shortened}; left out: {self.skipped}). A new run with a larger "
            "--baseline-seconds gives a stronger peer."
        ]


def geometric(first: float, last: float, step: float) -> Floats:
    """Falling from one to the other, each time by a ratio of about `step`."""
    return np.geomspace(first, last, 1 + round(np.log(first / last) / np.log(step)))


def coarse_to_fine(jobs: Sequence[Item]) -> list[Item]:
    """The middle one, then the middles of the halves, and so on. Any beginning spans the range."""
    spans, order = [(0, len(jobs))], []
    for start, end in spans:
        if start < end:
            middle = (start + end) // 2
            order.append(jobs[middle])
            spans += [(start, middle), (middle + 1, end)]
    return order
