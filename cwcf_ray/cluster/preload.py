"""Each worker of a sweep's private Ray imports this as it starts, before it has any work.

The first ones will run trials, so they load those libraries while the driver prepares. Later ones
may be shards, which need none of them.
"""

import importlib
import os
from contextlib import suppress
from pathlib import Path

from cwcf_ray.cluster.local_ray import variables
from cwcf_ray.storage.home import USER_HOME

# A default sweep has two trials.
_WORKERS = 2
_MODULES = ("cwcf_ray.sweeps.trials.work", "cwcf_ray.core.lightgbm")


def _is_among_the_first() -> bool:
    """Only one process can make a folder, here in Ray's temporary home."""
    for place in range(_WORKERS):
        with suppress(FileExistsError):
            Path(Path.home(), f"worker-{place}").mkdir()
            return True
    return False


if USER_HOME in os.environ and _is_among_the_first():
    # BLAS and OpenMP read this as they load. Ray sets it only once the worker has work.
    threads = {"OMP_NUM_THREADS": os.environ.get("OMP_NUM_THREADS", "1")}
    # An error would end the worker. The trial that needs the library will say what is wrong.
    with variables(threads), suppress(Exception):
        for name in _MODULES:
            importlib.import_module(name)
