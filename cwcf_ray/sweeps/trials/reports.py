"""What a training trial tells Tune: live, and again from its folder for a later start."""

from collections.abc import Mapping
from contextlib import suppress
from statistics import StatisticsError
from typing import Any

from cwcf_ray.cluster.tuning.trial import Report
from cwcf_ray.migrations.checkpoints import numbered_history
from cwcf_ray.problem.objective import OBJECTIVE, mean_objective
from cwcf_ray.results.trials.records import TrialResult, is_saved, read_result
from cwcf_ray.storage.checkpoints import CheckpointFile
from cwcf_ray.storage.folder import RunFolder
from cwcf_ray.sweeps.trials.spec import TrialSpec


def tune_report(metrics: Mapping[str, float]) -> dict[str, Any]:
    # TensorBoard takes its step from this.
    report: dict[str, Any] = {**metrics, "timesteps_total": int(metrics["update"])}
    # A user's own recipe may not validate as it trains.
    with suppress(StatisticsError):
        report[OBJECTIVE] = mean_objective(metrics)
    if "evaluation" in metrics:
        # Tune's own count starts again when a trial resumes.
        report["training_iteration"] = int(metrics["evaluation"])
    return report


def last_report(result: TrialResult) -> dict[str, Any]:
    """With the figures of the policies that were kept."""
    stopped = result.stopped_at is not None
    return tune_report({**result.history[-1], **result.metrics()}) | {"stopped": stopped}


def past_reports(
    folder: RunFolder, specs: Mapping[str, TrialSpec], group: str
) -> dict[str, list[Report]]:
    """Those of a group's trials, by key."""
    past: dict[str, list[Report]] = {}
    for key in (key for key, spec in specs.items() if spec.group == group):
        last = []
        if is_saved(folder, key):
            result = read_result(folder, key)
            history = result.history
            last = [last_report(result) | {"training_iteration": len(history), "done": True}]
        else:
            history = CheckpointFile(folder, key).read()[0].get("history", ())
        past[key] = [*map(tune_report, numbered_history(history)), *last]
    return past
