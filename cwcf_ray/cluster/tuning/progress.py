"""How far the trials are, and how long the rest should take."""

import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import timedelta
from statistics import mean

from rich.console import Console

from cwcf_ray.core.console import say
from cwcf_ray.core.progress_bar import Bar, progress_bar

# Of a bar. The rest is for what follows training.
TRAINING_SHARE = 0.9
# Between lines, where the output is a log and can't be redrawn. It doubles up to the second.
_LOG_SECONDS, _MOST_LOG_SECONDS = 15, 240


@dataclass
class _Pace:
    started: float
    # The times and shares of the first report and of the latest.
    first: tuple[float, float] | None = None
    latest: tuple[float, float] | None = None


class Progress:
    """Times are passed in, as seconds on any one clock."""

    def __init__(self, kinds: Mapping[str, str], carried: Mapping[str, int] | None = None) -> None:
        """`carried` is how many more of the run's trials each one does the work of."""
        self._kinds, self._carried = dict(kinds), carried or {}
        self.running: dict[str, _Pace] = {}
        self.ended: dict[str, float] = {}

    def drop(self, key: str) -> None:
        del self._kinds[key]

    def start(self, key: str, now: float) -> None:
        self.running[key] = _Pace(now)

    def advance(self, key: str, share: float, now: float) -> None:
        pace = self.running[key]
        pace.first, pace.latest = pace.first or (now, share), (now, share)

    def end(self, key: str, now: float) -> None:
        self.ended[key] = now - self.running.pop(key, _Pace(now)).started

    def seconds_left(self, now: float) -> float | None:
        """None until some running or waiting trial can be timed, by its own pace or its kind's."""
        if not (left := self._each_left(now)):
            return None
        return max(*left.values(), sum(left.values()) / max(len(self.running), 1))

    def _each_left(self, now: float) -> dict[str, float]:
        left: dict[str, float] = {}
        lengths = dict(self.ended)
        for key, pace in self.running.items():
            if pace.first and pace.latest and pace.latest[1] > pace.first[1]:
                (begun, first), (then, share) = pace.first, pace.latest
                end = then + (1 - share) * (then - begun) / (share - first)
                left[key], lengths[key] = max(end - now, 0), end - pace.started
        by_kind: dict[str, list[float]] = {}
        for key, length in lengths.items():
            by_kind.setdefault(self._kinds[key], []).append(length)
        usual = {kind: mean(values) for kind, values in by_kind.items()}
        for key, kind in self._kinds.items():
            if key not in lengths and kind in usual:
                spent = now - self.running[key].started if key in self.running else 0
                left[key] = max(usual[kind] - spent, 0)
        return left

    @property
    def share(self) -> float:
        running = sum(pace.latest[1] for pace in self.running.values() if pace.latest)
        return (len(self.ended) + running) / max(len(self._kinds), 1)

    def time_left(self, now: float) -> Iterator[str]:
        if self.running and (left := round(self.seconds_left(now) or 0)):
            is_whole = self._kinds.keys() <= self.ended.keys() | self._each_left(now).keys()
            yield f"{'about' if is_whole else 'at least'} {timedelta(seconds=left)} left"

    def line(self, now: float) -> str:
        done, total = (
            sum(1 + self._carried.get(key, 0) for key in keys) for keys in (self.ended, self._kinds)
        )
        # A narrow terminal cuts the end off.
        parts = [f"{done} of {total} trials done", *self.time_left(now)]
        if self.running:
            shown = [
                f"{key} {pace.latest[1]:.0%}" if pace.latest else key
                for key, pace in list(self.running.items())[:2]
            ]
            more = len(self.running) - len(shown)
            parts.append(f"running {', '.join(shown)}" + (f" and {more} more" if more else ""))
        elif len(self.ended) < len(self._kinds):
            parts.append("waiting for the next to start")
        return "; ".join(parts)


class Display:
    """A bar in a terminal or a notebook, and a line now and then in a log."""

    def __init__(self, console: Console) -> None:
        self._console, self._bar = console, Bar(None)
        self._shown, self._pause = time.monotonic(), _LOG_SECONDS

    @contextmanager
    def showing(self) -> Iterator[None]:
        with progress_bar(self._console, "Starting the trials") as self._bar:
            yield
            self._bar.stage("Writing the results", TRAINING_SHARE)

    def update(self, progress: Progress) -> None:
        now = time.monotonic()
        if self._bar.is_shown:
            self._bar.update(progress.line(now), TRAINING_SHARE * progress.share)
        elif now - self._shown >= self._pause:
            self._shown, self._pause = now, min(2 * self._pause, _MOST_LOG_SECONDS)
            say(self._console, progress.line(now))

    def log(self, line: str) -> None:
        """A step of the work, which a bar shows well enough."""
        if not self._bar.is_shown:
            say(self._console, line)
