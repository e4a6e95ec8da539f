"""The speed of the learner and of a shard, without Ray, on generated rows.

python benchmarks/learner.py [--device cuda]
"""

import argparse
import time

import numpy as np
import torch

from cwcf_ray.data.dataset import Dataset, Rows
from cwcf_ray.data.schema import Column, Schema
from cwcf_ray.problem.prices import PriceList
from cwcf_ray.problem.problem import Problem, ProblemSpec
from cwcf_ray.problem.target import Classification
from cwcf_ray.training.checkpoint import start_learner
from cwcf_ray.training.loop import limited_threads
from cwcf_ray.training.registry import MethodSettings
from cwcf_ray.training.replay import Replay
from cwcf_ray.training.shard import Shard


def generated(rows, features):
    random = np.random.default_rng(0)
    values = random.standard_normal((rows + 1000, features), np.float32)
    score = values @ (1 / np.arange(1, features + 1, dtype=np.float32))
    table = Rows(values, (score > 0).astype(np.int64))
    columns = tuple(Column(name=f"x{index}") for index in range(features))
    held = table.take(slice(rows, None))
    schema = Schema(columns=columns, classes=(0, 1))
    prices = PriceList.uniform([column.name for column in columns])
    spec = ProblemSpec(schema, prices, Classification(1 - np.eye(2)))
    return Problem(Dataset(schema, table.take(slice(rows)), held, held), spec)


def seconds(work, repeats):
    """The median time of `work`, after one call to warm up."""
    times = []
    for _ in range(repeats + 1):
        started = time.perf_counter()
        work()
        times.append(time.perf_counter() - started)
    return float(np.median(times[1:]))


def started(problem, device, **settings):
    learner, _ = start_learner(problem, MethodSettings.parse(settings).training([0.01]), device)
    shard = Shard(learner.table, learner.schedule.environments, seed=0)
    replay = Replay(learner.schedule.replay_capacity, learner.sampler, seed=0)
    records = shard.play(learner.explorer(), 200_000)
    replay.add(records)
    return learner, shard, replay, records


def paper_size(device):
    """Table A.1's MiniBooNE column: 50 features, 3 x 128, batches of 100,000."""
    problem = generated(45_359, 50)
    settings = {"recipe": "paper", "paper": {"preset": "miniboone"}}
    learner, shard, replay, records = started(problem, device, **settings)
    updates = 1 if device == "cpu" else 10
    batches = replay.sample(updates)
    update = seconds(lambda: learner.train(batches), 7) / updates

    side = 2048 if device == "cpu" else 8192
    matrix = torch.randn(side, side, device=device)
    product_rate = 2 * side**3 / seconds(lambda: float((matrix @ matrix)[0, 0]), 7)
    # Three passes forward and one backward, which needs no gradient for the inputs.
    first, later = 100 * 128, 2 * 128 * 128 + 128 * 52
    work = 2 * 100_000 * (4 * first + 5 * later)
    print(f"paper: {update:.3f} s an update of 100,000, or {work / update / 1e9:.0f} GFLOP/s")
    print(
        f"  {work / update / product_rate:.0%} of the {product_rate / 1e9:.0f} in a matrix product"
    )
    explorer = learner.explorer()
    rate = 100_000 / seconds(lambda: shard.play(explorer, 100_000), 7)
    print(f"shard: {rate:,.0f} steps a second at ε = {explorer.epsilon:.2f}, network included")
    print(f"replay: {records.itemsize} bytes a transition")


def fast_scaling(device):
    fixed = {"updates": 1000}
    for rows, features in ((40_000, 100), (1_000_000, 100), (40_000, 200), (40_000, 2000)):
        learner, _, replay, _ = started(generated(rows, features), device, fast=fixed)
        batches = replay.sample(32)
        update = seconds(lambda: learner.train(batches), 3) / 32  # noqa: B023
        print(f"fast: {1000 * update:.1f} ms an update at {rows:,} rows x {features} features")


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--recipes", default="paper,fast")
    options = parser.parse_args()
    with limited_threads(1):
        for recipe in options.recipes.split(","):
            {"paper": paper_size, "fast": fast_scaling}[recipe](options.device)


if __name__ == "__main__":
    main()
