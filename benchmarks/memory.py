"""Whether memory stays flat over a long sweep.

python benchmarks/memory.py [--minutes 20] [--slow-learner]

It runs `cwcf sweep` on CUBE, samples the memory of all its processes, and interrupts it.
Shared pages, such as the object store's, are counted once. Libraries' pages are left out, as
their share changes with whatever else runs on the machine.
"""

import argparse
import signal
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path
from statistics import median

import psutil

from cwcf_ray.storage.checkpoints import CheckpointFile
from cwcf_ray.storage.folder import RunFolder


def megabytes(process, kinds=("Pss",)):
    """Linux's proportional set size, over the process and all that it started."""
    total, members = 0, [process]
    with suppress(psutil.NoSuchProcess):
        members += process.children(recursive=True)
    for member in members:
        with suppress(FileNotFoundError, ProcessLookupError):
            lines = Path(f"/proc/{member.pid}/smaps_rollup").read_text().splitlines()
            total += sum(int(line.split()[1]) for line in lines if line.split(":")[0] in kinds)
    return total / 1024


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--minutes", type=float, default=20)
    parser.add_argument("--slow-learner", action="store_true", help="far slower than its shard")
    arguments = parser.parse_args()
    # The replay is full from the start, so that its filling is not taken for a leak.
    settings = ["updates=5000000", "replay_capacity=200000"]
    settings += ["batch=8192"] if arguments.slow_learner else []
    with tempfile.TemporaryDirectory() as out:
        command = [sys.executable, "-m", "cwcf_ray", "sweep", "--data", "cube", "--out", out]
        command += ["--recipe", "paper", "--lambdas", "0.01", "--baselines", "none"]
        command += [word for setting in settings for word in ("--set", f"paper.{setting}")]
        sweep = psutil.Popen(command, stdout=subprocess.DEVNULL)
        try:
            for tenth in range(1, 11):
                samples = []
                for _ in range(5):
                    time.sleep(arguments.minutes * 60 / 50)
                    samples.append(megabytes(sweep, ("Pss_Anon", "Pss_Shmem")))
                if sweep.poll() is not None:
                    sys.exit("The sweep ended early.")
                minute = arguments.minutes * tenth / 10
                saved, _ = CheckpointFile(RunFolder(out), "paper-lambda0.01-seed0").read()
                place = f"To minute {minute:4.1f}, update {saved.get('update', 0):7,}"
                print(f"{place}: {median(samples):5.0f} MB", flush=True)
        finally:
            if sweep.poll() is None:
                sweep.send_signal(signal.SIGINT)
            sweep.wait()


if __name__ == "__main__":
    main()
