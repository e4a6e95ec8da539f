"""A piece of work that Tune runs, and the actor that runs it."""

import logging
from collections.abc import Callable, Generator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, TypeAlias

from ray import tune
from ray.exceptions import RayError, RayTaskError

from cwcf_ray.core.errors import CwcfError
from cwcf_ray.storage.folder import RunFolder
from cwcf_ray.storage.home import restore_home
from cwcf_ray.storage.manifest import MANIFEST

Report: TypeAlias = Mapping[str, Any]
Reports: TypeAlias = Generator[Report, bool | None, Report | None]
Bundle: TypeAlias = Mapping[str, float]


@dataclass(frozen=True)
class Trial:
    """`work` takes what all trials share, and saves its own results and checkpoints.

    It may yield reports, with `progress` from 0 to 1, and return a last one. It is called afresh
    if its process, its node or one of its actors is lost. Any other failure is final.
    """

    key: str
    work: Callable[[Any], Reports | Report | None]
    # What Tune's results show for the trial.
    config: Mapping[str, Any] = field(default_factory=dict)
    # All on one node. The first is the trial's own, and any others are for its actors.
    bundles: Sequence[Bundle] = ({"CPU": 1},)
    # Trials of one kind take about equally long.
    kind: str = "trial"


class TrialActor(tune.Trainable):
    """Tune's view of a `Trial`: each step runs to the next report."""

    def setup(self, config: dict[str, Any], **parameters: Any) -> None:
        restore_home()
        self._trials: Mapping[str, Trial] = parameters["trials"]
        self._folder: RunFolder = parameters["folder"]
        self._shared = parameters["shared"]
        self.reset_config(config)

    def reset_config(self, new_config: dict[str, Any]) -> bool:
        self._reports = self._run(self._trials[new_config["key"]])
        self._failure: Exception | None = None
        return True

    def step(self) -> dict[str, Any]:
        if self._failure:
            raise self._failure
        try:
            return dict(next(self._reports))
        except StopIteration as end:
            return {**(end.value or {}), "progress": 1.0, "done": True}
        except Exception as error:
            if _is_a_loss(error):
                raise
            # Tune retries every exception alike, so the driver is first told not to.
            logging.getLogger(__name__).exception("The trial failed.")
            self._failure = error
            return {"failure": cause(error)}

    def cleanup(self) -> None:
        self._reports.close()

    def _run(self, trial: Trial) -> Reports:
        # Nodes that joined after the start were not checked then.
        if not self._folder.exists(MANIFEST):
            raise CwcfError(unshared(self._folder))
        outcome = trial.work(self._shared)
        return (yield from outcome) if isinstance(outcome, Generator) else outcome


def cause(error: BaseException) -> str:
    """One line for the user."""
    while isinstance(error, RayTaskError):
        error = error.cause
    line = str(error).strip().partition("\n")[0]
    return line if isinstance(error, CwcfError) else f"{type(error).__name__}: {line}"


def unshared(folder: RunFolder) -> str:
    return (
        f"Not every node can read {folder}. "
        "Give --out a bucket's URI, or a folder that all nodes mount."
    )


def _is_a_loss(error: BaseException) -> bool:
    while isinstance(error, RayTaskError):
        error = error.cause
    return isinstance(error, RayError)
