"""Training through actors. This runs in the trial's own actor, which is the learner."""

import time
from collections.abc import Generator
from contextlib import closing

import torch
from threadpoolctl import threadpool_limits

from cwcf_ray.cluster.actor_feed import Pipeline
from cwcf_ray.cluster.resources import ResourcePlan
from cwcf_ray.problem.problem import Problem
from cwcf_ray.settings.recipes import TrainingSettings
from cwcf_ray.storage.checkpoints import CheckpointFile
from cwcf_ray.training.loop import Trained
from cwcf_ray.training.meter import Meter
from cwcf_ray.training.parts import Learner, Metrics
from cwcf_ray.training.start import start_learner


def train_with_actors(
    problem: Problem,
    training: TrainingSettings,
    plan: ResourcePlan,
    checkpoint: CheckpointFile,
    checkpoint_seconds: float,
) -> Generator[Metrics, None, Trained]:
    """Yield metrics at each evaluation. It goes on from `checkpoint` if that holds anything."""
    torch.set_num_threads(plan.learner_threads)
    threadpool_limits(plan.learner_threads)
    saved_at = time.monotonic()
    facts, parts = checkpoint.read()
    meter = Meter(facts.get("totals", {}))
    history: list[Metrics] = facts.get("history", [])
    with meter.stage("start"):
        learner = start_learner(problem, training, plan.device, parts.pop("learner", None))
    schedule, first_update = learner.schedule, learner.update

    with closing(Pipeline(learner, plan.shards, training.seed)) as pipeline:
        with meter.stage("start"):
            if facts:
                pipeline.restore(parts.pop("replay"))
            else:
                meter.add(pipeline.fill().counts)
        for round_ in range(first_update // schedule.updates_per_round + 1, schedule.rounds + 1):
            with meter.stage("wait"):
                drawn, lag = pipeline.take()
            with meter.stage("learn"):
                losses = learner.train(drawn.batches)
            with meter.stage("publish"):
                pipeline.ask()
            meter.add(drawn.counts)
            meter.add({"samples": schedule.updates_per_round * schedule.samples_per_update})

            is_last = round_ == schedule.rounds
            evaluating = is_last or round_ % schedule.rounds_per_evaluation == 0
            if evaluating:
                with meter.stage("evaluate"):
                    scores = learner.evaluate()
                place = {
                    "update": learner.update,
                    "progress": round_ / schedule.rounds,
                    "resumed_at_update": first_update,
                    "policy_lag": lag,
                    "replay_ratio": schedule.replay_ratio,
                }
                history.append(place | meter.metrics() | losses | scores)
            if not is_last and time.monotonic() - saved_at >= checkpoint_seconds:
                with meter.stage("checkpoint"):
                    _save(checkpoint, learner, pipeline, meter, history)
                saved_at = time.monotonic()
            if evaluating:
                with meter.stage("report"):
                    yield history[-1]
    return Trained(learner.finish(), history, learner.resolved())


def _save(
    checkpoint: CheckpointFile,
    learner: Learner,
    pipeline: Pipeline,
    meter: Meter,
    history: list[Metrics],
) -> None:
    replay, coming = pipeline.save()
    # The rounds on their way are in the replay, and won't be played again.
    counted = Meter(meter.totals())
    for drawn in coming:
        counted.add(drawn.counts)
    facts = {"update": learner.update, "totals": counted.totals(), "history": history}
    checkpoint.write(facts, {"learner": learner.save(), "replay": replay})
