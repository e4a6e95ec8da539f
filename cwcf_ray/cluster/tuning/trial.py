"""A piece of work that Tune runs, and the actor that runs it."""

import logging
from collections.abc import Callable, Generator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, TypeAlias

from ray import cloudpickle, tune
from ray.exceptions import RayError, RayTaskError

from cwcf_ray.cluster.capacity.nodes import idle_cpus, unshared
from cwcf_ray.core.errors import CwcfError
from cwcf_ray.core.memory import reuse_freed_memory
from cwcf_ray.core.spare_cores import borrowing
from cwcf_ray.storage.folder import RunFolder
from cwcf_ray.storage.home import restore_home
from cwcf_ray.storage.manifest import MANIFEST
from cwcf_ray.storage.outages import StorageOutage

Report: TypeAlias = Mapping[str, Any]
Reports: TypeAlias = Generator[Report, bool | None, Report | None]
Bundle: TypeAlias = Mapping[str, float]


@dataclass(frozen=True)
class Trial:
    """`work` takes what all trials share, and saves its own results and checkpoints.

    It may yield reports, with `progress` from 0 to 1, and return a last one. It is called afresh
    if its process, its node, its storage or an actor is lost. Any other failure is final.
    If a scheduler stops it, it is sent True, and should save what it has and return.
    """

    key: str
    work: Callable[[Any], Reports | Report | None]
    # What Tune's results show for the trial.
    config: Mapping[str, Any] = field(default_factory=dict)
    # All on one node. The first is the trial's own, and any others are for its actors.
    bundles: Sequence[Bundle] = ({"CPU": 1},)
    # Trials of one kind take about equally long.
    kind: str = "trial"
    # Fills Tune's checkpoint, the second folder, from the run's once the work is done.
    export: Callable[[RunFolder, RunFolder], None] | None = None
    # It only holds a place, until a searcher has drawn its settings.
    undrawn: bool = False
    # How many more of the run's trials it does the work of.
    carried: int = 0


class TrialActor(tune.Trainable):
    """Tune's view of a `Trial`: each step runs to the next report."""

    def setup(self, config: dict[str, Any], **parameters: Any) -> None:
        restore_home()
        reuse_freed_memory()
        self._folder: RunFolder = parameters["folder"]
        self._shared = parameters["shared"]
        self.reset_config(config)

    def reset_config(self, new_config: dict[str, Any]) -> bool:
        self._reports = self._run()
        self._failure: Exception | None = None
        self._ending: bool | None = None
        self._export: Callable[[RunFolder, RunFolder], None] | None = None
        return True

    def assign(self, pickled: bytes) -> None:
        """The driver calls this before the first step. A trial may be newer than its actor."""
        self._pickled = pickled

    def end_early(self) -> None:
        self._ending = True

    def step(self) -> dict[str, Any]:
        if self._failure:
            raise self._failure
        try:
            with borrowing(idle_cpus):
                return dict(self._reports.send(self._ending))
        except StopIteration as end:
            saving = {"should_checkpoint": True} if self._export else {}
            return {"progress": 1.0, **(end.value or {}), **saving, "done": True}
        except Exception as error:
            # A process, a node or the storage was lost.
            if isinstance(_innermost(error), RayError | StorageOutage):
                raise
            # Tune retries every exception alike, so the driver is first told not to.
            logging.getLogger(__name__).exception("The trial failed.")
            self._failure = error
            return {"failure": cause(error)}

    def save_checkpoint(self, checkpoint_dir: str) -> None:
        if self._export:
            self._export(self._folder, RunFolder(checkpoint_dir))

    def cleanup(self) -> None:
        self._reports.close()

    def _run(self) -> Reports:
        # Nodes that joined after the start were not checked then.
        if not self._folder.exists(MANIFEST):
            raise CwcfError(unshared(self._folder))
        trial: Trial = cloudpickle.loads(self._pickled)
        self._export = trial.export
        outcome = trial.work(self._shared)
        return (yield from outcome) if isinstance(outcome, Generator) else outcome


def cause(error: BaseException) -> str:
    """One line for the user."""
    error = _innermost(error)
    line = str(error).strip().partition("\n")[0]
    return line if isinstance(error, CwcfError) else f"{type(error).__name__}: {line}"


def _innermost(error: BaseException) -> BaseException:
    while isinstance(error, RayTaskError):
        error = error.cause
    return error
