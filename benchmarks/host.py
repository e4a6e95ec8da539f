"""The host's work for one update of the paper's presets. It needs no GPU.

python benchmarks/host.py

Feeding is timed through real actors, at each preset's own size. Launching is timed on a CPU with a
network and a batch so small that only the calls are left, and not their arithmetic.
"""

import time
from contextlib import closing

import numpy as np
import ray
from learner import PRESETS, generated, seconds, started

from cwcf_ray.cluster.actors import ActorFeed
from cwcf_ray.cluster.local_ray import private_ray
from cwcf_ray.training.loop import limited_threads


def feeding(learner, mirror, rounds=9):
    """A round's median seconds in the learner's thread, and in the replay actor."""
    times = []
    with closing(ActorFeed(learner, seed=0, shards=2)) as feed:
        feed.start(None)
        for _ in range(rounds):
            # The shards' time is not the host's.
            coming = [reference for reference, _ in feed._coming]
            ray.wait(coming, num_returns=len(coming))
            begun = time.perf_counter()
            played, _ = feed.take()
            mirror.add(played.records)
            feed.ask()
            times.append((time.perf_counter() - begun, played.counts["seconds/replay"]))
        feed.save()
    return np.median(times, axis=0)


def main():
    print("Milliseconds an update:")
    with private_ray(num_gpus=0), limited_threads(1):
        for preset, (features, classes) in PRESETS.items():
            problem = generated(20_000, features, classes)
            # A small replay shortens its first filling, which is not timed.
            paper = {"preset": preset, "replay_capacity": 100_000}
            learner, _, mirror = started(problem, "cpu", recipe="paper", paper=paper)
            updates = learner.schedule.updates_per_round
            thread, replay = 1000 * feeding(learner, mirror) / updates
            tiny = paper | {"batch": 8, "width": 8}
            learner, _, mirror = started(problem, "cpu", recipe="paper", paper=tiny)
            launching = 1000 * seconds(lambda: learner.train(mirror, updates), 50) / updates  # noqa: B023
            print(
                f"{preset}: {thread + replay + launching:.2f} in all: {launching:.2f} drawing and "
                f"launching, {thread:.2f} taking records and sending weights, {replay:.2f} replay"
            )


if __name__ == "__main__":
    main()
