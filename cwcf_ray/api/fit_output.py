"""What `fit` tells its caller: how far it is, and its warnings in Python's own terms."""

import inspect
import re
import threading
import time
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager

from rich.console import Console

from cwcf_ray.cluster.tuning.progress import TRAINING_SHARE, Progress
from cwcf_ray.core.progress_bar import progress_bar
from cwcf_ray.settings.problem import ProblemSettings

# These fit one estimator once. Any other part of scikit-learn or joblib fits many.
_FIT_ONCE = ("sklearn.pipeline", "sklearn.base", "joblib.memory")
_OF_FIT = {"group_column": "groups", "weight_column": "sample_weight"}


@contextmanager
def fit_progress(quiet: bool) -> Iterator[Callable[[float], None]]:
    """A bar on stderr, where a person is watching. What it yields takes the share trained."""
    pace = Progress({"fit": "fit"})
    pace.start("fit", time.monotonic())

    def advance(share: float) -> None:
        pace.advance("fit", share, now := time.monotonic())
        text = "; ".join(["Training", *pace.time_left(now)])
        bar.stage(text if share < 1 else "Calibrating the policies", TRAINING_SHARE * share)

    console = Console(stderr=True, quiet=quiet or _is_one_of_many())
    with progress_bar(console, "Preparing to train") as bar:
        yield advance


def _is_one_of_many() -> bool:
    """As in cross-validation or a search, whose bars would flicker or write over each other."""
    frame = inspect.currentframe()
    while frame := frame and frame.f_back:
        module = str(frame.f_globals.get("__name__"))
        if module.startswith(("sklearn.", "joblib.")) and module not in _FIT_ONCE:
            return True
    return threading.current_thread() is not threading.main_thread()


def for_python(warning: str, parameters: Collection[str]) -> str:
    """A remedy names a flag of `cwcf sweep`, so this adds how an estimator takes it."""
    ways = []
    for flag in dict.fromkeys(re.findall(r"(?<= )--[a-z][a-z-]+", warning)):
        name = flag[2:].replace("-", "_")
        if name in parameters:
            ways.append(f"{flag} is {name}=")
        elif name in _OF_FIT:
            ways.append(f"{flag} is fit's {_OF_FIT[name]}=")
        elif name in ProblemSettings.model_fields and name != "task":
            ways.append(f"{flag} is settings={{{name!r}: ...}}")
    return f"{warning} (Here, {', and '.join(ways)}.)" if ways else warning
