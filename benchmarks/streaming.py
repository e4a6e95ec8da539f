"""The time and the peak memory of `cwcf predict` as its input grows.

    python benchmarks/streaming.py POLICY TABLE [--copies 1 10] [--against CHECKOUT POLICY]

TABLE is CSV or Parquet. Its rows are repeated so many times in a temporary file of each format,
and the output has the input's format. `--against` runs another checkout's code on its own policy,
in turn with this one. Times are medians of whole commands. For Linux.
"""

import argparse
import compileall
import os
import statistics
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

CHECKOUT = Path(__file__).resolve().parents[1]


def repeat_rows(source, copies, destination):
    import pyarrow.csv
    import pyarrow.parquet

    kinds = {".csv": pyarrow.csv.CSVWriter, ".parquet": pyarrow.parquet.ParquetWriter}
    read = pyarrow.parquet.read_table if source.suffix == ".parquet" else pyarrow.csv.read_csv
    table = read(source)
    with kinds[destination.suffix](str(destination), table.schema) as writer:
        for _ in range(copies):
            writer.write_table(table)
    return copies * len(table)


def predict(checkout, policy, rows, threads):
    """Its seconds, CPU seconds and megabytes at the peak."""
    environment = {**os.environ, "PYTHONPATH": str(checkout)}
    environment.pop("OMP_NUM_THREADS", None)
    environment |= {"OMP_NUM_THREADS": threads} if threads else {}
    command = [sys.executable, "-m", "cwcf_ray", "predict", policy, rows]
    command += ["--out", rows.with_stem("out")]
    started = time.perf_counter()
    with tempfile.TemporaryFile("w+") as said:
        own = subprocess.Popen(command, cwd=rows.parent, env=environment, stdout=said, stderr=said)
        _, status, usage = os.wait4(own.pid, 0)
        seconds = time.perf_counter() - started
        if status:
            said.seek(0)
            sys.exit(said.read())
    return seconds, usage.ru_utime + usage.ru_stime, usage.ru_maxrss * 1024 / 1e6


def compare(rivals, rows, count, options):
    turns = [
        [predict(*rival, rows, options.threads) for rival in rivals] for _ in range(options.repeats)
    ]
    medians = [
        [*map(statistics.median, zip(*own, strict=True))] for own in zip(*turns, strict=True)
    ]
    print(f"{count:,} rows as {rows.suffix[1:]}")
    for (checkout, _), (seconds, cpu, peak) in zip(rivals, medians, strict=True):
        print(
            f"  {checkout}: {seconds:.2f} s, {count / seconds:,.0f} rows/s, {cpu:.2f} CPU s, "
            f"{peak:,.0f} MB at the peak"
        )
    if options.against:
        print(f"  {medians[1][0] / medians[0][0]:.2f} times as fast", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("policy", type=Path)
    parser.add_argument("table", type=Path)
    parser.add_argument("--copies", type=int, nargs="+", default=[1, 10])
    formats = ["csv", "parquet"]
    parser.add_argument("--formats", nargs="+", choices=formats, default=formats)
    parser.add_argument("--against", type=Path, nargs=2, metavar=("CHECKOUT", "POLICY"))
    parser.add_argument("--threads", help="OMP_NUM_THREADS. By default it is not set.")
    parser.add_argument("--repeats", type=int, default=3)
    options = parser.parse_args()
    rivals = [(CHECKOUT, options.policy.resolve())]
    if options.against:
        rivals.append(tuple(path.resolve() for path in options.against))
    for checkout, _ in rivals:
        # As an install does. Otherwise each command might compile the source anew.
        compileall.compile_dir(checkout / "cwcf_ray", quiet=1)
    for copies in options.copies:
        for suffix in options.formats:
            with tempfile.TemporaryDirectory() as folder:
                rows = Path(folder, f"rows.{suffix}")
                # Elsewhere, as a child's peak memory is at least that of its parent.
                with ProcessPoolExecutor(1) as pool:
                    count = pool.submit(repeat_rows, options.table, copies, rows).result()
                compare(rivals, rows, count, options)


if __name__ == "__main__":
    main()
