"""Hand Tune a run's trials in order. A searcher draws a trial's settings when its turn comes."""

from typing import Any, Protocol

from ray import tune
from ray.tune.search import Searcher

from cwcf_ray.cluster.tuning.supervisor import Supervisor
from cwcf_ray.cluster.tuning.trial import Report, Trial
from cwcf_ray.core.errors import CwcfError


class Sampler(Protocol):
    """Completes the trials that are `undrawn`, and hears how every trial does."""

    def draw(self, key: str, has_room: bool) -> Trial | None:
        """None while it must wait. `has_room` says that all it drew before have started."""

    def is_dropped(self, key: str) -> bool:
        """Whether it will never be drawn."""

    def on_report(self, key: str, report: Report) -> None: ...

    def on_end(self, key: str) -> None: ...


class TrialQueue(Searcher):
    def __init__(self, supervisor: Supervisor, sampler: Sampler | None) -> None:
        super().__init__()
        self._supervisor, self._sampler = supervisor, sampler
        self._waiting = list(supervisor.trials)
        self._drawn: set[str] = set()
        self._live: set[str] = set()

    def __reduce__(self) -> tuple[Any, ...]:
        return Searcher, ()

    def suggest(self, trial_id: str) -> Any:
        for key in list(self._waiting):
            if trial := self._ready(key):
                self._waiting.remove(key)
                self._live.add(trial_id)
                return {"key": key, **trial.config}
        if self._waiting and not self._live:
            raise CwcfError("The searcher suggests nothing, though no trial is running.")
        return None if self._waiting else Searcher.FINISHED

    def on_trial_complete(self, trial_id: str, result: Any = None, error: bool = False) -> None:
        self._live.discard(trial_id)

    def save(self, checkpoint_path: str) -> None:
        """The run's folder has all that a later start needs."""

    def _ready(self, key: str) -> Trial | None:
        supervisor, sampler = self._supervisor, self._sampler
        if sampler is None or not supervisor.trials[key].undrawn:
            return supervisor.trials[key]
        if trial := sampler.draw(key, self._drawn <= supervisor.started):
            supervisor.trials[key] = trial
            self._drawn.add(key)
        elif sampler.is_dropped(key):
            self._waiting.remove(key)
            supervisor.drop(key)
        return trial


class TellSampler(tune.Callback):
    """An error in a searcher's own hooks would count as the trial's, and here it ends the run."""

    def __init__(self, sampler: Sampler) -> None:
        self._sampler = sampler

    def __reduce__(self) -> tuple[Any, ...]:
        return tune.Callback, ()

    def on_trial_result(self, *_: Any, trial: Any = None, result: Any = None, **__: Any) -> None:
        if result.get("done"):
            self._sampler.on_end(str(trial))
        elif "failure" not in result:
            self._sampler.on_report(str(trial), result)

    def on_trial_error(self, *_: Any, trial: Any = None, **__: Any) -> None:
        self._sampler.on_end(str(trial))
