"""The driver's eye on Tune: progress, failures, interruptions and trials that never start."""

import signal
import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from datetime import timedelta
from typing import Any

import ray
from ray import cloudpickle, tune
from rich.console import Console

from cwcf_ray.cluster.ray_internals import actor_of
from cwcf_ray.cluster.tuning.progress import Display, Progress
from cwcf_ray.cluster.tuning.trial import Trial, cause
from cwcf_ray.core.console import say


class Supervisor(tune.Callback):
    """Tune passes every argument of these hooks by name."""

    def __init__(self, trials: Sequence[Trial], console: Console, wait_seconds: float) -> None:
        self.trials = {trial.key: trial for trial in trials}
        self.started: set[str] = set()
        self.finished: set[str] = set()
        self.failures: dict[str, str] = {}
        self.interrupted = False
        self.starved = False
        self._console = console
        self._wait_seconds = wait_seconds
        kinds, carried = {t.key: t.kind for t in trials}, {t.key: t.carried for t in trials}
        self._progress = Progress(kinds, carried)
        self._display = Display(console)
        self._busy_at = time.monotonic()
        self._actors: dict[str, Any] = {}

    def __reduce__(self) -> tuple[Any, ...]:
        # Tune pickles its callbacks, but nothing here outlives the run.
        return tune.Callback, ()

    def __deepcopy__(self, _: Any) -> "Supervisor":
        return self

    @contextmanager
    def watching(self) -> Iterator[None]:
        def interrupt(number: int, _: Any) -> None:
            self.interrupted = True
            signal.signal(number, before[signal.Signals(number)])

        # `ray job stop` and Slurm send SIGTERM. Only the main thread can take signals.
        in_main = threading.current_thread() is threading.main_thread()
        numbers = (signal.SIGINT, signal.SIGTERM) if in_main else ()
        before = {number: signal.signal(number, interrupt) for number in numbers}
        try:
            with self._display.showing():
                yield
        finally:
            for number, handler in before.items():
                signal.signal(number, handler)

    def drop(self, key: str) -> None:
        del self.trials[key]
        self._progress.drop(key)

    def has_ended(self) -> bool:
        return self.trials.keys() <= self.finished | self.failures.keys()

    def must_stop(self) -> bool:
        if self.interrupted:
            # Asked politely, a trial would first run on to its next report.
            while self._actors:
                ray.kill(self._actors.popitem()[1])
        return self.interrupted or self.starved

    def on_step_end(self, *_: Any, **__: Any) -> None:
        if self._progress.running:
            self._busy_at = time.monotonic()
        self.starved = time.monotonic() - self._busy_at > self._wait_seconds
        self._display.update(self._progress)

    def on_trial_start(self, *_: Any, trial: Any = None, **__: Any) -> None:
        self.started.add(str(trial))
        actor = self._actors[str(trial)] = actor_of(trial)
        actor.assign.remote(cloudpickle.dumps(self.trials[str(trial)]))
        self._progress.start(str(trial), time.monotonic())

    def on_trial_result(self, *_: Any, trial: Any = None, result: Any = None, **__: Any) -> None:
        if "failure" in result:
            self.failures[str(trial)] = result["failure"]
            trial.max_failures = 0
        elif "progress" in result:
            self._progress.advance(str(trial), result["progress"], time.monotonic())
        if result.get("done"):
            self.finished.add(str(trial))

    def on_trial_complete(self, *_: Any, trial: Any = None, **__: Any) -> None:
        if trial.last_result.get("stopped"):
            share, took = trial.last_result["progress"], self._end(str(trial))
            self._display.log(f"The scheduler stopped {trial} at {share:.0%}, after {took}.")
        elif str(trial) in self.finished:
            self._display.log(f"Finished {trial} in {self._end(str(trial))}.")

    def on_trial_recover(self, *_: Any, trial: Any = None, **__: Any) -> None:
        self._progress.running.pop(str(trial), None)
        if not self.interrupted:
            say(self._console, f"{trial} lost a process, a node or its storage, and will resume.")

    def on_trial_error(self, *_: Any, trial: Any = None, **__: Any) -> None:
        self.started.add(str(trial))
        self._end(str(trial))
        if not self.interrupted:
            try:
                error = trial.get_pickled_error()
            except OSError as unreadable:
                error = unreadable
            self.failures.setdefault(str(trial), cause(error) if error else "It was lost.")
            say(self._console, f"{trial} failed. The cause is given as the run ends.")

    def _end(self, key: str) -> timedelta:
        self._actors.pop(key, None)
        self._progress.end(key, time.monotonic())
        return timedelta(seconds=round(self._progress.ended[key]))


class WhenSupervisorSays(tune.Stopper):
    def __init__(self, supervisor: Supervisor) -> None:
        self._supervisor = supervisor

    def __reduce__(self) -> tuple[Any, ...]:
        return tune.stopper.NoopStopper, ()

    def __deepcopy__(self, _: Any) -> "WhenSupervisorSays":
        return self

    def __call__(self, trial_id: str, result: dict[str, Any]) -> bool:
        return False

    def stop_all(self) -> bool:
        return self._supervisor.must_stop()
