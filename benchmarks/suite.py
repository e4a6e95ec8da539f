"""The delivered policy and its rivals on a folder of ordinary tables, through the real sweep.

python benchmarks/suite.py DATA/suite OUT [--seeds 3] [--tables adult,splice] [--against CHECKOUT]

Run it again to resume. A score is test J averaged over four λ. With `--against`, each table is
first swept with one seed and no baselines, here and in that checkout, to compare their CPU time.
"""

import argparse
import contextlib
import json
import os
import shutil
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from statistics import geometric_mean, mean

import pandas as pd
import psutil

from cwcf_ray.results.selection.choice import choose_policy, read_index
from cwcf_ray.storage.folder import RunFolder

LAMBDAS = (0.03, 0.01, 0.003, 0.001)
METHODS = ("fast", "waterfall", "subset")
HERE = Path(__file__).resolve().parents[1]


class Table:
    """Where one class has over 80% of the rows, error is the balanced error."""

    def __init__(self, path):
        self.name, self.path = path.stem, path.resolve()
        rows = pd.read_parquet(path, columns=["label", "split"])
        self.is_number = rows["label"].dtype.kind == "f" or rows["label"].nunique() > 100
        shares = rows["label"][rows["split"] == "train"].value_counts(normalize=True)
        self.balanced = shares.max() > 0.8
        # A sweep scales mistakes so that the dearest costs 1. This turns its J back.
        self.scale = len(shares) * shares.min() if self.balanced else 1
        self.lambdas = [float(f"{lam * self.scale:.4g}") for lam in LAMBDAS]

    def sweep(self, checkout, out, *options):
        """Returns the CPU seconds."""
        command = [sys.executable, "-m", "cwcf_ray", "sweep", "--data", self.path, "--out", out]
        command += ["--label", "label", "--split-column", "split", *options]
        command += ["--lambdas", ",".join(map(str, self.lambdas))]
        command += ["--class-weights", "balanced"] if self.balanced else []
        command += ["--task", "regression"] if self.is_number else []
        # A blank is scored as what a purchase returns. Releases without the option read it so too.
        if "blank_is_result" in (checkout / "cwcf_ray/settings/problem.py").read_text():
            command += ["--blank-is-result", "all"]
        environment = os.environ | {"PYTHONPATH": str(checkout)}
        process = psutil.Popen(command, cwd=checkout, env=environment, stdout=subprocess.DEVNULL)
        # Ray kills its workers, so the system never adds their time to their parents'.
        used = {}
        while process.poll() is None:
            with contextlib.suppress(psutil.NoSuchProcess):
                for each in (process, *process.children(recursive=True)):
                    used[each.pid] = sum(each.cpu_times()[:2])
            time.sleep(0.25)
        if process.returncode:
            raise SystemExit(f"The sweep of {self.name} failed.")
        return sum(used.values())

    def timed(self, checkout, out):
        record = out / "cpu_seconds.json"
        if not record.exists():
            shutil.rmtree(out, ignore_errors=True)  # A resumed sweep's time would be too short.
            record.write_text(json.dumps(self.sweep(checkout, out, "--baselines", "none")))
        return json.loads(record.read_text())

    def picks(self, out, method, lam):
        """The recipe's policy for each seed, or the one that validation rows choose."""
        points = pd.read_csv(out / "frontier.csv")
        if method == "delivered":
            folder = RunFolder(str(out))
            return points[points["policy"] == choose_policy(folder, read_index(folder), lam, None)]
        if method == "fast":
            return points[(points["method"] == method) & (points["lambda"] == lam)]
        own = points[points["method"].isin([method, "nothing"])]
        return own.loc[[(own["validation_error"] + lam * own["validation_cost"]).idxmin()]]

    def score(self, out, method):
        picks = {lam: self.picks(out, method, lam) for lam in self.lambdas}
        objectives = ((p["test_error"] + lam * p["test_cost"]).mean() for lam, p in picks.items())
        return mean(objectives) / self.scale


def measure(table, options):
    out, row = options.out.resolve() / table.name, {}
    if options.against:
        theirs = options.out.resolve() / "against" / table.name
        row["CPU s"] = table.timed(HERE, out)
        row["Other's CPU s"] = table.timed(options.against.resolve(), theirs)
        row["Other"] = table.score(theirs, "fast")
    table.sweep(HERE, out, "--seeds", str(options.seeds))
    row |= {method: table.score(out, method) for method in ("delivered", *METHODS)}
    if table.is_number:
        delivered = (table.picks(out, "delivered", lam) for lam in table.lambdas)
        row["covers"] = mean(pick["test_coverage"].mean() for pick in delivered)
    print(table.name, {name: round(float(value), 4) for name, value in row.items()}, flush=True)
    return row


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("data", type=Path)
    parser.add_argument("out", type=Path)
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--tables", help="Names, with commas between. By default, all.")
    parser.add_argument("--against", type=Path, help="A checkout of another version.")
    parser.add_argument("--at-once", type=int, default=1, help="How many tables run together.")
    options = parser.parse_args()
    paths = sorted(options.data.glob("*.parquet"))
    if options.tables:
        paths = [options.data / f"{name}.parquet" for name in options.tables.split(",")]
    with ThreadPoolExecutor(options.at_once) as pool:
        rows = list(pool.map(lambda path: measure(Table(path), options), paths))
    results = pd.DataFrame(rows, index=[path.stem for path in paths])
    print(results.round(4).to_string())
    results["the best method"] = results[list(METHODS)].min(axis=1)
    for rival in results.columns.intersection([*METHODS, "Other", "the best method"]):
        ratio = geometric_mean(results["delivered"] / results[rival])
        print(f"The delivered policy's score over that of {rival}, geometric mean: {ratio:.3f}")
    if options.against:
        ours, theirs = results["CPU s"].sum(), results["Other's CPU s"].sum()
        print(f"CPU time: {ours:.0f} s against {theirs:.0f} s, or {ours / theirs:.2f} of it")


if __name__ == "__main__":
    main()
