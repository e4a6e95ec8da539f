"""A baseline's allowance of CPU time."""

import time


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

    def notes(self) -> list[str]:
        if not self.shortened and not self.skipped:
            return []
        skipped = f" and skipped {self.skipped}" if self.skipped else ""
        return [
            f"Its cap of {self.seconds:g} CPU seconds cut {self.shortened} of its models short"
            f"{skipped}. Raise --baseline-seconds for a stronger peer."
        ]
