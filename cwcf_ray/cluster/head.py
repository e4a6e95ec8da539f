"""A local head for `ray job submit`: the private Ray, kept alive by a process of its own."""

import json
import os
import signal
import socket
import subprocess
import sys
import threading
import time
from contextlib import suppress
from pathlib import Path

import psutil

from cwcf_ray.cluster import ray_internals
from cwcf_ray.cluster.local_ray import private_ray, variables
from cwcf_ray.core.errors import CwcfError
from cwcf_ray.storage.lock import is_running

_START_SECONDS = 180
_STOP_SECONDS = 30


def start_head(port: int, cpus: int | None) -> None:
    """Return once it takes jobs. They run in the present working folder."""
    if running := _running_head():
        raise CwcfError(f"A head is running (process {running.pid}). `cwcf head --stop` ends it.")
    with socket.socket() as probe:
        if probe.connect_ex(("127.0.0.1", port)) == 0:
            raise CwcfError(f"Port {port} is in use. Choose another with --port.")
    log = _state_file().with_suffix(".log")
    log.parent.mkdir(parents=True, exist_ok=True)
    with log.open("wb") as output:
        process = subprocess.Popen(
            [sys.executable, "-m", __name__, str(port), str(cpus or 0)],
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=output,
            start_new_session=True,
        )
    deadline = time.monotonic() + _START_SECONDS
    try:
        while not _running_head():
            if process.poll() is not None or time.monotonic() > deadline:
                raise CwcfError(f"The head did not start. Its log is {log}.")
            time.sleep(0.1)
    except BaseException:
        process.terminate()
        raise


def stop_head() -> None:
    """End this head's processes alone, where `ray stop` would end every Ray on the machine."""
    head = _running_head()
    if head is None:
        raise CwcfError("No head is running.")
    family = [head, *head.children(recursive=True)]
    head.terminate()
    deadline = time.monotonic() + _STOP_SECONDS
    while is_running(head.pid) and time.monotonic() < deadline:
        time.sleep(0.1)
    for process in family:
        with suppress(psutil.NoSuchProcess):
            process.kill()


def _serve(port: int, cpus: int | None) -> None:
    # The token goes where `ray job submit` looks for it, which is in the user's real home.
    ray_internals.token_loader().create_token_if_missing()
    token = os.environ.get("RAY_AUTH_TOKEN_PATH") or str(Path.home() / ".ray" / "auth_token")
    # A job's `python` must be the one that has this package.
    found = {"PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ.get('PATH', '')}"}
    if not os.environ.get("RAY_AUTH_TOKEN") and Path(token).exists():
        found["RAY_AUTH_TOKEN_PATH"] = token
    with (
        variables(found),
        private_ray(num_cpus=cpus, include_dashboard=True, dashboard_port=port) as context,
    ):
        stopped = threading.Event()
        signal.signal(signal.SIGTERM, lambda *_: stopped.set())
        # Ray's clients swap "127.0.0.1" for the machine's outward address, where nothing listens.
        # They leave this other spelling of it alone.
        gcs_port = context.address_info["gcs_address"].rpartition(":")[2]
        address = f"[::ffff:127.0.0.1]:{gcs_port}"
        ray_internals.write_ray_address(address)
        me = psutil.Process()
        _state_file().write_text(json.dumps({"pid": me.pid, "started": me.create_time()}))
        try:
            stopped.wait()
        finally:
            _state_file().unlink(missing_ok=True)
            if ray_internals.read_ray_address() == address:
                ray_internals.reset_ray_address()


def _running_head() -> psutil.Process | None:
    try:
        state = json.loads(_state_file().read_text())
        process = psutil.Process(state["pid"])
        # A process's number is used again once it ends.
        is_same = abs(process.create_time() - state["started"]) < 2
    except (OSError, ValueError, psutil.Error):
        return None
    return process if is_same and is_running(process.pid) else None


def _state_file() -> Path:
    return Path(ray_internals.get_default_ray_temp_dir(), "cwcf_head.json")


if __name__ == "__main__":
    _serve(int(sys.argv[1]), int(sys.argv[2]) or None)
