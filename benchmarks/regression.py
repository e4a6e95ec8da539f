"""Regression against the fixed subset and the waterfall, through the real sweep.

python benchmarks/regression.py DATA/regression OUT [--seeds 3] [--tables ames,concrete]

Run it again to resume. A table's score is its test J averaged over four λ, and over the seeds.
"""

import argparse
from pathlib import Path
from statistics import fmean

import pandas as pd

import cwcf_ray

LAMBDAS = (0.03, 0.01, 0.003, 0.001)
METHODS = ("subset", "waterfall", "fast")


def chosen(points, method, lam):
    """The recipe's policy for each seed, or the rival's point that validation rows choose."""
    if method == "fast":
        return points[(points["method"] == method) & (points["lambda"] == lam)]
    own = points[points["method"].isin([method, "nothing"])]
    return own.loc[[(own["validation_error"] + lam * own["validation_cost"]).idxmin()]]


def measure(path, options):
    points = cwcf_ray.sweep(
        path,
        task="regression",
        blank_is_result="all",
        split_column="split",
        lambdas=LAMBDAS,
        seeds=options.seeds,
        out=options.out / path.stem,
        quiet=True,
    ).table.to_pandas()
    row = {"test rows": (pd.read_parquet(path, columns=["split"])["split"] == "test").sum()}
    for method in METHODS:
        picks = {lam: chosen(points, method, lam) for lam in LAMBDAS}
        row[method] = fmean((p.test_error + lam * p.test_cost).mean() for lam, p in picks.items())
        row[f"{method} covers"] = fmean(p.test_coverage.mean() for p in picks.values())
    print(path.stem, {name: round(float(value), 4) for name, value in row.items()}, flush=True)
    return row


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("data", type=Path)
    parser.add_argument("out", type=Path)
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--tables", help="Names, with commas between. By default, all.")
    options = parser.parse_args()
    paths = sorted(options.data.glob("*.parquet"))
    if options.tables:
        paths = [options.data / f"{name}.parquet" for name in options.tables.split(",")]
    with cwcf_ray.ray_session():
        results = pd.DataFrame([measure(path, options) for path in paths], [p.stem for p in paths])
    print(results.round(4).to_string())
    for rival in METHODS[:2]:
        print(f"Score over {rival}'s, mean: {(results['fast'] / results[rival]).mean():.3f}")
    shares = results["test rows"] / results["test rows"].sum()
    for method in METHODS:
        print(f"{method}'s intervals cover {shares @ results[f'{method} covers']:.1%} of all rows")


if __name__ == "__main__":
    main()
