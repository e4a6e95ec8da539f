"""Choosing a solver on ASlib's scenarios: the recommended policy against a forest.

python benchmarks/solvers.py DATA_FOLDER OUT_FOLDER [--seeds 3] [--tables NAME ...]

Each NAME.parquet has a `split`, each solver's seconds as `loss:SOLVER`, and the features. Its
NAME-costs.csv has the steps that compute those, with `columns`, `requires` and `cost_column`.
"""

import argparse
import time
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.ensemble import ExtraTreesRegressor

from cwcf_ray import sweep

PROBLEM = {"loss_columns": "loss:*", "same_unit": True, "blank_is_result": "all"}
# Below every value, so that a tree can part the steps that failed from the others.
BLANK = -1e9


def losses(rows):
    return rows.filter(like="loss:").to_numpy()


def forest_total(learned, judged, steps):
    """The mean seconds of these steps, and of the solver that extra trees choose from them."""
    if steps.empty:
        return losses(judged)[:, losses(learned).mean(axis=0).argmin()].mean()
    columns = ";".join(steps["columns"]).split(";")
    forest = ExtraTreesRegressor(200, random_state=0)
    forest.fit(learned[columns].fillna(BLANK), losses(learned))
    chosen = forest.predict(judged[columns].fillna(BLANK)).argmin(axis=1)
    spent = judged[steps["cost_column"]].sum(axis=1)
    return (losses(judged)[np.arange(len(judged)), chosen] + spent).mean()


def forward_selected(train, validation, steps):
    """Add the step that lowers the validation total most, with what it requires, while one does."""
    chosen, least = [], forest_total(train, validation, steps[:0])
    while rest := [name for name in steps.index if name not in chosen]:
        wider = [sorted({*chosen, name, *required(steps, name)}) for name in rest]
        total, best = min((forest_total(train, validation, steps.loc[s]), s) for s in wider)
        if total >= least:
            break
        chosen, least = best, total
    return steps.loc[chosen]


def required(steps, name):
    direct = [each for each in steps.loc[name, "requires"].split(";") if each]
    return {*direct, *(other for each in direct for other in required(steps, each))}


def references(table, costs):
    steps = pd.read_csv(costs, index_col="feature", keep_default_na=False)
    train, validation, test = (table[table["split"] == p] for p in ("train", "validation", "test"))
    both = pd.concat([train, validation])
    return {
        "single": forest_total(both, test, steps[:0]),
        "oracle": losses(test).min(axis=1).mean(),
        "forest": forest_total(both, test, forward_selected(train, validation, steps)),
    }


def recommended(table, costs, out, seed):
    started = time.monotonic()
    options = {"split_column": "split", "first_seed": seed, "quiet": True}
    run = sweep(table, costs=costs, out=out, **PROBLEM, **options)
    best = next(row for row in run.rows if row["recommended"])
    own = {"method": best["method"], "cost": best["test_cost"], "ours": best["test_total"]}
    return own | {"seconds": time.monotonic() - started}


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("data", type=Path)
    parser.add_argument("out", type=Path)
    parser.add_argument("--seeds", type=int, default=3, help="Each is a sweep of its own.")
    parser.add_argument("--tables", nargs="+", help="By default, all.")
    options, rows = parser.parse_args(), []
    for name in options.tables or sorted(path.stem for path in options.data.glob("*.parquet")):
        table = pd.read_parquet(options.data / f"{name}.parquet")
        costs = options.data / f"{name}-costs.csv"
        known = references(table, costs)
        for seed in range(options.seeds):
            own = recommended(table, costs, options.out / f"{name}-{seed}", seed)
            rows.append({"table": name, "seed": seed} | known | own)
    results = pd.DataFrame(rows)
    gap = results["single"] - results["oracle"]
    for name in ("forest", "ours"):
        results[f"{name} closes"] = 100 * (results["single"] - results[name]) / gap
    results["lead"] = results["ours closes"] - results["forest closes"]
    means = results.drop(columns=["seed", "method"]).groupby("table").mean()
    print(results.round(1).to_string(index=False), means.round(1).to_string(), sep="\n\n")
    print(f"\nThe mean lead is {means['lead'].mean():.1f} points of the gap.")


if __name__ == "__main__":
    main()
