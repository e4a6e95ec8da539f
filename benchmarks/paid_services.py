"""What eight mean budgets buy of four paid services on RAF-DB's faces, against FrugalML.

python benchmarks/paid_services.py DATA_FOLDER OUT_FOLDER [--seeds 3] [--splits 5]
"""

import argparse
from pathlib import Path

import numpy as np
import pandas as pd

from cwcf_ray import Policy, sweep

# Accuracy by budget, from its authors' saved results (Chen, Zaharia and Zou, NeurIPS 2020). Each is
# the mean of five splits of the same rows, half of them for training.
FRUGAL_ML = {0.5: 0.640, 1: 0.658, 2.5: 0.688, 4: 0.712, 5: 0.726, 7.5: 0.741, 10: 0.761, 15: 0.777}


def delivered(table, costs, out, seeds):
    """For each budget, how the policy that `Policy.load` gives does on the test rows."""
    budgets, test = list(FRUGAL_ML), table[table["split"] == "test"]
    options = {"split_column": "split", "mean_budgets": budgets, "seeds": seeds}
    sweep(table, costs=costs, out=out, quiet=True, **options)
    for budget in budgets:
        made = Policy.load(out, mean_budget=budget).classify_batch(test)
        accuracy = np.mean(made.labels == test["label"].to_numpy())
        yield {"budget": budget, "accuracy": accuracy, "cost": made.costs.mean()}


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("data", type=Path, help="It holds rafdb.parquet and rafdb-costs.csv.")
    parser.add_argument("out", type=Path)
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--splits", type=int, help="Deal the rows anew so many times, and average.")
    options = parser.parse_args()
    table, costs = pd.read_parquet(options.data / "rafdb.parquet"), options.data / "rafdb-costs.csv"
    splits = {"given": table["split"]}
    if options.splits:
        random = np.random.default_rng(0)
        splits = {f"dealt{at}": random.permutation(table["split"]) for at in range(options.splits)}
    rows = [
        row
        for name, split in splits.items()
        for row in delivered(table.assign(split=split), costs, options.out / name, options.seeds)
    ]
    results = pd.DataFrame(rows).groupby("budget").mean().assign(FrugalML=FRUGAL_ML.values())
    print(results.assign(lead=results["accuracy"] - results["FrugalML"]).round(4).to_string())


if __name__ == "__main__":
    main()
