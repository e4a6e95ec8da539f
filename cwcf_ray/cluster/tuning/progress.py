"""How far the trials are, and how long the rest should take."""

import time
from collections.abc import Mapping
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from datetime import timedelta
from statistics import mean

from rich.console import Console
from rich.live import Live
from rich.text import Text

from cwcf_ray.core.console import say

# Between lines, where the output is a log and can't be redrawn.
_LOG_SECONDS = 15


@dataclass
class _Pace:
    started: float
    # The times and shares of the first report and of the latest.
    first: tuple[float, float] | None = None
    latest: tuple[float, float] | None = None


class Progress:
    """Times are passed in, as seconds on any one clock."""

    def __init__(self, kinds: Mapping[str, str]) -> None:
        self._kinds = dict(kinds)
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
        if not left:
            return None
        return max(*left.values(), sum(left.values()) / max(len(self.running), 1))

    def line(self, now: float) -> str:
        parts = [f"{len(self.ended)} of {len(self._kinds)} trials done"]
        if self.running:
            shown = [
                f"{key} {pace.latest[1]:.0%}" if pace.latest else key
                for key, pace in list(self.running.items())[:2]
            ]
            more = len(self.running) - len(shown)
            parts.append(f"running {', '.join(shown)}" + (f" and {more} more" if more else ""))
        elif len(self.ended) < len(self._kinds):
            parts.append("waiting for the next to start")
        if self.running and (left := self.seconds_left(now)) is not None:
            parts.append(f"about {timedelta(seconds=round(left))} left")
        return "; ".join(parts)


class Display:
    """One line that is redrawn in a terminal, and repeated now and then in a log."""

    def __init__(self, console: Console) -> None:
        self._console = console
        self._live = Live(console=console, transient=True, auto_refresh=False)
        self._shown = time.monotonic()

    def showing(self) -> AbstractContextManager[object]:
        return self._live if self._console.is_terminal else nullcontext()

    def update(self, progress: Progress) -> None:
        now = time.monotonic()
        if now - self._shown < (0.5 if self._console.is_terminal else _LOG_SECONDS):
            return
        self._shown = now
        if self._console.is_terminal:
            self._live.update(Text(progress.line(now)), refresh=True)
        else:
            say(self._console, progress.line(now))
