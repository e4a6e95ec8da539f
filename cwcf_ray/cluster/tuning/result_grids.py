"""A run as Tune's `ResultGrid`. Tune unpickles its files, so the folder must be trusted."""

from typing import Any

from ray import tune

from cwcf_ray.cluster.tuning.tuner import TUNE
from cwcf_ray.core.errors import CwcfError
from cwcf_ray.problem.objective import OBJECTIVE, metric_name
from cwcf_ray.storage.folder import RunFolder


def result_grids(folder: RunFolder) -> list[tune.ResultGrid]:
    """One for each start of the run, oldest first."""
    return [_grid(start, start.trials) for start in _starts(folder)]


def result_grid(folder: RunFolder, lam: float | None) -> tune.ResultGrid:
    """The training trials that ended, over all starts. With `lam`, only those that have it."""
    starts = _starts(folder)
    metric = OBJECTIVE if lam is None else metric_name(lam, "objective")
    ended = [
        trial
        for start in starts
        for trial in start.trials
        if trial.checkpoint and metric in trial.last_result
    ]
    if not ended:
        which = "" if lam is None else f" for λ = {lam:g}"
        raise CwcfError(f"Tune's logs in {folder} have no finished training trial{which}.")
    latest = {trial.config["key"]: trial for trial in ended}
    return _grid(starts[-1], list(latest.values()), None if lam is None else metric)


def _starts(folder: RunFolder) -> list[tune.ExperimentAnalysis]:
    filesystem, root = folder.for_tune()
    return [
        tune.ExperimentAnalysis(f"{root}/{TUNE}/{name}", storage_filesystem=filesystem)
        for name in folder.list(TUNE)
        # A start that was killed early has none.
        if any(file.startswith("experiment_state") for file in folder.list(f"{TUNE}/{name}"))
    ]


def _grid(
    start: tune.ExperimentAnalysis, trials: list[Any], metric: str | None = None
) -> tune.ResultGrid:
    """`get_best_result()` needs no arguments, unless it would compare trials of different λ."""
    lambdas = {
        frozenset(name for name in trial.last_result if name.endswith(f"/{OBJECTIVE}"))
        for trial in trials
        if OBJECTIVE in trial.last_result
    }
    metric = metric or (OBJECTIVE if len(lambdas) == 1 else None)
    analysis = tune.ExperimentAnalysis(
        start.experiment_path,
        storage_filesystem=trials[0].storage.storage_filesystem if trials else None,
        trials=trials,
        default_metric=metric,
        default_mode=metric and "min",
    )
    return tune.ResultGrid(analysis)
