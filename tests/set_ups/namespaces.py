"""Confine a script to Linux namespaces: nothing can leave them, and nothing outlives them."""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

# The first process is a shell, which reaps those that lose their parent.
UNSHARE = (
    *("unshare", "--net", "--mount", "--uts", "--ipc"),
    *("--pid", "--fork", "--mount-proc", "--kill-child"),
    *("bash", "-c", '"$@"; exit $?', "bash"),
)
_SCRATCH = "CWCF_CONFINED_IN"


def confine():
    """Start this script again, confined. There, return a new folder for its files and logs."""
    if _SCRATCH not in os.environ:
        if os.geteuid():
            sys.exit("Making namespaces needs root.")
        scratch = tempfile.mkdtemp(prefix="cwcf-", dir="/tmp")
        print(f"Logs are in {scratch}.", flush=True)
        # None of the user's keys, proxies or settings for Ray come along.
        environment = {
            _SCRATCH: scratch,
            "PATH": f"{Path(sys.executable).parent}:/usr/sbin:/usr/bin:/sbin:/bin",
            "PYTHONPATH": str(Path(__file__).parents[2]),
            "PYTHONUNBUFFERED": "1",
            "HOME": scratch,
            "LANG": "C.UTF-8",
        }
        os.execvpe(UNSHARE[0], [*UNSHARE, sys.executable, *sys.orig_argv[1:]], environment)
    assert not shell("ip route; ip -6 route"), "There is a route out."
    shell("ip link set lo up")
    return Path(os.environ[_SCRATCH])


def shell(script):
    return subprocess.check_output(["bash", "-euc", script], text=True).strip()


def background(command, log):
    with log.open("a") as output:
        words = [str(word) for word in command]
        return subprocess.Popen(words, stdin=subprocess.DEVNULL, stdout=output, stderr=output)
