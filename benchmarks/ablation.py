"""What each part of the fast recipe is worth on Forest: validation J with that part left out.

python benchmarks/ablation.py DATA_FOLDER [--updates 1000] [--seeds 0,1] [--parts all,sines]
"""

import argparse
from pathlib import Path

import numpy as np

from cwcf_ray.problem.loading import load_problem
from cwcf_ray.settings.problem import ProblemSettings
from cwcf_ray.training.loop import train
from cwcf_ray.training.registry import MethodSettings

LAMBDAS = (0.03, 0.01, 0.003, 0.001)
WITHOUT = {
    "all": {},
    "sines": {"frequencies": ()},
    "soap": {"optimiser": "adam"},
    "warm-start": {"warm_start": False},
    "fresh-rows": {"own_rows": 1},
    "look-ahead": {"discount": 0},
    "fuller-masks": {"focus": False},
    "graded-noise": {"graded_noise": False},
    "calibration": {"calibrate": False},
    "random-starts": {"random_starts": False},
}


def objective(problem, point):
    rows = problem.data.validation
    outcomes = point.validate(rows.values)
    error = problem.spec.task.losses(rows, outcomes.predictions).mean()
    return problem.spec.objective(error, outcomes.costs.mean(), point.lam)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("data", type=Path)
    parser.add_argument("--updates", type=int, default=1000)
    parser.add_argument("--seeds", default="0")
    parser.add_argument("--parts", default=",".join(WITHOUT))
    options = parser.parse_args()
    problem = load_problem(
        ProblemSettings(data=options.data / "forest.parquet", split_column="split")
    )
    for part in options.parts.split(","):
        fast = {"updates": options.updates} | WITHOUT[part]
        for seed in options.seeds.split(","):
            training = MethodSettings.parse({"fast": fast}).training(LAMBDAS, seed=int(seed))
            trained = train(problem, training)
            scores = np.round([objective(problem, point) for point in trained.points], 4)
            print(
                f"{part if part == 'all' else 'without ' + part}, seed {seed}:", scores, flush=True
            )


if __name__ == "__main__":
    main()
