"""Adapt-Gbrt and BudgetPrune beside both recipes on the same rows, through the real sweep.

python benchmarks/rivals.py DATA OUT [--tables miniboone-5k,forest-2] [--recipes fast,paper]

Run it again to resume. The baselines are trials of the fast recipe's sweep.
"""

import argparse
from pathlib import Path
from statistics import mean

import pandas as pd
from frontier import LAMBDAS, objective

from cwcf_ray import sweep


def table_file(name, data, out):
    if name != "forest-2":
        return data / f"{name}.parquet"
    rows = pd.read_parquet(data / "forest.parquet")
    out.mkdir(parents=True, exist_ok=True)
    rows.assign(label=(rows["label"] >= 4).astype(int)).to_parquet(out / "forest-2.parquet")
    return out / "forest-2.parquet"


def show(name, rows):
    """For each λ, validation rows choose one of the method's points, or buying nothing."""
    chosen = {lam: min(rows, key=lambda row: objective(row, "validation", lam)) for lam in LAMBDAS}
    score = mean(objective(row, "test", lam) for lam, row in chosen.items())
    points = (f"{row['test_accuracy']:.3f} @ {row['test_cost']:.1f}" for row in chosen.values())
    print(f"  {name}: score {score:.4f};", ", ".join(points), flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("data", type=Path)
    parser.add_argument("out", type=Path)
    parser.add_argument("--tables", default="miniboone-5k,forest-2")
    parser.add_argument("--recipes", default="fast,paper")
    parser.add_argument("--baselines", default="subset,waterfall,adapt-gbrt,budget-prune")
    parser.add_argument("--baseline-seconds", type=float, default=200)
    parser.add_argument("--paper-effort", type=float, default=0.5)
    options = parser.parse_args()
    own = {
        "fast": {"baselines": {"methods": options.baselines, "seconds": options.baseline_seconds}},
        "paper": {"baselines": "none", "effort": options.paper_effort},
    }
    for table in options.tables.split(","):
        print(table)
        data = str(table_file(table, options.data, options.out))
        shared = {"label": "label", "split_column": "split", "lambdas": LAMBDAS, "quiet": True}
        for recipe in options.recipes.split(","):
            out = str(options.out / f"{table}-{recipe}")
            *rows, nothing = sweep(data, recipe=recipe, out=out, **shared, **own[recipe]).rows
            for method in dict.fromkeys(row["method"] for row in rows):
                show(method, [*(row for row in rows if row["method"] == method), nothing])
            if whole := [row for row in rows if (row["detail"] or "").startswith("all features")]:
                show("budget-prune, its forest on all features", [*whole, nothing])


if __name__ == "__main__":
    main()
