"""Run keyed trials on Tune. The run's folder, not Tune, records which of them are finished."""

import importlib
import logging
import os
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import partial
from typing import Any

import ray
from ray import cloudpickle, tune
from rich.console import Console

from cwcf_ray.cluster.capacity.autoscaling import scalable_workers
from cwcf_ray.cluster.capacity.nodes import check_fit, check_shared, cluster_nodes
from cwcf_ray.cluster.local_ray import variables
from cwcf_ray.cluster.ray_internals import trials_in_idle_workers
from cwcf_ray.cluster.tuning.queue import Sampler, TellSampler, TrialQueue
from cwcf_ray.cluster.tuning.supervisor import Supervisor, WhenSupervisorSays
from cwcf_ray.cluster.tuning.trial import Trial, TrialActor, cause
from cwcf_ray.core.console import say
from cwcf_ray.core.errors import CwcfError, one_line
from cwcf_ray.core.text import joined
from cwcf_ray.settings.cluster import ClusterSettings
from cwcf_ray.storage.folder import RunFolder
from cwcf_ray.storage.job_copy import COPIES
from cwcf_ray.storage.outages import may_pass, patiently

# Holds one Tune experiment for each time that the run was started.
TUNE = "tune"


@dataclass(frozen=True)
class Tuning:
    """The user's own parts of Tune."""

    scheduler: tune.schedulers.TrialScheduler | None = None
    sampler: Sampler | None = None
    callbacks: Sequence[tune.Callback] = ()


def checked_callbacks(given: Any) -> tuple[tune.Callback, ...]:
    callbacks = tuple(given) if isinstance(given, list | tuple) else (given,)
    for callback in callbacks:
        if not isinstance(callback, tune.Callback):
            raise CwcfError(f"Each callback must be a ray.tune.Callback, not {callback!r}.")
        try:
            cloudpickle.dumps(callback)
        except TypeError as error:
            name = type(callback).__name__
            raise CwcfError(f"Tune can't store the callback {name}: {one_line(error)}.") from None
    return callbacks


def run_trials(
    folder: RunFolder,
    trials: Sequence[Trial],
    shared: Any,
    cluster: ClusterSettings,
    console: Console,
    tuning: Tuning | None = None,
) -> dict[str, str]:
    """Start `trials` in order, and return the cause of each failure by its key.

    Ray must be connected and the folder's manifest saved. `shared` may be a reference.
    Ctrl-C or SIGTERM ends the trials and raises `KeyboardInterrupt`.
    """
    if not trials:
        return {}
    _import_tensorboard_alone()
    nodes = cluster_nodes()
    for trial in trials:
        check_fit(trial.bundles, nodes)
    check_shared(folder)
    if scalable_workers() and folder.is_on_system_disk():
        say(console, f"warning: nodes that join later won't see {folder}. Use a bucket or a mount.")
    if COPIES in folder.uri:
        say(console, "warning: --out is in the job's disposable copy. Give an absolute path.")
    supervisor = Supervisor(trials, console, cluster.wait_seconds)
    make = partial(_tuner, folder, shared, cluster.retries, supervisor, tuning or Tuning())

    def failed_to_start(error: Exception) -> bool:
        return may_pass(_unwrapped(error)) and not (supervisor.started or supervisor.interrupted)

    try:
        with (
            _quiet_tune(),
            variables(_many_pending()),
            trials_in_idle_workers(),
            supervisor.watching(),
        ):
            patiently(lambda: make().fit(), failed_to_start)
    except (OSError, tune.TuneError) as error:
        if isinstance(first := _unwrapped(error), CwcfError):
            raise first from first.__cause__
        # At its end, Tune only reads its own logs back.
        if not (may_pass(first) and supervisor.has_ended()):
            raise CwcfError(f"Tune can't go on with {folder}: {cause(first)}") from error
    if supervisor.interrupted:
        say_causes(console, supervisor.failures)
        raise KeyboardInterrupt
    waited = f"The cluster had no room for it in {cluster.wait_seconds:g} s (cluster.wait_seconds)."
    unexplained = waited if supervisor.starved else "Tune ended before it did."
    keys = [key for key in supervisor.trials if key not in supervisor.finished]
    return {key: supervisor.failures.get(key, unexplained) for key in keys}


def say_causes(console: Console, failures: dict[str, str], but: str | None = None) -> None:
    """Each once, however many trials share it."""
    for reason in dict.fromkeys(failures.values()):
        if reason != but:
            keys = [key for key, own in failures.items() if own == reason]
            say(console, f"{joined(keys, 3)}: {reason}")


def _import_tensorboard_alone() -> None:
    """Tune's logger would import torch, only for a type's name, and hold the trials up."""
    if "torch" not in sys.modules:
        sys.modules["torch"] = None  # type: ignore[assignment]
        try:
            with suppress(ImportError):
                importlib.import_module("tensorboardX")
        finally:
            del sys.modules["torch"]


def _unwrapped(error: Exception) -> BaseException:
    """Tune wraps what a callback, a scheduler or a searcher raises."""
    return (isinstance(error, tune.TuneError) and error.__context__) or error


def _tuner(
    folder: RunFolder, shared: Any, retries: int, supervisor: Supervisor, tuning: Tuning
) -> tune.Tuner:
    trials = supervisor.trials
    groups = {
        key: tune.PlacementGroupFactory([dict(b) for b in trial.bundles], "STRICT_PACK")
        for key, trial in trials.items()
    }
    trainable = tune.with_resources(
        tune.with_parameters(TrialActor, folder=folder, shared=shared),
        lambda config: groups[config["key"]],
    )
    # The name that `ps` and Ray's dashboard show.
    trainable.__name__ = trainable.__qualname__ = TrialActor.__name__
    folder.make(TUNE)
    listeners = [TellSampler(tuning.sampler)] if tuning.sampler else []
    filesystem, root = folder.for_tune()
    return tune.Tuner(
        trainable,
        # Every trial's config has every name, so that they can be compared.
        param_space={name: None for trial in trials.values() for name in ("key", *trial.config)},
        tune_config=tune.TuneConfig(
            search_alg=TrialQueue(supervisor, tuning.sampler),
            num_samples=len(trials),
            scheduler=tuning.scheduler,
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
            callbacks=[supervisor, *listeners, *tuning.callbacks],
            stop=WhenSupervisorSays(supervisor),
            verbose=0,
            # Even when silent, Tune's reporter for notebooks wipes the cell's output.
            progress_reporter=tune.CLIReporter(),
        ),
    )


def _next_start(folder: RunFolder) -> str:
    numbers = [name.removeprefix("start-") for name in folder.list(TUNE)]
    return f"start-{max((int(n) for n in numbers if n.isdigit()), default=0) + 1:03}"


def _many_pending() -> dict[str, str]:
    """Tune would let one trial wait at a time, as for any searcher, and a cluster grow slowly."""
    name, most = "TUNE_MAX_PENDING_TRIALS_PG", max(200, int(ray.cluster_resources().get("CPU", 0)))
    return {name: os.environ.get(name, str(most))}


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
