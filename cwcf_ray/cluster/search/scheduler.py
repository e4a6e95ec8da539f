"""The user's scheduler. Each group of comparable trials gets a copy, and no other trial is seen."""

import copy
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, TypeAlias

from ray.tune import schedulers
from ray.tune.schedulers import FIFOScheduler, TrialScheduler

from cwcf_ray.cluster import ray_internals
from cwcf_ray.cluster.tuning.trial import Report
from cwcf_ray.core.errors import CwcfError
from cwcf_ray.problem.objective import OBJECTIVE

# A group -> the reports that its trials made in earlier starts, by key. A last one is `done`.
Past: TypeAlias = Callable[[str], Mapping[str, Sequence[Report]]]
_REFUSED = {
    schedulers.PopulationBasedTraining: "changes a trial's settings as it runs",
    schedulers.PopulationBasedTrainingReplay: "changes a trial's settings as it runs",
    schedulers.ResourceChangingScheduler: "changes a trial's resources as it runs",
    schedulers.HyperBandScheduler: "pauses trials",
}


def checked_scheduler(given: Any) -> TrialScheduler:
    """A copy of one of Tune's schedulers, or one by its name, with its metric and mode set."""
    if isinstance(given, str):
        try:
            given = schedulers.create_scheduler({"asha": "async_hyperband"}.get(given, given))
        except (ValueError, TypeError, ImportError):
            raise CwcfError(f"No scheduler {given!r}: use asha or median_stopping_rule.") from None
    if not isinstance(given, TrialScheduler):
        raise CwcfError(f"The scheduler must be one such as ASHAScheduler(), not {given!r}.")
    name = type(given).__name__
    reasons = [reason for kind, reason in _REFUSED.items() if isinstance(given, kind)]
    if reasons or ray_internals.pauses_losers(given):
        raise CwcfError(
            f"This {name} {reasons[0] if reasons else 'pauses trials'}, and a sweep's trials can "
            "only be stopped. Use ASHAScheduler() or MedianStoppingRule()."
        )
    scheduler = copy.deepcopy(given)
    mode = ray_internals.mode_of(scheduler)
    scheduler.set_search_properties(*missing_aims(name, scheduler.metric, mode))
    return scheduler


def missing_aims(name: str, metric: Any, mode: Any) -> tuple[str | None, str | None]:
    """The metric and the mode that a scheduler or a searcher still needs."""
    if metric in (None, OBJECTIVE):
        if mode == "max":
            raise CwcfError(f"{name} has mode='max', but a lower {OBJECTIVE} is better.")
    elif mode is None:
        raise CwcfError(f"{name} has the metric {metric!r}, so it needs a mode too.")
    return None if metric else OBJECTIVE, None if mode else "min"


def check_reported(name: str, needed: Any, report: Report) -> None:
    for metric in needed if isinstance(needed, list) else [needed]:
        if metric is not None and metric not in report:
            raise CwcfError(
                f"{name} needs {metric!r}, which a trial doesn't report. "
                f"Each reports {OBJECTIVE}, and the others that docs/sweeps.md lists."
            )


@dataclass(eq=False)
class _EarlierTrial:
    """Stands for one of Tune's trials, where a scheduler hears of an earlier start."""

    trial_id: str
    config: dict[str, Any] = field(default_factory=dict)


class GroupScheduler(FIFOScheduler):
    """It never has Tune stop a trial. It tells the trial, which saves its policies and ends."""

    def __init__(
        self, scheduler: TrialScheduler, groups: Mapping[str, str | None], past: Past
    ) -> None:
        """`groups` has each trial's, by its key. A trial that has none is never judged."""
        super().__init__()  # type: ignore[no-untyped-call]
        self._original, self._groups, self._past = scheduler, groups, past
        self._copies: dict[str, TrialScheduler] = {}
        self._unfinished: dict[str, Sequence[Report]] = {}
        self._stopped: set[str] = set()

    def __reduce__(self) -> tuple[Any, ...]:
        return FIFOScheduler, ()

    def on_trial_add(self, tune_controller: Any, trial: Any) -> None:
        if scheduler := self._copy_for(tune_controller, trial):
            self._add(scheduler, tune_controller, trial, self._unfinished.pop(str(trial), ()))

    def on_trial_result(self, tune_controller: Any, trial: Any, result: dict[str, Any]) -> str:
        scheduler = self._copy_for(tune_controller, trial)
        if scheduler and "failure" not in result and str(trial) not in self._stopped:
            judged = _judged(scheduler, result)
            if scheduler.on_trial_result(tune_controller, trial, judged) == self.STOP:
                self._stopped.add(str(trial))
        # It is told again if it was lost before it could end.
        if str(trial) in self._stopped:
            ray_internals.actor_of(trial).end_early.remote()
        return self.CONTINUE

    def on_trial_complete(self, tune_controller: Any, trial: Any, result: dict[str, Any]) -> None:
        if scheduler := self._copy_for(tune_controller, trial):
            scheduler.on_trial_complete(tune_controller, trial, _judged(scheduler, result))

    def on_trial_error(self, tune_controller: Any, trial: Any) -> None:
        if scheduler := self._copy_for(tune_controller, trial):
            scheduler.on_trial_error(tune_controller, trial)

    def _copy_for(self, controller: Any, trial: Any) -> TrialScheduler | None:
        group = self._groups[str(trial)]
        if group is not None and group not in self._copies:
            scheduler = self._copies[group] = copy.deepcopy(self._original)
            for key, reports in self._past(group).items():
                if reports and reports[-1].get("done"):
                    self._add(scheduler, controller, _EarlierTrial(key), reports)
                else:
                    self._unfinished[key] = reports
        return None if group is None else self._copies[group]

    def _add(self, scheduler: Any, controller: Any, trial: Any, past: Sequence[Report]) -> None:
        scheduler.on_trial_add(controller, trial)
        for report in past:
            hook = scheduler.on_trial_complete if report.get("done") else scheduler.on_trial_result
            hook(controller, trial, _judged(scheduler, report))


def _judged(scheduler: TrialScheduler, report: Report) -> dict[str, Any]:
    # Tune's own clock starts again when a trial resumes.
    result = {**report, "time_total_s": report["seconds"]}
    needed = [scheduler.metric, ray_internals.time_attribute_of(scheduler)]
    check_reported(type(scheduler).__name__, needed, result)
    return result
