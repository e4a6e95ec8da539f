"""How the time and memory of reading a table grow with its rows.

    python benchmarks/reading.py [--rows 50000]

Each measurement is a fresh process that has already read a tiny table, so imports aren't counted.
Memory is the rise in peak resident size. Linux only.
"""

import argparse
import json
import re
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
import pyarrow.parquet

from cwcf_ray.data.prepare.new_rows import read_batches
from cwcf_ray.problem.loading import load_problem
from cwcf_ray.settings.problem import ProblemSettings

FORMS = ("plain.csv", "decimal-comma.csv", "table.parquet")
TINY = 200


def write_tables(folder: Path, rows: int) -> None:
    """Twenty columns of numbers, a quarter of them with gaps, five of text, and a label."""
    rng = np.random.default_rng(0)
    columns = {}
    for at in range(20):
        gaps = rng.random(rows) < (0.1 if at % 4 == 0 else 0)
        columns[f"number{at}"] = pa.array(rng.normal(100, 30, rows).round(2), mask=gaps)
    for at in range(5):
        columns[f"text{at}"] = pa.array([f"kind {n}" for n in "abcdefgh"]).take(
            rng.integers(8, size=rows)
        )
    table = pa.table({**columns, "label": rng.integers(3, size=rows)})
    folder.mkdir()
    pyarrow.csv.write_csv(table, folder / "plain.csv")
    pyarrow.parquet.write_table(table, folder / "table.parquet")
    commas = [pc.replace_substring(cells.cast(pa.string()), ".", ",") for cells in table.columns]
    pyarrow.csv.write_csv(
        pa.table(commas, table.column_names),
        folder / "decimal-comma.csv",
        pyarrow.csv.WriteOptions(delimiter=";", quoting_style="none"),
    )


def peak_megabytes() -> float:
    return int(re.findall(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[0]) / 1024


def measure_here(task: str, tiny: str, path: str) -> None:
    schema = load_problem(ProblemSettings(data=tiny)).data.schema
    memory, start = peak_megabytes(), time.process_time()
    if task == "load":
        load_problem(ProblemSettings(data=path))
    else:
        for _ in read_batches(path, schema):
            pass
    print(json.dumps([time.process_time() - start, peak_megabytes() - memory]))


def measure(task: str, tiny: Path, path: Path) -> list[float]:
    command = [sys.executable, __file__, "--one", task, str(tiny), str(path)]
    return json.loads(subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=50_000, help="the smaller table's rows")
    parser.add_argument("--one", nargs=3, help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    if arguments.one:
        measure_here(*arguments.one)
        return
    sizes = (arguments.rows, 10 * arguments.rows)
    with tempfile.TemporaryDirectory() as scratch:
        folders = [Path(scratch, str(rows)) for rows in (TINY, *sizes)]
        for folder, rows in zip(folders, (TINY, *sizes), strict=True):
            write_tables(folder, rows)
        print(f"{sizes[0]:,} rows, then {sizes[1]:,}; 26 columns")
        for task in ("load", "stream"):
            for form in FORMS:
                tiny, *paths = (folder / form for folder in folders)
                (time1, memory1), (time2, memory2) = (measure(task, tiny, p) for p in paths)
                print(
                    f"{task:6} {form:17} CPU {time1:5.2f} s, {time2:5.2f} s (x{time2 / time1:4.1f})"
                    f"   memory {memory1:4.0f} MB, {memory2:4.0f} MB"
                    f" (x{memory2 / max(memory1, 1):4.1f})"
                )
        start = time.perf_counter()
        command = [sys.executable, "-m", "cwcf_ray", "inspect", str(folders[1] / FORMS[0])]
        subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
        print(f"cwcf inspect, {sizes[0]:,} rows: {time.perf_counter() - start:.2f} s in all")


if __name__ == "__main__":
    main()
