"""Whether an exported policy decides as the library does, and how long its step takes on one core.

    python benchmarks/export.py POLICY TABLE [--lambda X]

POLICY is a policy file or a sweep's folder. TABLE is a CSV or Parquet file with its columns, and
its test rows are used if it has a column `split`. A step is one plain `session.run` for one row.
"""

import argparse
import json
import os
import time

import numpy as np
import pandas as pd

os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")

import onnxruntime  # noqa: E402

from cwcf_ray import Policy  # noqa: E402
from cwcf_ray.export.step import METADATA_KEY, export_step  # noqa: E402


class Caller:
    def __init__(self, content):
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1
        self.session = onnxruntime.InferenceSession(content, options)
        self.about = json.loads(self.session.get_modelmeta().custom_metadata_map[METADATA_KEY])
        self.outputs = [output.name for output in self.session.get_outputs()]
        self.seconds = []

    def decide(self, cells):
        """The purchases and the last outputs. The file sees only the values that it asked for."""
        about, values, bought = self.about, {}, []
        status, steps = np.zeros((2, 1, len(about["features"])), np.int32)
        while True:
            numbers = [values.get(column["name"], np.nan) for column in about["numbers"]]
            names = [values.get(column["name"], "") for column in about["categories"]]
            inputs = {
                "numbers": np.array([numbers], float),
                "categories": np.array([["" if pd.isna(n) else str(n) for n in names]], object),
                "status": status,
                "steps": steps,
            }
            started = time.perf_counter()
            outputs = self.session.run(self.outputs, inputs)
            self.seconds.append(time.perf_counter() - started)
            wanted = [feature for feature in outputs[0][0].tolist() if feature >= 0]
            if not wanted:
                return bought, {
                    name: out[0] for name, out in zip(self.outputs, outputs, strict=True)
                }
            status[0, wanted], steps[0, wanted] = 1, steps.max() + 1
            for feature in (about["features"][at] for at in wanted):
                bought.append(feature["name"])
                values |= {column: cells[column] for column in feature["columns"]}


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("policy")
    parser.add_argument("table")
    parser.add_argument("--lambda", dest="lam", type=float)
    parser.add_argument("--rows", type=int)
    options = parser.parse_args()

    policy = Policy.load(options.policy, lam=options.lam)
    table = (pd.read_csv if options.table.endswith(".csv") else pd.read_parquet)(options.table)
    table = (table[table["split"] == "test"] if "split" in table else table)[: options.rows]
    content = export_step(policy.agent, policy.agent.spec.prices.gone, policy.budget())
    caller = Caller(content)
    bought, ends = zip(*map(caller.decide, table.to_dict("records")), strict=True)
    library = policy.classify_batch(
        lambda feature, rows: table[list(policy.columns[feature])].iloc[rows], len(table)
    )

    def of_all(name):
        return np.array([end[name] for end in ends])

    print(policy)
    print(f"file             {len(content):,} bytes")
    other = sum(own != theirs for own, theirs in zip(bought, library.bought, strict=True))
    print(f"other purchases  {other} of {len(table):,} rows")
    gaps = {"cost": of_all("cost") - library.costs}
    if policy.classes:
        labels = np.array(policy.classes)[of_all("label")]
        print(f"other labels     {(labels != library.labels).sum()}")
        gaps["probability"] = of_all("probabilities") - library.probabilities
    else:
        gaps["interval"] = of_all("interval") - library.intervals
    for name, gap in gaps.items():
        print(f"{name:17}differs by at most {np.abs(gap).max():.1g}")
    middle, high = np.quantile(caller.seconds, [0.5, 0.9]) * 1e6
    print(f"one step         {middle:.0f} µs (9 in 10 under {high:.0f})")


if __name__ == "__main__":
    main()
