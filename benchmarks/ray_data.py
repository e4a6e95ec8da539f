"""`cwcf predict` and `cwcf evaluate` on Ray Data, against one process.

    python benchmarks/ray_data.py POLICY TABLE.parquet [--copies 10] [--address local]

The table is written so many times into a temporary folder, which every node must be able to read.
"""

import argparse
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import pyarrow.parquet


def timed(*arguments):
    """The wall time, and all that the command printed."""
    started = time.perf_counter()
    done = subprocess.run([sys.executable, "-m", "cwcf_ray", *arguments], capture_output=True)
    if done.returncode:
        sys.exit(done.stderr.decode())
    return time.perf_counter() - started, done.stdout + done.stderr


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("policy")
    parser.add_argument("table")
    parser.add_argument("--copies", type=int, default=10)
    parser.add_argument("--address", default="local")
    options = parser.parse_args()
    print(f"{options.copies * pyarrow.parquet.read_metadata(options.table).num_rows:,} rows")
    with tempfile.TemporaryDirectory() as folder:
        rows, out = Path(folder, "rows"), Path(folder, "out.parquet")
        rows.mkdir()
        for copy in range(options.copies):
            shutil.copy(options.table, rows / f"{copy}.parquet")
        for command, flags in {"predict": ["--out", out], "evaluate": ["--json"]}.items():
            seconds, outputs = [], []
            for cluster in ([], ["--address", options.address]):
                took, printed = timed(command, options.policy, rows, *flags, *cluster)
                seconds.append(took)
                outputs.append((printed, out.read_bytes() if out in flags else None))
                out.unlink(missing_ok=True)
            same = "the same" if outputs[0] == outputs[1] else "DIFFERENT"
            print(f"{command}: {seconds[0]:.1f} s alone, {seconds[1]:.1f} s on Ray; {same} bytes")


if __name__ == "__main__":
    main()
