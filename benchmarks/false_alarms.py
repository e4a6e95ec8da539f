"""Which warnings about results a default sweep gives on sound tables, and on too little training.

python benchmarks/false_alarms.py TABLE... [--effort X] [--seeds N]
"""

import argparse
import tempfile
from pathlib import Path

from cwcf_ray.baselines.job import Job, run_baseline
from cwcf_ray.problem.loading import load_problem
from cwcf_ray.problem.problem import Problem
from cwcf_ray.report.sweep.records import Records
from cwcf_ray.report.sweep.warnings import sweep_warnings
from cwcf_ray.results.analysis.run import analyse_run
from cwcf_ray.results.trials.writer import TrialWriter
from cwcf_ray.settings.baselines import BaselineSettings
from cwcf_ray.settings.problem import ProblemSettings
from cwcf_ray.storage.folder import RunFolder
from cwcf_ray.sweeps.blanks import add_blank_findings
from cwcf_ray.training.loop import train
from cwcf_ray.training.registry import MethodSettings


def warnings_of(problem: Problem, effort: float, seed: int) -> list[str]:
    """Those of a sweep with the default grid and baselines, and any other reading of its blanks."""
    grid, settings = problem.default_lambdas(fine=True), BaselineSettings(seconds=20)
    training = MethodSettings.parse({"effort": effort}).training(grid, seed=seed)
    with tempfile.TemporaryDirectory() as path:
        folder, job = RunFolder(path), Job(problem, settings, training)
        points = train(problem, training).points
        TrialWriter(folder, "fast", problem, "fast", seed).add(points).finish()
        for name in settings.methods:
            run_baseline(folder, name, name, job)
        add_blank_findings(folder, problem)
        analysis = analyse_run(folder)
        records = Records.of(analysis)
        return [*sweep_warnings(analysis), *filter(None, [records and records.other_reading])]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tables", nargs="+", help="Files with a column `label`, or named sets.")
    parser.add_argument("--effort", type=float, default=1.0)
    parser.add_argument("--seeds", type=int, default=1)
    arguments = parser.parse_args()
    for table in arguments.tables:
        for seed in range(arguments.seeds):
            problem = load_problem(ProblemSettings(data=table, split_seed=seed))
            found = warnings_of(problem, arguments.effort, seed)
            print(f"{Path(table).stem}, seed {seed}:", *found or ["none"], sep="\n  ", flush=True)


if __name__ == "__main__":
    main()
