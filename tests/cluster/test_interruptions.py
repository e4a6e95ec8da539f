"""The real commands, stopped in each way that a user or a machine stops them, then run again."""

import csv
import os
import signal
import socket
import subprocess
import tempfile
from contextlib import contextmanager, suppress

import psutil
import pytest

from cwcf_ray.api.sweep import open_sweep
from cwcf_ray.serving.policy import Policy
from cwcf_ray.storage.checkpoints import CheckpointFile
from cwcf_ray.storage.folder import RunFolder
from tests.cluster.support import (
    CWCF,
    QUICK_FLAGS,
    RAY,
    ROOT,
    assert_quiet,
    free_port,
    is_alive,
    run,
    users_environment,
    wait_until,
    write_table,
)

pytestmark = pytest.mark.ray
KEY = "fast-seed0"


@pytest.fixture
def flags(tmp_path):
    """A run that is long enough to interrupt, with a checkpoint after every round."""
    return [
        *("--data", str(write_table(tmp_path / "table.csv")), *QUICK_FLAGS),
        *("--lambdas", "0.05", "--checkpoint-seconds", "0.001"),
    ]


def saved_update(folder):
    return CheckpointFile(folder, KEY).read()[0].get("update", 0)


def wait_for_checkpoint(process, folder):
    # Each look at a bucket takes its server a while.
    every = 0.05 if folder.is_local else 0.3
    wait_until(lambda: saved_update(folder) or process.poll() is not None, every=every)
    assert process.poll() is None, process.communicate()


def resumed_at(folder):
    return folder.read_json(f"results/{KEY}.json")["result"]["history"][-1]["resumed_at_update"]


def assert_optimal(folder):
    (row,) = (row for row in open_sweep(folder.uri).rows if row["lambda"] == 0.05)
    assert (row["test_accuracy"], row["test_cost"]) == (1, 1)


@contextmanager
def started(command, environment):
    """Yields the process. Afterwards, none of those that it started may be left."""
    mark = {"CWCF_TEST_MARK": os.urandom(8).hex(), "SPT_NOENV": "1"}

    def left():
        processes = psutil.process_iter(["environ"])
        return [p for p in processes if mark.items() <= (p.info["environ"] or {}).items()]

    options = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "start_new_session": True}
    with subprocess.Popen(command, env=environment | mark, text=True, **options) as process:
        try:
            yield process
        finally:
            process.kill()
    if process.returncode == -signal.SIGKILL:
        # Ray's agents then spend a minute trying to report the loss before they end.
        for member in left():
            with suppress(psutil.NoSuchProcess):
                if "agent" in " ".join(member.cmdline()).lower():
                    member.kill()
    wait_until(lambda: not any(map(is_alive, left())), 30)


def test_ctrl_c_ends_a_run_with_one_line_and_so_does_a_failure(flags, tmp_path):
    environment, folder = users_environment(tmp_path / "home"), RunFolder(tmp_path / "out")
    command = [*CWCF, "sweep", *flags, "--out", folder.uri]
    with started(command, environment) as process:
        wait_for_checkpoint(process, folder)
        # A terminal signals the whole group.
        os.killpg(process.pid, signal.SIGINT)
        _, errors = process.communicate()
    assert (process.returncode, errors) == (130, "Interrupted. The same command resumes the run.\n")

    folder.write(f"checkpoints/{KEY}.safetensors", b"damaged")
    with started(command, environment) as process:
        _, errors = process.communicate()
    assert process.returncode == 1
    assert errors.startswith(f"error: The trial {KEY} failed.") and errors.count("\n") == 1
    assert "is damaged. Delete it" in errors


def test_a_killed_sweep_resumes_from_a_bucket_and_is_used_from_there(flags, bucket, tmp_path, cwcf):
    environment, folder = users_environment(tmp_path / "home"), RunFolder(bucket)
    command = [*CWCF, "sweep", *flags, "--lambdas", "0.6,0.05", "--out", bucket]
    with started(command, environment) as process:
        wait_for_checkpoint(process, folder)
        process.kill()
    reached = saved_update(folder)
    assert reached < 400

    # Nothing stops this one, so it is spared an upload after every round.
    with started([*command, "--checkpoint-seconds", "60"], environment) as process:
        output, errors = process.communicate()
    assert (process.returncode, errors) == (0, ""), errors
    assert "Results: s3://runs/sweep" in output
    assert resumed_at(folder) == reached
    assert_optimal(folder)
    best = open_sweep(bucket).result_grid().get_best_result()
    assert Policy.load(best.checkpoint).facts.method == "fast"

    folder.remove("report.html")
    assert cwcf("report", bucket)[0] == 0
    assert folder.exists("report.html")
    assert (
        Policy.load(bucket, lam=0.05).classify({"which": 0, "left": 1, "right": 1}.get).label == 1
    )
    predictions = tmp_path / "predictions.csv"
    predict = ["predict", bucket, tmp_path / "table.csv", "--lambda", "0.05", "--out", predictions]
    assert cwcf(*predict)[0] == 0
    assert len(list(csv.DictReader(predictions.read_text().splitlines()))) == 1000


@pytest.fixture
def head(tmp_path_factory):
    """The environment in which `cwcf head` was run. Ray's sockets need a short path."""
    with tempfile.TemporaryDirectory(dir="/tmp", ignore_cleanup_errors=True) as short:
        environment = users_environment(tmp_path_factory.mktemp("home")) | {"RAY_TMPDIR": short}
        # As if another Ray had the port that its agent takes by default.
        with socket.socket() as taken:
            with suppress(OSError):
                taken.bind(("127.0.0.1", 52365))
                taken.listen()
            start = run([*CWCF, "head", "--port", free_port()], env=environment, cwd=ROOT)
        assert start.returncode == 0, start.stderr
        keeper = psutil.Process(RunFolder(short).read_json("ray/cwcf_head.json")["pid"])
        try:
            yield environment, keeper
        finally:
            family = [keeper, *keeper.children(recursive=True)]
            assert run([*CWCF, "head", "--stop"], env=environment).returncode == 0
            wait_until(lambda: not any(map(is_alive, family)), 30)


def test_a_submitted_job_is_stopped_and_resumes_from_a_working_dir(flags, head, tmp_path):
    environment, keeper = head
    assert_quiet(keeper.children(recursive=True), environment["HOME"])
    # With no --out, the same command must find its folder, in the user's own home.
    results = RunFolder(f"{environment['HOME']}/ray_results/cwcf")
    job = ["--", "python", "jobs/sweep_lambda.py", *flags]
    submit = run([RAY, "job", "submit", "--submission-id", "a", "--no-wait", *job], env=environment)
    assert submit.returncode == 0, submit.stderr
    folder = results.subfolder(wait_until(results.list)[0])
    wait_until(lambda: saved_update(folder))
    # Held still, so that it can't finish while `ray job stop` starts up.
    family = keeper.children(recursive=True)
    (learner,) = (
        process
        for process in psutil.process_iter(["cmdline"])
        if process in family and "TrialActor" in " ".join(process.info["cmdline"] or ())
    )
    learner.suspend()
    stop = run([RAY, "job", "stop", "a"], env=environment)
    assert stop.returncode == 0, stop.stderr
    with suppress(psutil.NoSuchProcess):
        learner.resume()
    wait_until(lambda: not is_alive(learner))
    reached = saved_update(folder)

    (tables := tmp_path / "project" / "tables").mkdir(parents=True)
    (tmp_path / "table.csv").rename(tables / "table.csv")
    job = ["--working-dir", tables.parent, "--", "cwcf", "sweep", *flags]
    moved = ["--data", "tables/table.csv", "--checkpoint-seconds", 60]
    again = run([RAY, "job", "submit", *job, *moved], env=environment)
    assert again.returncode == 0, again.stdout
    assert f"Results: {folder}" in again.stdout
    assert resumed_at(folder) == reached > 0
    assert_optimal(folder)
    # The job's copy of the working folder vanishes, so the path must fit the original.
    assert folder.read_json("settings.json")["data"] == "tables/table.csv"
