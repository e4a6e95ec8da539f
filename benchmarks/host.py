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


def feeding(learner, mirror, iterations=9):
    """An iteration's median seconds in the learner's thread, and in the replay actor."""
    times = []
    with closing(ActorFeed(learner, seed=0, shards=2)) as feed:
        feed.start(None)
        for _ in range(iterations):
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


def paper_learner(preset, **settings):
    # A small replay shortens its first filling, which is not timed.
    paper = {"preset": preset, "replay_capacity": 100_000, **settings}
    learner, _, mirror = started(
        generated(20_000, *PRESETS[preset]), "cpu", recipe="paper", paper=paper
    )
    return learner, mirror


def launching(preset):
    learner, mirror = paper_learner(preset, batch=8, width=8)
    updates = learner.schedule.updates_per_iteration
    return seconds(lambda: learner.train(mirror, updates), 50) / updates


def main():
    print("Milliseconds an update:")
    with limited_threads(1):
        # Before Ray starts, since it replaces ended actors' processes in the background.
        launches = {preset: 1000 * launching(preset) for preset in PRESETS}
        with private_ray(num_gpus=0):
            for preset, launch in launches.items():
                learner, mirror = paper_learner(preset)
                thread, replay = (
                    1000 * feeding(learner, mirror) / learner.schedule.updates_per_iteration
                )
                print(
                    f"{preset}: {thread + replay + launch:.2f} in all: {launch:.2f} drawing and "
                    f"launching, {thread:.2f} for records and weights, {replay:.2f} replay"
                )


if __name__ == "__main__":
    main()
