"""What each part of the paper recipe's cpu preset is worth, in validation J.

python benchmarks/paper_ablation.py DATA OUT [--table forest-2] [--updates 3000] [--parts all,sines]

With all parts, it also gives the most that a fallback to a classifier on all features could gain.
"""

import argparse
from pathlib import Path

import numpy as np
from rivals import table_file
from sklearn.ensemble import ExtraTreesClassifier

from cwcf_ray.agents.rollout import play
from cwcf_ray.problem.loading import load_problem
from cwcf_ray.settings.problem import ProblemSettings
from cwcf_ray.training.loop import train
from cwcf_ray.training.registry import MethodSettings

WITHOUT = {
    "all": {},
    "dueling": {"dueling": False},
    "pretraining": {"pretraining": 0},
    "sines": {"frequencies": ()},
    "fresh-rows": {"fresh_rows": 0},
    "noise": {"noise": 0},
    "softness": {"softness": 0.01},
    "ranking-discount": {"ranking_discount": 1},
    "soap": {"optimiser": "adam", "learning_rate": 0.003},
    "everything": {"preset": "plain"},
}


def fallback_gain(problem, outcomes, lam):
    """The least sure rows buy all the rest and ask extra trees. Hindsight chooses how many."""
    learned, rows = problem.data.train, problem.data.validation
    trees = ExtraTreesClassifier(100, random_state=0).fit(learned.values, learned.labels)
    right = trees.predict(rows.values) == rows.labels
    saved = right.astype(float) - (outcomes.predictions == rows.labels)
    gains = saved - lam * (len(problem.spec.prices) - outcomes.costs)
    by_doubt = outcomes.probabilities.max(axis=1).argsort()
    return max(0, np.cumsum(gains[by_doubt]).max()) / len(rows), right.mean()


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("data", type=Path)
    parser.add_argument("out", type=Path)
    parser.add_argument("--table", default="forest-2")
    parser.add_argument("--updates", type=int, default=3000)
    parser.add_argument("--lam", type=float, default=0.003)
    parser.add_argument("--parts", default=",".join(WITHOUT))
    options = parser.parse_args()
    file, lam = table_file(options.table, options.data, options.out), options.lam
    problem = load_problem(ProblemSettings(data=file, split_column="split"))
    rows = problem.data.validation
    for part in options.parts.split(","):
        paper = {"updates": options.updates, "patience": 1} | WITHOUT[part]
        training = MethodSettings.parse({"recipe": "paper", "paper": paper}).training([lam])
        outcomes = play(train(problem, training).points[0].agent, rows.values)
        accuracy, cost = (outcomes.predictions == rows.labels).mean(), outcomes.costs.mean()
        name = part if part == "all" else f"without {part}"
        print(f"{name}: J {1 - accuracy + lam * cost:.4f}, {accuracy:.3f} @ {cost:.1f}", flush=True)
        if part == "all":
            gain, accuracy = fallback_gain(problem, outcomes, lam)
            print(f"  A fallback of accuracy {accuracy:.3f} would gain at most {gain:.4f}.")


if __name__ == "__main__":
    main()
