"""How fast a policy loads and predicts, on one core.

    python benchmarks/prediction.py POLICY TABLE

POLICY is a policy file, and TABLE holds its columns. Times are wall-clock medians.
For a network, it also times the matrix products alone, for every step of every row and for just
the distinct states.
"""

import argparse
import os
import statistics
import subprocess
import sys
import time

import numpy as np
from threadpoolctl import threadpool_limits

from cwcf_ray import Policy
from cwcf_ray.agents.kinds.fast import FastAgent
from cwcf_ray.agents.rollout import play
from cwcf_ray.data.prepare.new_rows import read_batches

LOAD = """
import sys, time
started = time.perf_counter()
import cwcf_ray
cwcf_ray.Policy.load(sys.argv[1])
print(time.perf_counter() - started)
"""


def load_seconds(path, repeats):
    """In a new interpreter each time."""
    command = [sys.executable, "-c", LOAD, path]
    environment = {**os.environ, "OMP_NUM_THREADS": "1"}
    runs = [subprocess.check_output(command, env=environment) for _ in range(repeats)]
    return statistics.median(map(float, runs))


def help_seconds(repeats):
    command = [sys.executable, "-m", "cwcf_ray", "predict", "--help"]
    return median_seconds(lambda: subprocess.check_output(command), repeats)


def median_seconds(work, repeats):
    seconds = []
    for _ in range(repeats):
        started = time.perf_counter()
        work()
        seconds.append(time.perf_counter() - started)
    return statistics.median(seconds)


def raw_columns(schema, values):
    """Each column as a service would fetch it: numbers, or the text of categories."""
    columns = {}
    for column, cells in zip(schema.columns, values.T, strict=True):
        if column.kind == "categorical":
            texts = np.array([*column.categories, None, "unseen"], object)
            cells = texts[np.nan_to_num(cells, nan=len(column.categories)).astype(int)]
        columns[column.name] = cells
    return columns


def step_seconds(policy, columns, count):
    """Each case's whole `classify`, divided by the times that the policy had to choose."""
    seconds = []
    for row in range(count):
        cells = {name: column[row : row + 1].tolist()[0] for name, column in columns.items()}
        answers = {
            feature: cells[names[0]] if len(names) == 1 else cells
            for feature, names in policy.columns.items()
        }
        started = time.perf_counter()
        decision = policy.classify(answers.__getitem__)
        elapsed = time.perf_counter() - started
        seconds.append(elapsed / (1 + sum(policy.prices[name] > 0 for name in decision.bought)))
    return seconds


def product_seconds(agent, repeats, rows=1024):
    """For one step of one row: both networks' matrix products, in cache."""
    weights = [own for own, _ in (*agent.predictor.layers, *agent.planner)]
    pairs = [(np.ones((rows, own.shape[-2]), np.float32), own) for own in weights]
    return median_seconds(lambda: [inputs @ own for inputs, own in pairs], 10 * repeats) / rows


def count_steps(agent, values):
    """All the steps of all the rows, and how many of them start from distinct known values."""
    purchases, states = play(agent, values).purchases, agent.spec.start(values)
    known, running, steps, distinct = states.known, np.arange(len(values)), 0, 0
    for bought in (*purchases.T, np.full(len(values), -1)):
        seen = known[running][:, agent.spec.prices.feature_of_column]
        steps += len(running)
        distinct += len({row.tobytes() for row in np.where(seen, values[running], np.inf)})
        running = np.flatnonzero(bought >= 0)
        known[running, bought[running]] = True
    return steps, distinct


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("policy")
    parser.add_argument("table")
    parser.add_argument("--rows", type=int, default=50_000)
    parser.add_argument("--repeats", type=int, default=5)
    options = parser.parse_args()

    policy = Policy.load(options.policy)
    agent, schema = policy.agent, policy.agent.spec.schema
    values = np.concatenate([batch.values for batch in read_batches(options.table, schema)])
    values = values[: options.rows]
    columns, count = raw_columns(schema, values), len(values)

    def fetch(feature, rows):
        return {name: columns[name][rows] for name in policy.columns[feature]}

    with threadpool_limits(1):
        steps = np.array(step_seconds(policy, columns, min(count, 2000))) * 1e6
        features = np.mean([len(row) for row in policy.classify_batch(fetch, count).bought])
        batch = median_seconds(lambda: policy.classify_batch(fetch, count), options.repeats)
        table = median_seconds(lambda: play(agent, values), options.repeats)
        product = product_seconds(agent, options.repeats) if type(agent) is FastAgent else None
    print(policy)
    print(f"import and load  {load_seconds(options.policy, options.repeats):.3f} s")
    print(
        f"one step         {np.median(steps):.0f} µs (9 in 10 under {np.quantile(steps, 0.9):.0f})"
    )
    print(f"batch            {count / batch:,.0f} rows/s at {features:.1f} features a row")
    print(f"converted rows   {count / table:,.0f} rows/s")
    if product:
        every, distinct = (count / (product * n) for n in count_steps(agent, values))
        print(f"products alone   {every:,.0f} rows/s, and {distinct:,.0f} for distinct states")
    print(f"help             {help_seconds(options.repeats):.3f} s")


if __name__ == "__main__":
    main()
