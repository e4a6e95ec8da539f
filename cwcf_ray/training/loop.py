"""Training in one process. On a CPU, one seed gives one result, bit for bit."""

import time
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import torch
from threadpoolctl import threadpool_limits

from cwcf_ray.problem.problem import Problem
from cwcf_ray.settings.recipes import TrainingSettings
from cwcf_ray.training.parts import Metrics, TrainedPoint
from cwcf_ray.training.replay import Replay
from cwcf_ray.training.shard import Shard
from cwcf_ray.training.start import start_learner


@dataclass(frozen=True)
class Trained:
    points: list[TrainedPoint]
    history: list[Metrics]
    resolved: dict[str, Any]


def train(
    problem: Problem,
    training: TrainingSettings,
    device: str = "cpu",
    on_metrics: Callable[[Metrics], None] | None = None,
) -> Trained:
    started = time.perf_counter()
    seconds: defaultdict[str, float] = defaultdict(float)

    @contextmanager
    def stage(name: str) -> Iterator[None]:
        begun = time.perf_counter()
        yield
        seconds[f"seconds/{name}"] += time.perf_counter() - begun

    with one_thread():
        learner = start_learner(problem, training, device)
        schedule = learner.schedule
        shard = Shard(learner.table, schedule.environments, training.seed)
        replay = Replay(schedule.replay_capacity, learner.sampler, training.seed)
        with stage("play"):
            replay.add(shard.play(learner.explorer(), schedule.prefill_steps))
        history = []
        for round_ in range(1, schedule.rounds + 1):
            with stage("play"):
                records = shard.play(learner.explorer(), schedule.steps_per_round)
            with stage("replay"):
                replay.add(records)
                batches = replay.sample(schedule.updates_per_round)
            with stage("learn"):
                losses = learner.train(batches)
            if round_ % schedule.rounds_per_evaluation and round_ < schedule.rounds:
                continue
            with stage("evaluate"):
                scores = learner.evaluate()
            progress = {
                "update": learner.update,
                "environment_steps": shard.steps,
                "seconds": time.perf_counter() - started,
            }
            history.append({**progress, **seconds, **losses, **scores})
            if on_metrics:
                on_metrics(history[-1])
        return Trained(learner.finish(), history, learner.resolved())


@contextmanager
def one_thread() -> Iterator[None]:
    """Sums then add in one order on any machine, and these small products gain little from more."""
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        with threadpool_limits(1):
            yield
    finally:
        torch.set_num_threads(threads)
