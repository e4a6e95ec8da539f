"""The speed of the learner and of a shard, without Ray, on generated rows.

python benchmarks/learner.py [--device cuda] [--presets miniboone,forest,cifar]

On a GPU, each update is timed as it is, with TF32, as a CUDA graph, and with both.
"""

import argparse
import itertools
import time
from functools import partial

import numpy as np
import torch
from torch.utils._python_dispatch import TorchDispatchMode

from cwcf_ray.data.dataset import Dataset, Rows
from cwcf_ray.data.schema import Column, Schema
from cwcf_ray.decision.rule import DecisionRule
from cwcf_ray.problem.prices import PriceList
from cwcf_ray.problem.problem import Problem, ProblemSpec
from cwcf_ray.tasks.classification.task import Classification
from cwcf_ray.training.checkpoint import start_learner
from cwcf_ray.training.device.capture import tf32_products
from cwcf_ray.training.device.mirror import Mirror
from cwcf_ray.training.experience.shard import Shard
from cwcf_ray.training.loop import limited_threads
from cwcf_ray.training.registry import MethodSettings

# The features and classes of each preset's table in the paper.
PRESETS = {"miniboone": (50, 2), "forest": (54, 7), "cifar": (400, 10)}


def generated(rows, features, classes=2):
    random = np.random.default_rng(0)
    values = random.standard_normal((rows + 1000, features), np.float32)
    score = values @ (1 / np.arange(1, features + 1, dtype=np.float32))
    table = Rows(values, np.digitize(score, np.linspace(-2, 2, classes + 1)[1:-1]))
    columns = tuple(Column(name=f"x{index}") for index in range(features))
    held = table.take(slice(rows, None))
    schema = Schema(columns=columns, classes=range(classes))
    prices = PriceList.uniform([column.name for column in columns])
    spec = ProblemSpec(
        schema, prices, DecisionRule(Classification(schema.classes, 1 - np.eye(classes)))
    )
    return Problem(Dataset(schema, table.take(slice(rows)), held, held), spec)


def seconds(work, repeats):
    """The median time of `work`, after one call to warm up."""
    times = []
    for _ in range(repeats + 1):
        started = time.perf_counter()
        work()
        times.append(time.perf_counter() - started)
    return float(np.median(times[1:]))


def new_learner(problem, device, **settings):
    return start_learner(problem, MethodSettings.parse(settings).training([0.01]), device)[0]


def started(problem, device, **settings):
    learner = new_learner(problem, device, **settings)
    shard = Shard(learner.table, learner.schedule.environments, seed=0)
    mirror = Mirror(learner.schedule.replay_capacity, len(learner.table.spec.prices), device)
    mirror.add(shard.collect(learner.explorer(), 200_000).records)
    return learner, shard, mirror


def speed_ups(device):
    choices = itertools.product((False, True) if device != "cpu" else (False,), repeat=2)
    return [dict(zip(("tf32", "cuda_graph"), choice, strict=True)) for choice in choices]


def product_rate(device, tf32):
    side = 2048 if device == "cpu" else 8192
    matrix = torch.randn(side, side, device=device)
    with tf32_products(tf32):
        return 2 * side**3 / seconds(lambda: float((matrix @ matrix)[0, 0]), 7)


def paper(device, preset):
    problem = generated(45_359, *PRESETS[preset])
    learner, shard, mirror = started(problem, device, recipe="paper", paper={"preset": preset})
    first, *later = (weights.size for weights, _ in learner.explorer().agent.layers)
    # Three passes forward and one backward, which needs no gradient for the inputs.
    operations = 2 * learner.schedule.samples_per_update * (4 * first + 5 * sum(later))
    updates, repeats = (1, 3) if device == "cpu" else (learner.schedule.updates_per_iteration, 3)
    for speed_up in speed_ups(device):
        learner = new_learner(problem, device, recipe="paper", paper={"preset": preset, **speed_up})
        update = seconds(partial(learner.train, mirror, updates), repeats) / updates
        rate, most = operations / update, product_rate(device, speed_up["tf32"])
        print(f"{preset} {speed_up}: {1000 * update:.2f} ms an update, {rate / 1e9:,.0f} GFLOP/s,")
        print(f"  or {rate / most:.0%} of the {most / 1e9:,.0f} in a matrix product")
    explorer = learner.explorer()
    steps = 20_000 / seconds(lambda: shard.collect(explorer, 20_000), 3)
    print(f"  A shard: {steps:,.0f} steps a second at ε = {explorer.epsilon:.2f}, network included")


class Calls(TorchDispatchMode):
    """Counts operator calls, apart from views, which launch nothing."""

    count = 0

    def __torch_dispatch__(self, operator, types, arguments=(), options=None):
        self.count += not operator.is_view
        return operator(*arguments, **(options or {}))


def fast(device, rows, features):
    problem = generated(rows, features)
    _, _, mirror = started(problem, device, fast={"updates": 1000})
    for speed_up in speed_ups(device):
        learner = new_learner(problem, device, fast={"updates": 1000, **speed_up})
        # Two iterations hold one of SOAP's refreshes.
        updates = learner.schedule.updates_per_iteration
        one_round = partial(learner.train, mirror, updates)
        update = seconds(lambda train=one_round: (train(), train()), 3) / (2 * updates)
        with Calls() as calls:
            one_round(), one_round()
        print(f"fast {speed_up}, at {rows:,} rows x {features} features:", end=" ")
        print(f"{1000 * update:.2f} ms and {calls.count / (2 * updates):.0f} operator calls")


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--recipes", default="paper,fast")
    parser.add_argument("--presets", default=",".join(PRESETS))
    parser.add_argument("--sizes", default="2000x30,40000x100,1000000x100,40000x200")
    options = parser.parse_args()
    with limited_threads(1):
        for preset in options.presets.split(",") if "paper" in options.recipes else ():
            paper(options.device, preset)
        for size in options.sizes.split(",") if "fast" in options.recipes else ():
            fast(options.device, *map(int, size.split("x")))


if __name__ == "__main__":
    main()
