"""The training loop, for one process and for actors alike."""

import math
import time
from collections.abc import Callable, Generator, Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from typing import Any

import torch
from threadpoolctl import threadpool_limits

from cwcf_ray.agents.operating_point import OperatingPoint
from cwcf_ray.core.memory import reuse_freed_memory
from cwcf_ray.problem.problem import Problem
from cwcf_ray.storage.checkpoints import CheckpointFile
from cwcf_ray.training.checkpoint import dump_learner, start_learner
from cwcf_ray.training.device.mirror import Mirror
from cwcf_ray.training.experience.records import Experience
from cwcf_ray.training.feed import Feed
from cwcf_ray.training.learner import Learner
from cwcf_ray.training.metrics import Meter, Metrics
from cwcf_ray.training.recipe import Training


@dataclass(frozen=True)
class Trained:
    points: list[OperatingPoint]
    history: list[Metrics]
    plan: dict[str, Any]


def train(
    problem: Problem,
    training: Training,
    device: str = "cpu",
    on_progress: Callable[[float], None] = lambda share: None,
) -> Trained:
    """In this process. On a CPU, one seed gives one result, bit for bit."""
    loop = training_loop(problem, training, device)
    with limited_threads(1):
        try:
            while True:
                on_progress(next(loop)["progress"])
        except StopIteration as end:
            trained: Trained = end.value
            return trained


def training_loop(
    problem: Problem,
    training: Training,
    device: str,
    make_feed: Callable[[Learner, int], Feed] = Feed,
    checkpoint: CheckpointFile | None = None,
    checkpoint_seconds: float = math.inf,
) -> Generator[Metrics, bool | None, Trained]:
    """Yield metrics at each evaluation. It goes on from `checkpoint` if that holds anything.

    Sending it True ends training there, and it returns the policies as they are.
    """
    reuse_freed_memory()
    saved_at = time.monotonic()
    facts, parts = checkpoint.read() if checkpoint else ({}, {})
    meter = Meter(facts.get("totals", {}))
    history: list[Metrics] = facts.get("history", [])
    with meter.stage("start"):
        learner, plan = start_learner(problem, training, device, parts.pop("learner", None))
    schedule, first_update = learner.schedule, learner.update
    features = len(learner.table.spec.prices)
    mirror = Mirror(schedule.replay_capacity, features, device)

    with closing(make_feed(learner, training.seed)) as feed:
        with meter.stage("start"):
            meter.add(_mirrored(feed.start(parts.pop("replay", None)), mirror))
        iteration = first_update // schedule.updates_per_iteration
        while iteration + learner.skipped_iterations < schedule.iterations:
            iteration += 1
            with meter.stage("wait"):
                played, lag = feed.take()
            with meter.stage("learn"):
                meter.add(_mirrored(played, mirror))
                losses = learner.train(mirror, schedule.updates_per_iteration)
            with meter.stage("publish"):
                feed.ask()
            meter.add({"samples": schedule.updates_per_iteration * schedule.samples_per_update})

            is_last = iteration + learner.skipped_iterations == schedule.iterations
            evaluating = is_last or iteration % schedule.iterations_per_evaluation == 0
            if evaluating:
                with meter.stage("evaluate"):
                    scores = learner.evaluate()
                place = {
                    "update": learner.update,
                    "evaluation": len(history) + 1,
                    "progress": (iteration + learner.skipped_iterations) / schedule.iterations,
                    "resumed_at_update": first_update,
                    "policy_lag": lag,
                    "replay_ratio": schedule.replay_ratio,
                }
                history.append(place | meter.metrics() | losses | scores)
            if checkpoint and not is_last and time.monotonic() - saved_at >= checkpoint_seconds:
                with meter.stage("checkpoint"):
                    facts = {"update": learner.update, "history": history}
                    _save(checkpoint, facts, dump_learner(learner, plan), feed, meter)
                saved_at = time.monotonic()
            if evaluating:
                with meter.stage("report"):
                    if (yield history[-1]):
                        break
    return Trained(learner.finish(), history, plan)


def _mirrored(played: Experience, mirror: Mirror) -> Metrics:
    mirror.add(played.records)
    return played.counts


def _save(
    checkpoint: CheckpointFile, facts: dict[str, Any], learner: bytes, feed: Feed, meter: Meter
) -> None:
    replay, coming = feed.save()
    # The iterations on their way are in the replay, and won't be played again.
    counted = Meter(meter.totals())
    for played in coming:
        counted.add(played.counts)
    checkpoint.write(facts | {"totals": counted.totals()}, {"learner": learner, "replay": replay})


@contextmanager
def limited_threads(count: int) -> Iterator[None]:
    """With one, sums add in the same order on any machine."""
    before = torch.get_num_threads()
    torch.set_num_threads(count)
    try:
        with threadpool_limits(count):
            yield
    finally:
        torch.set_num_threads(before)
