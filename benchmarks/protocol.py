"""The one-page protocol against the policy that it was distilled from, with default settings.

python benchmarks/protocol.py DATA OUT [--tables thyroid,heart]

Run it again to resume. Validation rows choose both, and the figures are of test rows.
"""

import argparse
from pathlib import Path

import cwcf_ray


def tables(data):
    def priced(name, suffix, **settings):
        return {"data": data / f"{name}.{suffix}", "costs": data / f"{name}-costs.csv", **settings}

    thyroid = priced("thyroid", "csv", split_column="split")
    in_dollars = {"weight_column": "loss", "same_unit": True, "ignore": "txn_id,ts"}
    return {
        "thyroid": thyroid,
        # With no rival to recommend, the protocol is always that of the recipe's policy.
        "thyroid-alone": thyroid | {"baselines": "none"},
        "heart": priced("heart", "csv"),
        "payments": priced("payments", "parquet", split_column="split", **in_dollars),
    }


def measure(name, settings, out):
    rows = cwcf_ray.sweep(
        label="label", out=out / name, blank_is_result="all", quiet=True, **settings
    ).rows
    (policy,) = (row for row in rows if row["recommended"])
    protocols = [row for row in rows if row["method"] == "protocol"]
    print(name)
    for row in (policy, *protocols):
        points = 100 * (row["test_accuracy"] - policy["test_accuracy"])
        print(
            f"  {row['method']} {row['detail'] or ''}: {row['test_accuracy']:.4f} @ "
            f"{row['test_cost']:.4g}, error {row['test_error']:.4f}; {points:+.2f} points at "
            f"{row['test_cost'] / policy['test_cost'] - 1:+.1%} cost",
            flush=True,
        )


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("data", type=Path)
    parser.add_argument("out", type=Path)
    parser.add_argument("--tables", help="Names, with commas between. By default, all.")
    options = parser.parse_args()
    every = tables(options.data)
    for name in options.tables.split(",") if options.tables else every:
        measure(name, every[name], options.out)


if __name__ == "__main__":
    main()
