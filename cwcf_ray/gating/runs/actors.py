"""What Ray's workers run: a gating trial, and actors that play its episodes on spare CPUs.

Each new worker imports this module, so it stays clear of the plots and the sweeps.
"""

import os
import time
from collections.abc import Sequence
from contextlib import closing
from typing import Any

import ray
import torch
from ray.util import ActorPool

from cwcf_ray.cluster.capacity.resources import ResourcePlan
from cwcf_ray.core.errors import CwcfError, described
from cwcf_ray.gating.report.rows import row_of
from cwcf_ray.gating.training.episodes import Player, Request, Rollouts
from cwcf_ray.gating.training.job import GateJob
from cwcf_ray.gating.training.results import GateTrial
from cwcf_ray.gating.training.trials import run_trial
from cwcf_ray.storage.folder import RunFolder
from cwcf_ray.storage.home import restore_home

_CARDS = "CUDA_VISIBLE_DEVICES"


def check_sendable(job: GateJob) -> None:
    try:
        ray.cloudpickle.dumps(job.teacher)
    except Exception as error:
        raise CwcfError(f"The teacher can't be sent to workers: {described(error)}") from error


def work(trial: GateTrial, folder: RunFolder, plan: ResourcePlan, job: GateJob) -> dict[str, Any]:
    with closing(SharedPlayer(job, plan.cpus, plan.device)) as player:
        row = row_of([run_trial(job, trial, folder, player)])
    return {"score": row.score.value, "share": row.share}


class _EpisodeActor(Player):
    def __init__(self, job: GateJob, device: str, cards: str | None) -> None:
        # It reserves no GPU of its own, so Ray doesn't point it at its trial's.
        if cards is not None:
            os.environ[_CARDS] = cards
        super().__init__(job.env, job.teacher, device)
        restore_home()
        torch.set_num_threads(1)


class SharedPlayer(Player):
    """A batch is played alike wherever it runs, so results don't depend on the number of actors."""

    def __init__(
        self, job: GateJob, cpus: int, device: str = "cpu", start_up_seconds: float = 5
    ) -> None:
        super().__init__(job.env, job.teacher, device)
        self._job, self._cpus, self._start_up_seconds = job, cpus, start_up_seconds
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
            actor, job = ray.remote(num_cpus=0)(_EpisodeActor), ray.put(self._job)
            place = self.device, os.environ.get(_CARDS)
            self._actors += [actor.remote(job, *place) for _ in range(wanted - len(self._actors))]
        pool = ActorPool(self._actors)
        answers = pool.map(lambda actor, request: actor.play.remote([request]), list(requests))
        return [batch for (batch,) in answers]

    def cpu_seconds(self) -> float:
        theirs: list[float] = ray.get([actor.cpu_seconds.remote() for actor in self._actors])
        return super().cpu_seconds() + sum(theirs)

    def close(self) -> None:
        for actor in self._actors:
            ray.kill(actor)
