"""The fast recipe and its peers on the same rows, through the real sweep.

python benchmarks/frontier.py DATA_FOLDER OUT_FOLDER [--tables forest,cube] [--seeds 3]

Each table is first swept with one seed and no baselines, which gives the wall time. The same folder
is then extended with the other seeds and the baselines.
"""

import argparse
import time
from pathlib import Path
from statistics import mean

from cwcf_ray import sweep

LAMBDAS = (0.03, 0.01, 0.003, 0.001)
FILES = {"forest": "forest.parquet", "miniboone-5k": "miniboone-5k.parquet"}
TABLES = (*FILES, "cube", "cube-context", "digits", "wine", "breast-cancer")
PEERS = ("subset", "waterfall")


def objective(row, split, lam):
    return row[f"{split}_error"] + lam * row[f"{split}_cost"] / row["largest_price"]


def show(rows):
    for lam in LAMBDAS:
        ours = [row for row in rows if row["method"] == "fast" and row["lambda"] == lam]
        scores = [objective(row, "test", lam) for row in ours]
        accuracy, cost = (mean(row[f"test_{x}"] for row in ours) for x in ("accuracy", "cost"))
        line = f"  λ = {lam}: J {mean(scores):.4f} ({min(scores):.4f} to {max(scores):.4f})"
        line += f", {accuracy:.3f} @ {cost:.1f}"
        # The peers get the benefit of hindsight: their best point on the test rows.
        for peer in PEERS:
            if theirs := [objective(row, "test", lam) for row in rows if row["method"] == peer]:
                line += f"; {peer} {min(theirs):.4f}"
        print(line, flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("data", type=Path)
    parser.add_argument("out", type=Path)
    parser.add_argument("--tables", default=",".join(TABLES))
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--baselines", default=",".join(PEERS))
    options = parser.parse_args()
    for name in options.tables.split(","):
        settings = {"data": name, "lambdas": LAMBDAS, "out": str(options.out / name), "quiet": True}
        if name in FILES:
            path = str(options.data / FILES[name])
            settings |= {"data": path, "label": "label", "split_column": "split"}
        if not (options.out / name).exists():
            started = time.perf_counter()
            sweep(**settings, baselines="none")
            print(f"{name}: one seed in {time.perf_counter() - started:.0f} s", flush=True)
        print(f"{name}: test rows, {options.seeds} seeds")
        show(sweep(**settings, seeds=options.seeds, baselines=options.baselines).rows)


if __name__ == "__main__":
    main()
