"""Run keyed trials on Tune. The run's folder, not Tune, records which of them are finished."""

import logging
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

from ray import tune
from rich.console import Console

from cwcf_ray.cluster.autoscaling import scalable_workers
from cwcf_ray.cluster.local_ray import variables
from cwcf_ray.cluster.nodes import check_fit, check_shared, cluster_nodes
from cwcf_ray.cluster.progress import say
from cwcf_ray.cluster.supervisor import Supervisor, WhenSupervisorSays
from cwcf_ray.cluster.trial import Trial, TrialActor, cause
from cwcf_ray.core.errors import CwcfError
from cwcf_ray.settings.cluster import ClusterSettings
from cwcf_ray.storage.folder import RunFolder

# Holds one Tune experiment for each time that the run was started.
TUNE = "tune"


def run_trials(
    folder: RunFolder,
    trials: Sequence[Trial],
    shared: Any,
    cluster: ClusterSettings,
    console: Console,
) -> dict[str, str]:
    """Start `trials` in order, and return the cause of each failure by its key.

    Ray must be connected and the folder's manifest saved. `shared` may be a reference.
    Ctrl-C or SIGTERM ends the trials and raises `KeyboardInterrupt`.
    """
    if not trials:
        return {}
    nodes = cluster_nodes()
    for trial in trials:
        check_fit(trial.bundles, nodes)
    check_shared(folder)
    if scalable_workers() and folder.is_on_system_disk():
        say(console, f"warning: nodes that join later won't see {folder}. Use a bucket or a mount.")
    if "/runtime_resources/working_dir_files/" in folder.uri:
        say(console, "warning: --out is in the job's disposable copy. Give an absolute path.")
    supervisor = Supervisor(trials, console, cluster.wait_seconds)
    try:
        with _quiet_tune(), supervisor.watching():
            _tuner(folder, trials, shared, cluster.retries, supervisor).fit()
    except (OSError, tune.TuneError) as error:
        raise CwcfError(f"Tune can't go on with {folder}: {cause(error)}") from error
    if supervisor.interrupted:
        raise KeyboardInterrupt
    waited = f"The cluster had no room for it in {cluster.wait_seconds:g} s (cluster.wait_seconds)."
    unexplained = waited if supervisor.starved else "Tune ended before it did."
    keys = [trial.key for trial in trials if trial.key not in supervisor.finished]
    return {key: supervisor.failures.get(key, unexplained) for key in keys}


def result_grids(folder: RunFolder) -> list[tune.ResultGrid]:
    """Tune's view of each start of the run, oldest first. It unpickles, so trust the folder."""
    filesystem, root = folder.for_tune()
    paths = [f"{root}/{TUNE}/{name}" for name in folder.list(TUNE)]
    return [
        tune.ResultGrid(tune.ExperimentAnalysis(path, storage_filesystem=filesystem))
        for path in paths
    ]


def _tuner(
    folder: RunFolder, trials: Sequence[Trial], shared: Any, retries: int, supervisor: Supervisor
) -> tune.Tuner:
    by_key = {trial.key: trial for trial in trials}
    groups = {
        trial.key: tune.PlacementGroupFactory([dict(b) for b in trial.bundles], "STRICT_PACK")
        for trial in trials
    }
    trainable = tune.with_resources(
        tune.with_parameters(TrialActor, trials=by_key, folder=folder, shared=shared),
        lambda config: groups[config["key"]],
    )
    # The name that `ps` and Ray's dashboard show.
    trainable.__name__ = trainable.__qualname__ = TrialActor.__name__
    space: dict[str, Any] = {"key": tune.grid_search(list(by_key))}
    for name in dict.fromkeys(name for trial in trials for name in trial.config):
        space[name] = _by_key({trial.key: trial.config.get(name) for trial in trials})
    folder.make(TUNE)
    filesystem, root = folder.for_tune()
    return tune.Tuner(
        trainable,
        param_space=space,
        tune_config=tune.TuneConfig(
            reuse_actors=True,
            trial_name_creator=lambda trial: str(trial.config["key"]),
            trial_dirname_creator=lambda trial: str(trial.config["key"]),
        ),
        run_config=tune.RunConfig(
            name=_next_start(folder),
            storage_path=f"{root}/{TUNE}",
            storage_filesystem=filesystem,
            failure_config=tune.FailureConfig(max_failures=retries),
            checkpoint_config=tune.CheckpointConfig(checkpoint_at_end=False),
            callbacks=[supervisor],
            stop=WhenSupervisorSays(supervisor),
            verbose=0,
        ),
    )


def _by_key(values: Mapping[str, Any]) -> Any:
    return tune.sample_from(lambda config: values[config["key"]])


def _next_start(folder: RunFolder) -> str:
    numbers = [name.removeprefix("start-") for name in folder.list(TUNE)]
    return f"start-{max((int(n) for n in numbers if n.isdigit()), default=0) + 1:03}"


@contextmanager
def _quiet_tune() -> Iterator[None]:
    """The supervisor reports failures and takes signals, in Tune's place."""
    loggers = [logging.getLogger(name) for name in ("ray.tune", "ray.train", "ray.air")]
    levels = [logger.level for logger in loggers]
    for logger in loggers:
        logger.setLevel(logging.CRITICAL)
    try:
        with variables({"TUNE_DISABLE_SIGINT_HANDLER": "1", "RAY_AIR_NEW_OUTPUT": "0"}):
            yield
    finally:
        for logger, level in zip(loggers, levels, strict=True):
            logger.setLevel(level)
