"""The baselines' operating points and CPU time, on one core.

python benchmarks/baselines.py digits
python benchmarks/baselines.py DATA/forest.parquet --split-column split
"""

import argparse
import tempfile

from cwcf_ray.baselines.job import Job, run_baseline
from cwcf_ray.problem.loading import load_problem
from cwcf_ray.results.selection.choice import Goal
from cwcf_ray.results.selection.frontier import collect_points, of_method
from cwcf_ray.settings.baselines import BaselineSettings
from cwcf_ray.settings.problem import ProblemSettings
from cwcf_ray.storage.folder import RunFolder
from cwcf_ray.training.registry import MethodSettings

LAMBDAS = (0.03, 0.01, 0.003, 0.001)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("data")
    for option in ("--split-column", "--costs", "--class-weights"):
        parser.add_argument(option)
    parser.add_argument("--methods", default="subset,waterfall")
    options = vars(parser.parse_args())
    settings = BaselineSettings.parse({"methods": options.pop("methods")})
    problem = load_problem(ProblemSettings.parse(options))
    training = MethodSettings.parse({}).training(LAMBDAS)
    # One job for all, so that the waterfall uses the subset's models, as in a sweep.
    job = Job(problem, settings, training)
    for name in settings.methods:
        with tempfile.TemporaryDirectory() as path:
            result = run_baseline(RunFolder(path), name, name, job)
        points = of_method(collect_points([result]), name)
        print(f"{name}: {result.seconds:.1f} CPU seconds.", *result.notes)
        print(
            " ",
            ", ".join(f"{p.result.test.accuracy.value:.3f} @ {p.cost('test'):.1f}" for p in points),
        )
        for lam in LAMBDAS:
            if chosen := Goal(lam).best(points):
                hindsight = min(point.objective("test", lam) for point in points)
                objective = chosen.objective("test", lam)
                print(
                    f"  λ = {lam}: test J {objective:.3f}, best in hindsight {hindsight:.3f}",
                    flush=True,
                )


if __name__ == "__main__":
    main()
