"""The peak memory of `cwcf predict` as its input grows.

    python benchmarks/streaming.py POLICY TABLE.csv [--copies 1 10]

The table's rows are repeated so many times in a temporary file. For Linux.
"""

import argparse
import os
import subprocess
import sys
import tempfile
from pathlib import Path


def repeat_rows(table, copies, destination):
    with destination.open("wb") as repeated:
        for copy in range(copies):
            with table.open("rb") as lines:
                header = next(lines)
                repeated.write(b"" if copy else header)
                repeated.writelines(line.rstrip(b"\r\n") + b"\n" for line in lines)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("policy")
    parser.add_argument("table", type=Path)
    parser.add_argument("--copies", type=int, nargs="+", default=[1, 10])
    options = parser.parse_args()
    for copies in options.copies:
        with tempfile.TemporaryDirectory() as folder:
            rows, out = Path(folder, "rows.csv"), Path(folder, "out.csv")
            repeat_rows(options.table, copies, rows)
            command = [sys.executable, "-m", "cwcf_ray", "predict", options.policy, rows]
            _, status, usage = os.wait4(subprocess.Popen([*command, "--out", out]).pid, 0)
            if status:
                sys.exit("The prediction failed.")
            print(
                f"{rows.stat().st_size / 1e6:,.0f} MB in: {usage.ru_maxrss * 1024 / 1e6:,.0f} MB "
                f"at the peak, {usage.ru_utime + usage.ru_stime:.1f} CPU seconds",
                flush=True,
            )


if __name__ == "__main__":
    main()
