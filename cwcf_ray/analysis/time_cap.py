"""A baseline's allowance of CPU time."""

import time
from collections.abc import Iterator, Sequence
from typing import TypeVar

import numpy as np

Job = TypeVar("Job")
# One model may take this share of the cap. A few sound models beat many weak ones.
_MODEL_SHARE = 1 / 6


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

    def schedule(self, jobs: Sequence[Job]) -> Iterator[tuple[Job, float]]:
        """Each job, quickest first, with its seconds. Short of time, those to come are thinned."""
        waiting = list(jobs)
        while waiting:
            before, share = self.used, max(self.left / len(waiting), _MODEL_SHARE * self.seconds)
            yield waiting.pop(0), min(share, self.left)
            affordable = round(self.left / max(self.used - before, 1e-6))
            if affordable < len(waiting):
                self.skipped += len(waiting) - affordable
                places = np.linspace(0, len(waiting) - 1, affordable).round().astype(int)
                waiting = [waiting[place] for place in places]

    def notes(self) -> list[str]:
        if not self.shortened and not self.skipped:
            return []
        return [
            f"It reached its cap of {self.seconds:g} CPU seconds (models cut short: "
            f"{self.shortened}; left out: {self.skipped}). Raise --baseline-seconds for a "
            "stronger peer."
        ]
