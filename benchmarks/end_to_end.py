"""The time from `cwcf sweep` to its answer, with its peak memory and its scores.

python benchmarks/end_to_end.py OUT [--against CHECKOUT] [--repeats 1] [--rows N] [-- OPTIONS]

With no OPTIONS it is the sweep of `make run`, and with `--rows` one of a generated table of 100
features. The checkouts take turns. A score is test J, averaged over four λ, at prices of 1.
"""

import argparse
import compileall
import os
import shutil
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path
from statistics import mean, median

import pandas as pd
import psutil
import pyarrow as pa
import pyarrow.parquet as pq
from learner import generated
from memory import megabytes
from suite import HERE, LAMBDAS, METHODS


def write_table(path, rows, features=100):
    table = generated(rows, features).data.train
    columns = {f"x{index}": column for index, column in enumerate(table.values.T)}
    pq.write_table(pa.table(columns | {"label": table.labels}), path)


def sweep(checkout, out, options):
    """Its seconds, and the most memory that all its processes held."""
    shutil.rmtree(out, ignore_errors=True)
    command = [sys.executable, "-m", "cwcf_ray", "sweep", "--out", out, *options]
    environment, peak = os.environ | {"PYTHONPATH": str(checkout)}, 0
    started = time.perf_counter()
    process = psutil.Popen(command, cwd=checkout, env=environment, stdout=subprocess.DEVNULL)
    while process.poll() is None:
        peak = max(peak, megabytes(process))
        with suppress(psutil.TimeoutExpired):
            process.wait(1)
    if process.returncode:
        sys.exit(f"The sweep in {checkout} failed.")
    return {"seconds": time.perf_counter() - started, "MB": peak}


def scores(out):
    """Validation rows choose each rival's point."""
    points, found = pd.read_csv(out / "frontier.csv"), {}
    for method in (method for method in METHODS if method in set(points["method"])):
        own, objectives = points[points["method"] == method], []
        for lam in LAMBDAS:
            made = own[own["lambda"] == lam] if method == "fast" else own
            best = made.loc[(made["validation_error"] + lam * made["validation_cost"]).idxmin()]
            objectives.append(best["test_error"] + lam * best["test_cost"])
        found[method] = mean(objectives)
    return found


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("out", type=Path)
    parser.add_argument("options", nargs="*", help="For `cwcf sweep`, with absolute paths.")
    parser.add_argument("--against", type=Path, help="A checkout of another version.")
    parser.add_argument("--repeats", type=int, default=1)
    parser.add_argument("--rows", type=int)
    given = parser.parse_intermixed_args()
    out, options = given.out.resolve(), given.options
    out.mkdir(parents=True, exist_ok=True)
    if given.rows:
        write_table(out / "table.parquet", given.rows)
        options += ["--data", out / "table.parquet", "--label", "label"]
    checkouts = {"this": HERE} | ({"other": given.against.resolve()} if given.against else {})
    for checkout in checkouts.values():
        # As pip does.
        compileall.compile_dir(checkout / "cwcf_ray", quiet=1)
    seconds = {name: [] for name in checkouts}
    for _ in range(given.repeats):
        for name, checkout in checkouts.items():
            figures = sweep(checkout, out / name, options) | scores(out / name)
            seconds[name].append(figures["seconds"])
            print(name, {key: round(float(x), 4) for key, x in figures.items()}, flush=True)
    if given.against:
        ratio = median(seconds["this"]) / median(seconds["other"])
        print(f"Median time, over the other's: {ratio:.2f}")


if __name__ == "__main__":
    main()
