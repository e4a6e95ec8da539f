"""Small problems, and ways to run the product as a user does and watch its processes."""

import ipaddress
import os
import socket
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

import numpy as np
import psutil

ROOT = Path(__file__).parents[2]
CWCF = [sys.executable, "-m", "cwcf_ray"]
RAY = str(Path(sys.executable).with_name("ray"))

# A paper trial that learns `write_table` in a few seconds.
QUICK_PAPER = {
    "layers": 2,
    "width": 32,
    "batch": 128,
    "environments": 64,
    "updates": 800,
    "learning_rate": 0.005,
}
# The default recipe, in 50 rounds. With `which` free, one purchase is always enough.
QUICK_FAST = {"updates": 400, "width": 16, "batch": 128}
QUICK_FLAGS = [
    *("--baselines", "none", "--set", 'costs={which = 0, "*" = 1}'),
    *(part for name, value in QUICK_FAST.items() for part in ("--set", f"fast.{name}={value}")),
]


def write_table(path, rows=1000, seed=0):
    """`which` says whether the label is `left` or `right`. So two purchases are always enough,
    while a fixed subset needs three."""
    which, left, right, noise = np.random.default_rng(seed).integers(2, size=(4, rows))
    table = np.column_stack([which, left, right, noise, np.where(which, right, left)])
    np.savetxt(path, table, "%d", ",", header="which,left,right,noise,label", comments="")
    return path


def users_environment(home):
    """Without Ray's settings for privacy or its token, so the product must supply its own."""
    home.mkdir(exist_ok=True)
    dropped = ("RAY_USAGE", "RAY_ENABLE", "RAY_AUTH", "RAY_ADDRESS", "RAY_API")
    kept = {name: value for name, value in os.environ.items() if not name.startswith(dropped)}
    return kept | {"HOME": str(home), "PYTHONUNBUFFERED": "1"}


def run(command, **options):
    words = [str(word) for word in command]
    return subprocess.run(words, capture_output=True, text=True, timeout=600, **options)


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def wait_until(happened, seconds=600, every=0.05):
    """Return what `happened` returns, as soon as that is true."""
    deadline = time.monotonic() + seconds
    while not (outcome := happened()):
        assert time.monotonic() < deadline, f"{happened} never happened"
        time.sleep(every)
    return outcome


def is_alive(process):
    with suppress(psutil.NoSuchProcess):
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    return False


def assert_quiet(processes, users_home, has_dashboard=True):
    """Ray's own processes have the settings that keep them quiet, and use only loopback."""
    checked, sockets = [], 0
    for process in processes:
        with suppress(psutil.NoSuchProcess):
            command, variables = " ".join(process.cmdline()), process.environ()
            # A process that renames itself loses its record of its variables.
            if "HOME" in variables:
                checked.append(command)
                assert variables["HOME"] != str(users_home), command
                assert Path(variables["HOME"], "ray_bootstrap_config.yaml").read_text() == "{}\n"
                assert variables["USERPROFILE"] == variables["HOME"], command
                assert variables["RAY_USAGE_STATS_ENABLED"] == "0"
                assert variables["RAY_USAGE_STATS_REPORT_URL"] == "disabled"
                assert variables["RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER"] == "0"
            for connection in process.net_connections("inet"):
                sockets += 1
                for end in filter(None, (connection.laddr, connection.raddr)):
                    address = ipaddress.ip_address(end.ip.removeprefix("::ffff:"))
                    assert address.is_loopback, (command, connection)
    # The dashboard's process is the one that would ask for cloud metadata.
    for name, runs in {"gcs_server": True, "raylet": True, "dashboard.py": has_dashboard}.items():
        assert any(name in command for command in checked) == runs, name
    assert sockets
    assert not Path(users_home, "ray_bootstrap_config.yaml").exists()
