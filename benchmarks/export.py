"""Whether exported policies decide as the library does, and how long a step takes on one core.

    python benchmarks/export.py POLICY TABLE [--lambda X] [--rows N]
    python benchmarks/export.py RUN TABLE --all

POLICY is a policy file or a sweep's folder. TABLE is a CSV or Parquet file with its columns, and
its test rows are used if it has a column `split`. A step is one plain `session.run` for one row.
With --all, every policy of the sweep is compared, and the rows go through each in batches.
"""

import argparse
import json
import os
import time
from pathlib import Path

import numpy as np
import pandas as pd

os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")

import onnxruntime  # noqa: E402

from cwcf_ray import Policy  # noqa: E402
from cwcf_ray.data.prepare.new_rows import read_values  # noqa: E402
from cwcf_ray.export.step import METADATA_KEY, export_step  # noqa: E402


class Caller:
    def __init__(self, policy):
        content = export_step(policy.agent, policy.agent.spec.prices.gone, policy.budget())
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1
        self.session = onnxruntime.InferenceSession(content, options)
        self.about = json.loads(self.session.get_modelmeta().custom_metadata_map[METADATA_KEY])
        self.outputs = [output.name for output in self.session.get_outputs()]
        self.size, self.seconds = len(content), []

    def decide(self, table, batch):
        """Each row's last outputs, and all that it asked for."""
        about = self.about
        numeric, named = ([c["name"] for c in about[key]] for key in ("numbers", "categories"))
        owner = {c: at for at, feature in enumerate(about["features"]) for c in feature["columns"]}
        owners = [owner[name] for name in numeric], [owner[name] for name in named]
        numbers = table[numeric].to_numpy(float)
        names = table[named].astype("string").fillna("").to_numpy(object)
        parts = [
            self._play(numbers[at : at + batch], names[at : at + batch], *owners)
            for at in range(0, len(table), batch)
        ]
        ends = {name: np.concatenate([end[name] for end, _ in parts]) for name in self.outputs}
        return ends, [own for _, bought in parts for own in bought]

    def _play(self, numbers, names, number_owners, name_owners):
        """The file sees only the values that it has asked for."""
        features, bought = self.about["features"], [[] for _ in numbers]
        status, steps = np.zeros((2, len(numbers), len(features)), np.int32)
        while True:
            inputs = {
                "numbers": np.where(status[:, number_owners], numbers, np.nan),
                "categories": np.where(status[:, name_owners], names, ""),
                "status": status,
                "steps": steps,
            }
            started = time.perf_counter()
            outputs = self.session.run(self.outputs, inputs)
            self.seconds.append(time.perf_counter() - started)
            rows, places = np.nonzero(outputs[0] >= 0)
            if not len(rows):
                return dict(zip(self.outputs, outputs, strict=True)), bought
            wanted = outputs[0][rows, places]
            status[rows, wanted], steps[rows, wanted] = 1, steps.max() + 1
            for row, feature in zip(rows.tolist(), wanted.tolist(), strict=True):
                bought[row].append(features[feature]["name"])


def compare(policy, table, ends, asked):
    """The rows with other purchases or another decision, and the largest gaps in all the rest."""
    library = policy.classify_batch(
        lambda feature, rows: table[list(policy.columns[feature])].iloc[rows], len(table)
    )
    # What is asked for and turns out to be unavailable is no purchase.
    spec, places = policy.agent.spec, {name: at for at, name in enumerate(policy.prices)}
    absent = spec.unavailable(read_values(table, spec.schema))
    bought = [[f for f in own if not absent[row, places[f]]] for row, own in enumerate(asked)]
    other = np.array([own != theirs for own, theirs in zip(bought, library.bought, strict=True)])
    gaps = {"cost": ends["cost"] - library.costs}
    if policy.classes:
        other |= np.array(policy.classes)[ends["label"]] != library.labels
        gaps["probability"] = ends["probabilities"] - library.probabilities
    else:
        gaps["interval"] = ends["interval"] - library.intervals
    if "referred" in ends:
        other |= ends["referred"] != library.referred
    said = ", ".join(f"{n} {np.abs(gap[~other]).max(initial=0):.1g}" for n, gap in gaps.items())
    return np.flatnonzero(other), said


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("policy")
    parser.add_argument("table")
    parser.add_argument("--lambda", dest="lam", type=float)
    parser.add_argument("--rows", type=int)
    parser.add_argument("--all", action="store_true")
    options = parser.parse_args()

    table = (pd.read_csv if options.table.endswith(".csv") else pd.read_parquet)(options.table)
    table = (table[table["split"] == "test"] if "split" in table else table)[: options.rows]
    saved = sorted(Path(options.policy).glob("policies/*/*.safetensors"))
    sources, differing = saved if options.all else [options.policy], 0
    for source in sources:
        policy = Policy.load(source, lam=options.lam)
        caller = Caller(policy)
        other, gaps = compare(policy, table, *caller.decide(table, 512 if options.all else 1))
        differing += len(other)
        print(f"{policy}\n  {caller.size:,} bytes. Largest gaps: {gaps}.", flush=True)
        if len(other):
            print(f"  Other purchases or decisions in rows {other.tolist()}.")
        if not options.all:
            middle, high = np.quantile(caller.seconds, [0.5, 0.9]) * 1e6
            print(f"  A step takes {middle:.0f} µs, and 9 in 10 take under {high:.0f}.")
    print(f"{differing} of {len(sources)} x {len(table):,} rows differ.")


if __name__ == "__main__":
    main()
