"""How often `cwcf evaluate` raises a false alarm on a log, and how soon it names a broken column.

    python benchmarks/drift.py POLICY ROWS --id COLUMN --columns A,B [--last N] [--orders N]

ROWS is a complete Parquet table. Its last rows are logged as they are, and with each column broken
in three ways. A false alarm is any warning on the sound rows in a random order, at four lengths.
For a fault, the first half of the cases is sound, and the log is looked at as it grows.
"""

import argparse
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd

from cwcf_ray import DecisionLog, Policy
from cwcf_ray.data.log.reading import read_log
from cwcf_ray.serving.cases.limits import Limits
from cwcf_ray.serving.files.prediction import FilePrediction
from cwcf_ray.serving.watching.watch import watch
from cwcf_ray.settings.problem import FileSettings

LOOKS = (50, 100, 250, 500, 1000, 2000, 4000)


def logged(policy, rows, id_column):
    with tempfile.TemporaryDirectory() as folder:
        rows.to_parquet(file := f"{folder}/rows.parquet")
        with DecisionLog(policy, Path(folder, "log")) as log:
            prediction = FilePrediction(Limits.of(policy), [id_column])
            list(prediction.tables(file, FileSettings(), log=log))
        return read_log(Path(folder, "log"))


def faults(values, random):
    yield "stuck at its median", np.full(len(values), values.median())
    yield "blank in a third of the cases", values.where(random.random(len(values)) > 1 / 3)
    yield "taken from another case", random.permutation(values)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("policy")
    parser.add_argument("rows")
    parser.add_argument("--id", required=True)
    parser.add_argument("--columns", required=True, help="Numeric columns to break, in turn.")
    parser.add_argument("--last", type=int, default=12_000)
    parser.add_argument("--orders", type=int, default=25)
    options = parser.parse_args()

    policy, random = Policy.load(options.policy), np.random.default_rng(0)
    rows = pd.read_parquet(options.rows).tail(options.last).reset_index(drop=True)
    sound, half = logged(policy, rows, options.id), len(rows) // 2
    print(f"In the table's own order: {watch(policy, sound).warnings or 'no alarm'}")
    lengths = [len(rows) // part for part in (40, 12, 3, 1)]
    orders = [random.permutation(len(rows)) for _ in range(options.orders)]
    false = [watch(policy, sound.take(order[:n])).warnings for order in orders for n in lengths]
    print(f"False alarms: {sum(map(bool, false))} of {len(false)} looks", *filter(None, false))

    for column in options.columns.split(","):
        feature = next(name for name, own in policy.columns.items() if column in own)
        share = sound.bought[:, list(sound.features).index(feature)].mean()
        for fault, values in faults(rows[column], random):
            broken = rows.assign(**{column: rows[column].where(rows.index < half, values)})
            log = logged(policy, broken.head(half + LOOKS[-1]), options.id)
            looks = (log.take(np.arange(min(half + n, len(log)))) for n in LOOKS)
            told = (" ".join(watch(policy, look).warnings) for look in looks)
            first = next(
                (n for n, text in zip(LOOKS, told, strict=True) if repr(column) in text), 0
            )
            result = f"named within {first:,} cases" if first else "not named"
            print(f"{column}, bought for {share:.0%}, {fault}: {result}", flush=True)


if __name__ == "__main__":
    main()
