"""Make the small install from a path and from a git URL, weigh it, and use it.

    python tests/set_ups/small_install.py

Both come from the checkout's last commit, and share a new environment. It needs a package index.
"""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

CHECKOUT = Path(__file__).resolve().parents[2]
POLICY = CHECKOUT / "tests/released/f3cbdc5/sweep"
MOST_BYTES = 150_000_000
ENVIRONMENT = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
USE = """
import asyncio, csv, http.client, json, subprocess, sys
import cwcf_ray

assert cwcf_ray.__file__.startswith(sys.prefix) and cwcf_ray.__version__
cwcf, policy = f"{sys.prefix}/bin/cwcf", cwcf_ray.Policy.load(sys.argv[1])
row = next(csv.DictReader(open(f"{sys.argv[1]}/../clinic.csv")))
answers = {name: {c: row[c] for c in columns} for name, columns in policy.columns.items()}
decision = policy.classify(answers.get)
assert decision.cost and decision == policy.explain(answers.get).decision
assert decision == asyncio.run(policy.classify_async(answers.get))
assert policy.classify_batch(lambda name, _: [answers[name]], 1)[0].bought == decision.bought

def fetch(path, body=None):
    connection.request("POST" if body else "GET", path, body and json.dumps(body))
    response = connection.getresponse()
    assert response.status == 200, path
    return response.read()

command = [cwcf, "serve", sys.argv[1], "--port", "0"]
with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
    try:
        connection = http.client.HTTPConnection(server.stdout.readline().split()[2][7:])
        values = {}
        while (reply := json.loads(fetch("/decide", {"values": values})))["next"]:
            values |= {name: answers[name] for name in reply["next"]}
        assert (reply["label"], list(values)) == (decision.label, decision.bought)
        assert all(map(fetch, ["/docs", "/openapi.json", "/static/swagger-ui-bundle.js"]))
    finally:
        server.terminate()

subprocess.run([cwcf, "ask", sys.argv[1], "--why"], input=b"/stop", check=True, capture_output=True)
refusal = subprocess.run([cwcf, "sweep"], capture_output=True, text=True).stderr
assert "the small install" in refusal, refusal
"""


def run(*command, folder):
    subprocess.run(command, cwd=folder, env=ENVIRONMENT, check=True)


def weigh(folder):
    """The bytes in its files, and in their disk blocks."""
    files = [path.lstat() for path in folder.rglob("*")]
    return sum(file.st_size for file in files), sum(512 * file.st_blocks for file in files)


def install_and_use(requirement, folder):
    python, pins = folder / "venv/bin/python", CHECKOUT / "constraints.txt"
    run(python, "-m", "pip", "install", "--quiet", "-c", pins, requirement, folder=folder)
    run(python, "-c", USE, POLICY, folder=folder)


def main():
    with tempfile.TemporaryDirectory() as temporary:
        folder = Path(temporary)
        clone, venv = folder / "clone", folder / "venv"
        run("git", "clone", "--quiet", CHECKOUT, clone, folder=folder)
        run(sys.executable, "-m", "venv", venv, folder=folder)
        empty, empty_disk = weigh(venv)
        sources = {
            "path": clone / "predict",
            "git URL": f"git+file://{clone}#subdirectory=predict",
        }
        for name, requirement in sources.items():
            install_and_use(requirement, folder)
            size, disk = weigh(venv)
            print(
                f"From a {name}: {(size - empty) / 1e6:.1f} MB, or {size / 1e6:.1f} with the empty "
                f"environment. On disk, {(disk - empty_disk) / 1e6:.1f} and {disk / 1e6:.1f}.",
                flush=True,
            )
            if max(size, disk - empty_disk) >= MOST_BYTES:
                sys.exit(f"The small install must be under {MOST_BYTES / 1e6:.0f} MB.")
            # What it needs stays, as both ways have the one list of needs.
            run(venv / "bin/pip", "uninstall", "--quiet", "--yes", "cwcf-ray", folder=folder)


if __name__ == "__main__":
    main()
