"""A floor on recall, a deadline and new prices, with default settings.

python benchmarks/teams.py DATA_FOLDER OUT_FOLDER [--cases floor,guarantee,deadline,prices]
"""

import argparse
import itertools
import time
import warnings
from pathlib import Path

import lightgbm
import numpy as np
import pandas as pd

from cwcf_ray import CostlyFeatureClassifier, reprice, sweep
from cwcf_ray.agents.rollout import play
from cwcf_ray.problem.loading import load_problem
from cwcf_ray.settings.problem import ProblemSettings


def floor(data, out):
    table = {"data": data / "suite/physionet2012.parquet", "split_column": "split"}
    table["blank_is_result"] = "all"
    rows = load_problem(ProblemSettings(**table)).data
    died = int(np.bincount(rows.train.labels).argmin())
    name, other = (rows.schema.classes[at] for at in (died, 1 - died))
    table["min_recall"] = {name: 0.9}
    problem = load_problem(ProblemSettings(**table))
    deaths = np.vstack([problem.data.floor_rows.values, rows.test.values[rows.test.labels == died]])
    for seed in range(3):
        settings = {"first_seed": seed, "baselines": "none", "out": str(out / f"floor-{seed}")}
        result = sweep(**table, **settings, quiet=True)
        (row,) = (row for row in result.rows if row["recommended"])
        scores = play(result.policy().agent, deaths).probabilities[:, died]
        recalls = redealt_recalls(problem.spec.rule.floor, scores)
        print(
            f"Seed {seed}: recall {row[f'test_recall_{name}']:.3f} and specificity "
            f"{row[f'test_recall_{other}']:.3f} @ {row['test_cost']:.1f}. With the deaths dealt "
            f"anew, {recalls.mean():.3f} on average, and under .88 in {np.mean(recalls < 0.88):.1%}"
        )

    # LightGBM learns from all the training rows, and the same validation rows set its threshold.
    tried = []
    for leaves, least, share in itertools.product((4, 8, 31), (20, 100), (0.3, 1.0)):
        settings = {"objective": "binary", "learning_rate": 0.03, "num_threads": 1, "verbose": -1}
        settings |= {"num_leaves": leaves, "min_data_in_leaf": least, "feature_fraction": share}
        train = lightgbm.Dataset(rows.train.values, rows.train.labels == died)
        losses = lightgbm.cv(settings | {"early_stopping_round": 50}, train, 2000, nfold=4)
        curve = losses["valid binary_logloss-mean"]
        tried.append((curve[-1], len(curve), settings, train))
    _, rounds, settings, train = min(tried, key=lambda each: each[0])
    trees = lightgbm.train(settings, train, rounds)
    threshold = problem.spec.rule.floor.threshold(trees.predict(problem.data.floor_rows.values))
    alarms, dead = trees.predict(rows.test.values) >= threshold, rows.test.labels == died
    print(f"LightGBM on all {len(problem.spec.prices)} features:", end=" ")
    print(f"recall {alarms[dead].mean():.3f} and specificity {1 - alarms[~dead].mean():.3f}")


def redealt_recalls(floor, scores, deals=4000):
    """Test recalls, if other rows of the class had been the ones set aside for the threshold."""
    random = np.random.default_rng(0)
    dealt = (np.split(random.permutation(scores), [floor.rows]) for _ in range(deals))
    return np.array([np.mean(test >= floor.threshold(aside)) for aside, test in dealt])


def guarantee(_, __, tables=200):
    """Each table has its own strengths. 20,000 new rows of the class give the policy's recall."""
    recalls, costs = [], []
    for seed in range(tables):
        random = np.random.default_rng(seed)
        strengths, sick = random.uniform(0, 1.5, 5), random.random(2000) < 0.25
        # A policy that buys nothing keeps any floor, so λ is small.
        model = CostlyFeatureClassifier(
            lam=0.001, min_recall={True: 0.9}, effort=0.05, random_state=seed
        )
        with warnings.catch_warnings(action="ignore"):
            model.fit(random.normal(sick[:, None] * strengths), sick)
        new = random.normal(strengths, size=(20_000, 5))
        recalls.append(model.predict(new).mean())
        costs.append(model.decide(new[:500]).costs.mean())
    failures = np.count_nonzero(np.array(recalls) < 0.9)
    print(f"The floor of 0.9 fails on {failures} of {tables}. Mean recall: {np.mean(recalls):.3f}")
    print(f"{np.count_nonzero(costs)} policies buy something. Mean cost: {np.mean(costs):.1f}")


def deadline(data, out):
    table = {"data": data / "payments.parquet", "costs": data / "payments-costs.csv"}
    table |= {"split_column": "split", "ignore": ("txn_id", "ts"), "quiet": True}
    table |= {"weight_column": "loss", "same_unit": True, "blank_is_result": "all"}
    limits = {"max_rounds": 2, "max_latency": 1300}
    for name, settings in (("unlimited", {"baselines": "none"}), ("deadline", limits)):
        rows = sweep(**table, **settings, out=str(out / name)).rows
        for method in dict.fromkeys(row["method"] for row in rows):
            own = (row for row in rows if row["method"] == method)
            row = min(own, key=lambda row: row["validation_total"])
            print(
                f"{name}, {method}: a total of {row['test_total']:.3f}, of which prices "
                f"{row['test_cost']:.3f}; at most {row['test_largest_rounds']} rounds and "
                f"{row['test_largest_latency']:g} ms"
            )


def prices(data, out):
    table = {"data": data / "thyroid.csv", "split_column": "split"}
    old = sweep(**table, costs=data / "thyroid-costs.csv", out=str(out / "old"), quiet=True)
    agent, rows = old.policy(lam=0.01).agent, load_problem(ProblemSettings(**table)).data
    bought = play(agent, rows.validation.values).purchases
    costs = pd.read_csv(data / "thyroid-costs.csv", index_col="feature")
    tests = costs.index[costs["group"].notna()]
    names = [agent.spec.prices.names[at] for at in bought[bought >= 0]]
    most = max(tests, key=names.count)
    costs.loc[most, ["cost", "discounted_cost"]] *= 3
    costs.to_csv(new := out / "tripled.csv")

    scores = {}
    for name, run in {
        "repriced": lambda **more: reprice(old, **more),
        "swept": lambda **more: sweep(**table, quiet=True, **more),
    }.items():
        started = time.perf_counter()
        fast = [r for r in run(costs=new, out=str(out / name)).rows if r["method"] == "fast"]
        print(f"With {most} tripled, {name} in {time.perf_counter() - started:.1f} s")
        scores[name] = {row["lambda"]: row["test_objective"] for row in fast}
    print(pd.DataFrame(scores).assign(difference=lambda j: j.repriced - j.swept).round(4))


def main():
    cases = {case.__name__: case for case in (floor, guarantee, deadline, prices)}
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("data", type=Path)
    parser.add_argument("out", type=Path)
    parser.add_argument("--cases", default=",".join(cases))
    options = parser.parse_args()
    for name in options.cases.split(","):
        cases[name](options.data, options.out)


if __name__ == "__main__":
    main()
