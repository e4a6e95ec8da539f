"""The rates of a shard, the replay actor and the learner apart, then of the three together.

python benchmarks/actors.py DATA_FOLDER [--recipe fast] [--effort 0.2]

DATA_FOLDER holds miniboone-5k.parquet. Run it on two otherwise idle cores.
"""

import argparse
import tempfile
import time
from pathlib import Path

import ray

from cwcf_ray.api.sweep import sweep
from cwcf_ray.cluster.actors import ReplayActor
from cwcf_ray.cluster.local_ray import private_ray
from cwcf_ray.problem.loading import load_problem
from cwcf_ray.settings.problem import ProblemSettings
from cwcf_ray.training.checkpoint import start_learner
from cwcf_ray.training.device.mirror import Mirror
from cwcf_ray.training.experience.shard import Shard
from cwcf_ray.training.loop import limited_threads, train
from cwcf_ray.training.registry import MethodSettings

LAMBDA = 0.01


def table_settings(folder):
    path = Path(folder, "miniboone-5k.parquet")
    return {"data": str(path), "label": "label", "split_column": "split"}


def per_second(work, amount, seconds=3.0):
    work()
    calls, begun = 0, time.perf_counter()
    while time.perf_counter() - begun < seconds:
        work()
        calls += 1
    return calls * amount / (time.perf_counter() - begun)


def rates_apart(problem, training):
    learner, _ = start_learner(problem, training, "cpu")
    schedule = learner.schedule
    updates, steps = schedule.updates_per_iteration, schedule.steps_per_iteration
    samples = updates * schedule.samples_per_update
    shard = Shard(learner.table, schedule.environments, 0)
    features = len(learner.table.spec.prices)
    replay = Mirror(schedule.replay_capacity, features, "cpu")
    replay.add(shard.collect(learner.explorer(), schedule.prefill_steps).records)
    # The first half of training, so that the shard is then timed with a policy of typical length.
    learning = 0.0
    iterations = max(1, schedule.iterations // 2)
    for _ in range(iterations):
        replay.add(shard.collect(learner.explorer(), steps).records)
        begun = time.perf_counter()
        learner.train(replay, updates)
        learning += time.perf_counter() - begun
    explorer = learner.explorer()
    playing = per_second(lambda: shard.collect(explorer, steps), steps)

    actor = ray.remote(ReplayActor).remote(schedule.replay_capacity, features)
    played = shard.collect(explorer, steps)

    def feed():
        # Each message is serialised afresh, as a shard's would be.
        ray.get([actor.add.remote(played) for _ in range(8)])

    taking = per_second(feed, 8 * len(played.records))
    ray.kill(actor)
    print(f"An iteration is {updates} updates, {samples:,} samples and {steps:,} transitions.")
    print(f"One shard:        {playing:12,.0f} transitions/s")
    print(f"Replay actor:     {taking:12,.0f} transitions/s, an iteration a message")
    print(f"Learner:          {iterations * samples / learning:12,.0f} samples/s")


def through_actors(folder, **settings):
    """The last report of a real trial under Tune."""
    with tempfile.TemporaryDirectory() as out:
        options = {"lambdas": [LAMBDA], "baselines": "none", "out": out, "quiet": True}
        result = sweep(**table_settings(folder), **options, **settings)
        return result.result_grids()[0][0].metrics


def in_one_process(problem, training):
    """Seconds an update, from the first evaluation to the last, which leaves start-up aside."""
    history = train(problem, training).history
    first, last = history[0], history[-1]
    return (last["seconds"] - first["seconds"]) / (last["update"] - first["update"])


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder")
    parser.add_argument("--recipe", default="paper")
    parser.add_argument("--effort", type=float, default=0.2)
    arguments = parser.parse_args()
    method = {"recipe": arguments.recipe, "effort": arguments.effort}
    problem = load_problem(ProblemSettings(**table_settings(arguments.folder)))
    training = MethodSettings.parse(method).training([LAMBDA])

    alone = in_one_process(problem, training)
    with private_ray(num_gpus=0):
        with limited_threads(1):
            rates_apart(problem, training)
        last = through_actors(arguments.folder, **method)
    together = (last["seconds"] - last["seconds/start"]) / last["update"]
    print(f"Through actors:   {last['samples_per_second']:12,.0f} samples/s")
    print(f"The learner waits {last['waiting_share']:.1%} of the time.")
    print(f"An update takes {together * 1e3:.2f} ms through actors, {alone * 1e3:.2f} ms in one")
    print(f"process: a ratio of {together / alone:.2f}.")


if __name__ == "__main__":
    main()
