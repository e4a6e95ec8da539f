"""Install from a wheel and from a git URL, each into a new environment, and use it there.

    python benchmarks/install.py [--first torch==2.13.0] [--launcher COMMAND]

Both come from the checkout's last commit. Each runs a short sweep and a prediction in an empty
folder outside the checkout. It needs a package index, and a few gigabytes for a while.
"""

import argparse
import csv
import os
import shlex
import subprocess
import sys
import tempfile
import time
from pathlib import Path

CHECKOUT = Path(__file__).resolve().parents[1]
WRITE_TABLE = """
import sys, cwcf_ray
from sklearn.datasets import load_wine
assert cwcf_ray.__file__.startswith(sys.prefix), cwcf_ray.__file__
load_wine(as_frame=True).frame.to_csv("wine.csv", index=False)
"""
SWEEP = "sweep --data wine.csv --label target --effort 0.1 --baselines subset --out run"
PREDICT = "predict run wine.csv --mean-budget 13 --out decisions.csv"


def run(*command, folder):
    environment = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
    subprocess.run(command, cwd=folder, env=environment, check=True)


def build_wheel(folder):
    run("git", "clone", "--quiet", CHECKOUT, "source", folder=folder)
    run(sys.executable, "-m", "pip", "wheel", "--quiet", "--no-deps", "./source", folder=folder)
    return next(folder.glob("*.whl"))


def install_and_use(requirement, folder, first, launcher):
    programs = folder / "venv" / "bin"
    run(sys.executable, "-m", "venv", "venv", folder=folder)
    for packages in filter(None, (first, [requirement])):
        run(programs / "pip", "install", "--quiet", "--no-compile", *packages, folder=folder)
    run(programs / "python", "-c", WRITE_TABLE, folder=folder)
    for arguments in (SWEEP, PREDICT):
        run(*launcher, programs / "cwcf", *arguments.split(), folder=folder)
    if not (folder / "run" / "report.html").exists():
        sys.exit("The sweep wrote no report.")
    wines, decisions = read(folder / "wine.csv"), read(folder / "decisions.csv")
    pairs = zip(wines, decisions, strict=True)
    return sum(wine["target"] == decision["label"] for wine, decision in pairs) / len(wines)


def read(path):
    with path.open(newline="", encoding="utf-8") as file:
        return list(csv.DictReader(file))


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--first", nargs="*", default=[], help="Install these first.")
    parser.add_argument("--launcher", default="", help="Run cwcf through this, such as a sandbox.")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as built:
        sources = {"wheel": build_wheel(Path(built)), "git URL": f"git+{CHECKOUT.as_uri()}"}
        for name, requirement in sources.items():
            started = time.perf_counter()
            with tempfile.TemporaryDirectory() as folder:
                launcher = shlex.split(options.launcher)
                right = install_and_use(requirement, Path(folder), options.first, launcher)
            seconds = time.perf_counter() - started
            print(f"{name}: {right:.1%} of all rows right, after {seconds:.0f} s", flush=True)


if __name__ == "__main__":
    main()
