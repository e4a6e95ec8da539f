"""The user's home folder, which a local Ray's processes are started without."""

import os
from pathlib import Path

# Holds the real home while `HOMES` name Ray's temporary one.
USER_HOME = "CWCF_USER_HOME"
# On Windows, Python finds the home by the second.
HOMES = ("HOME", "USERPROFILE")


def restore_home() -> None:
    """Give this process the user's home back, with its results, caches and bucket keys."""
    if home := os.environ.pop(USER_HOME, None):
        os.environ.update({name: home for name in HOMES if name in os.environ})


def results_home() -> Path:
    """Where runs go when no folder is named: under Ray's usual results folder."""
    restore_home()
    return Path.home() / "ray_results" / "cwcf"
