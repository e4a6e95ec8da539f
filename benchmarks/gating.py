"""Gate a published Atari teacher through the real job, and report each gate's lead and the time.

    python benchmarks/gating.py WEIGHTS_FOLDER breakout --out runs/breakout

The game is breakout, pong, seaquest or space_invaders, and `--sticky 0.25` gives it sticky actions.
Further options go to `cwcf gate`. A folder that holds a run is resumed, so the wall time is the
whole run's only if the folder is new.
"""

import argparse
import csv
import time
from pathlib import Path

from cwcf_ray.cli.main import main

TEACHERS = Path(__file__).with_name("atari_teachers.py")


def run():
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    parser.add_argument("weights")
    parser.add_argument("game", choices=["breakout", "pong", "seaquest", "space_invaders"])
    parser.add_argument("--sticky", default="0")
    parser.add_argument("--out", required=True, type=Path)
    options, others = parser.parse_known_args()
    teacher = ["--teacher", f"{TEACHERS}:{options.game}", "--teacher-arg", options.weights]
    teacher += ["--teacher-arg", options.sticky]
    started = time.monotonic()
    try:
        main(["gate", *teacher, "--out", str(options.out), *others])
    except SystemExit as end:
        if end.code:
            raise
    with (options.out / "gating.csv").open() as file:
        rows = list(csv.DictReader(file))
    for row in rows:
        if row["over_random"]:
            lead, low, high = (float(row[f"over_random{end}"]) for end in ("", "_low", "_high"))
            print(
                f"{row['size']} {row['method']} at {row['budget']}, less the random gate: "
                f"{lead:+.1f} ({low:+.1f} to {high:+.1f})"
            )
    cpu_seconds = sum(float(row["cpu_seconds"]) for row in rows)
    print(f"{time.monotonic() - started:.0f} s of wall time; {cpu_seconds:.0f} CPU s in the trials")


if __name__ == "__main__":
    run()
