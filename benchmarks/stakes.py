"""One policy at each case's own prices and weight, against policies that were trained for those.

python benchmarks/stakes.py DATA_FOLDER OUT_FOLDER [--seeds 3] [--rows test]
"""

import argparse
from pathlib import Path

import numpy as np
import pandas as pd

from cwcf_ray import Policy, sweep

LAMBDAS = (0.0001, 0.0003, 0.001, 0.003, 0.01, 0.02, 0.03, 0.05, 0.1)
WEIGHTS = (0.1, 10)


def swept(data, costs, out, seed):
    """A default sweep's fast policies by λ and, for the first seed, its rivals."""
    out.parent.mkdir(parents=True, exist_ok=True)
    costs.to_csv(file := out.with_suffix(".csv"))
    if not (out / "frontier.csv").exists():
        rivals = "none" if seed else "subset,waterfall"
        options = {"first_seed": seed, "baselines": rivals, "protocol_questions": 0}
        sweep(data, costs=file, split_column="split", out=out, quiet=True, **options)
    points = pd.read_csv(out / "frontier.csv")
    return points[points["policy"].notna()].assign(policy=lambda p: f"{out}/" + p["policy"])


def best(points, method, per_dollar, largest):
    """The one that was made for the nearest λ or, of subsets, that validation rows prefer."""
    own = points[points["method"] == method]
    distance = np.abs(np.log(own["lambda"] / (per_dollar * largest)))
    if own["lambda"].isna().all():
        distance = own["validation_error"] + per_dollar * own["validation_cost"]
    return Policy.load(own["policy"][distance.idxmin()])


def objective(policy, rows, per_dollar, **terms):
    """Each row's J, with its mistake counted once."""
    made = policy.classify_batch(rows, **terms)
    return (made.labels != rows["label"].to_numpy()) + per_dollar * made.costs


def compare(rows, usual, dear, method, lam, price):
    per_dollar, is_dear = lam / price, np.random.default_rng(0).random(len(rows)) < 0.5
    policy = best(usual, method, per_dollar, price)
    at_list = objective(policy, rows, per_dollar)
    trained = objective(best(dear, method, per_dollar, 3 * price), rows, per_dollar)
    own = objective(policy, rows, per_dollar, prices={"TSH": np.where(is_dear, 3 * price, np.nan)})
    has_tsh = np.array(["TSH" in bought for bought in policy.classify_batch(rows).bought])
    figures = {
        "own prices": own.mean(),
        "two policies": np.where(is_dear, trained, at_list).mean(),
        "unheeded": (at_list + per_dollar * 2 * price * (is_dear & has_tsh)).mean(),
    }
    figures["difference"] = figures["own prices"] - figures["two policies"]
    for weight in WEIGHTS:
        rate = per_dollar / weight
        made_for = objective(best(usual, method, rate, price), rows, rate)
        weighed = objective(policy, rows, rate, weight=weight)
        figures[f"difference at weight {weight:g}"] = (weighed - made_for).mean()
    return figures


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("data", type=Path, help="It holds thyroid.csv and thyroid-costs.csv.")
    parser.add_argument("out", type=Path)
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--rows", default="test", choices=["validation", "test"])
    options = parser.parse_args()
    data = options.data / "thyroid.csv"
    rows = pd.read_csv(data).query("split == @options.rows")
    costs = pd.read_csv(options.data / "thyroid-costs.csv", index_col="feature")
    # TSH is the dearest test, so λ is its price in J. The fee for drawing blood stays as it is.
    price, tripled = costs["cost"]["TSH"], costs.copy()
    tripled.loc["TSH", ["cost", "discounted_cost"]] += 2 * price

    results = {}
    for seed in range(options.seeds):
        usual = swept(data, costs, options.out / f"list{seed}", seed)
        dear = swept(data, tripled, options.out / f"dear{seed}", seed)
        for method in ("fast",) if seed else ("fast", "waterfall", "subset"):
            for lam in LAMBDAS:
                results[method, lam, seed] = compare(rows, usual, dear, method, lam, price)
    table = pd.DataFrame(results).T.rename_axis(["method", "λ", "seed"]).groupby(["method", "λ"])
    print(table.mean().assign(worst_seed=table["difference"].max()).round(4).to_string())


if __name__ == "__main__":
    main()
