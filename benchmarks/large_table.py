"""Peak memory of a whole sweep, over all its processes, on a large generated table.

python benchmarks/large_table.py [--rows 1000000] [--features 100] [--effort 1]
"""

import argparse
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import psutil
import pyarrow as pa
import pyarrow.parquet as pq
from learner import generated
from memory import megabytes

from cwcf_ray.cluster.local_ray import private_ray


def write_table(path, rows, features):
    table = generated(rows, features).data.train
    columns = {f"x{index}": column for index, column in enumerate(table.values.T)}
    pq.write_table(pa.table(columns | {"label": table.labels}), path)


def idle_ray():
    """Ray's own processes, without the driver."""
    with private_ray():
        time.sleep(10)
        driver = psutil.Process()
        return megabytes(driver) - driver.memory_full_info().pss / 2**20


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--rows", type=int, default=1_000_000)
    parser.add_argument("--features", type=int, default=100)
    parser.add_argument("--effort", default="1")
    options = parser.parse_args()
    idle, peak = idle_ray(), 0
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "table.parquet")
        write_table(path, options.rows, options.features)
        command = [sys.executable, "-m", "cwcf_ray", "sweep", "--data", path, "--label", "label"]
        command += ["--out", Path(folder, "run"), "--baselines", "none", "--effort", options.effort]
        started = time.perf_counter()
        sweep = psutil.Popen(command, stdout=subprocess.DEVNULL)
        while sweep.poll() is None:
            peak = max(peak, megabytes(sweep))
            time.sleep(0.5)
    if sweep.returncode:
        sys.exit("The sweep failed.")
    table = options.rows * options.features * 4 / 2**20
    print(f"The sweep took {time.perf_counter() - started:.0f} s. The table is {table:.0f} MB.")
    print(f"Peak: {peak:.0f} MB, or {peak - idle:.0f} less an idle Ray's {idle:.0f}.")


if __name__ == "__main__":
    main()
