"""A gating run's trials on Tune, each with actors that play its episodes if CPUs are spare."""

import math
import time
from collections.abc import Sequence
from functools import partial
from typing import Any

import ray
import torch
from ray.util import ActorPool
from rich.console import Console

from cwcf_ray.cluster import trial as tuned
from cwcf_ray.cluster.nodes import cluster_nodes
from cwcf_ray.cluster.tuning import run_trials
from cwcf_ray.core.errors import CwcfError
from cwcf_ray.gating.training.episodes import Player, Request, Rollouts
from cwcf_ray.gating.training.results import GateTrial, result_name
from cwcf_ray.gating.training.task import Task, one_line
from cwcf_ray.gating.training.trials import run_trial
from cwcf_ray.settings.cluster import ClusterSettings
from cwcf_ray.storage.folder import RunFolder
from cwcf_ray.storage.home import restore_home


def check_sendable(task: Task) -> None:
    try:
        ray.cloudpickle.dumps(task.teacher)
    except Exception as error:
        raise CwcfError(f"The teacher can't be sent to workers: {one_line(error)}") from error


def run_stages(
    task: Task,
    stages: Sequence[Sequence[GateTrial]],
    folder: RunFolder,
    cluster: ClusterSettings,
    console: Console,
) -> dict[str, str]:
    """Run the trials that have no result yet. Returns the cause of each failure by its key."""
    failures: dict[str, str] = {}
    for stage in stages:
        waiting = [
            trial
            for trial in stage
            if not folder.exists(result_name(trial))
            and not {trial.teacher().key, trial.cheap().key} & failures.keys()
        ]
        if not waiting:
            continue
        cpus = cluster.cpus or _spare_cpus(len(waiting), task)
        trials = [
            tuned.Trial(
                trial.key,
                partial(_work, trial, folder, cpus),
                trial.model_dump(),
                bundles=({"CPU": cpus},),
                kind=trial.method,
            )
            for trial in waiting
        ]
        failures |= run_trials(folder, trials, task, cluster, console)
    return failures


def _spare_cpus(trials: int, task: Task) -> int:
    """Trials share the cluster evenly, but none takes more CPUs than it has batches to play."""
    nodes = cluster_nodes()
    total = sum(size.cpus * size.count for size in nodes if size.cpus)
    largest = max((size.cpus for size in nodes), default=1)
    batches = math.ceil(task.sizes.episodes / task.sizes.episode_batch)
    return max(1, int(min(total / trials, largest, batches)))


def _work(trial: GateTrial, folder: RunFolder, cpus: int, task: Task) -> dict[str, Any]:
    player = SharedPlayer(task, cpus)
    try:
        episodes = run_trial(task, trial, folder, player).episodes
    finally:
        player.close()
    return {
        "score": sum(episodes["score"]) / len(episodes["score"]),
        "share": sum(episodes["calls"]) / sum(episodes["steps"]),
    }


class _EpisodeActor(Player):
    def __init__(self, task: Task) -> None:
        super().__init__(task.world, task.teacher)
        restore_home()
        torch.set_num_threads(1)


class SharedPlayer(Player):
    """A batch is played alike wherever it runs, so results don't depend on the number of actors."""

    def __init__(self, task: Task, cpus: int, start_up_seconds: float = 5) -> None:
        super().__init__(task.world, task.teacher)
        self._task, self._cpus, self._start_up_seconds = task, cpus, start_up_seconds
        self._batch_seconds = 0.0
        self._actors: list[Any] = []

    def play(self, requests: Sequence[Request]) -> list[Rollouts]:
        wanted = min(self._cpus, len(requests))
        worth_it = self._actors or self._batch_seconds * len(requests) >= self._start_up_seconds
        if wanted < 2 or not worth_it:
            started = time.process_time()
            played = super().play(requests)
            if requests:
                self._batch_seconds = (time.process_time() - started) / len(requests)
            return played
        if len(self._actors) < wanted:
            # The trial's bundle has reserved their CPUs.
            actor, task = ray.remote(num_cpus=0)(_EpisodeActor), ray.put(self._task)
            self._actors += [actor.remote(task) for _ in range(wanted - len(self._actors))]
        pool = ActorPool(self._actors)
        answers = pool.map(lambda actor, request: actor.play.remote([request]), list(requests))
        return [batch for (batch,) in answers]

    def cpu_seconds(self) -> float:
        theirs: list[float] = ray.get([actor.cpu_seconds.remote() for actor in self._actors])
        return super().cpu_seconds() + sum(theirs)

    def close(self) -> None:
        for actor in self._actors:
            ray.kill(actor)
