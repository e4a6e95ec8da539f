"""Run a sweep from Python, or open one that was run."""

import os
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from cwcf_ray.core.errors import CwcfError
from cwcf_ray.storage.folder import RunFolder
from cwcf_ray.storage.home import restore_home

if TYPE_CHECKING:
    from cwcf_ray.report.sweep.summary import Summary
    from cwcf_ray.serving.policy import Policy


class SweepResult:
    """A sweep's operating points, and the way to its policies."""

    def __init__(self, folder: RunFolder, summary: "Summary") -> None:
        self._folder = folder
        self._summary = summary

    @property
    def folder(self) -> str:
        return self._folder.uri

    @property
    def table(self) -> Any:
        """frontier.csv as a pyarrow table. `.to_pandas()` makes it a data frame."""
        return self._summary.table()

    @property
    def rows(self) -> list[dict[str, Any]]:
        return list(self._summary.rows)

    @property
    def headline(self) -> str:
        return " ".join(self._summary.headline)

    @property
    def warnings(self) -> list[str]:
        return list(self._summary.warnings)

    def policy(self, *, lam: float | None = None, mean_budget: float | None = None) -> "Policy":
        """The policy that `Policy.load` chooses from this sweep's folder."""
        from cwcf_ray.serving.policy import Policy

        return Policy.load(self.folder, lam=lam, mean_budget=mean_budget)

    def result_grids(self) -> list[Any]:
        """Tune's `ResultGrid` for each start of the run. Tune unpickles, so trust the folder."""
        from cwcf_ray.cluster.tuning import result_grids

        return result_grids(self._folder)

    def __repr__(self) -> str:
        return f"<SweepResult of {len(self.rows)} operating points in {self._folder}>"


def sweep(
    data: Any = None,
    *,
    labels: Any = None,
    config: str | os.PathLike[str] | None = None,
    quiet: bool = False,
    **settings: Any,
) -> SweepResult:
    """Run or resume a sweep, as `cwcf sweep` does.

    `data` is a path, a named set, a pandas, Polars or Arrow table, or an array with `labels`.
    `settings` are those of the TOML file `config`, and override it:
    `sweep(frame, label="sick", costs={"x-ray": 40}, seeds=3, paper={"width": 64})`.
    """
    from cwcf_ray.settings.overrides import combine

    is_named = isinstance(data, str | os.PathLike)
    values = combine(config, {**settings, "data": data if is_named else None})
    return SweepResult(*run(values, None if is_named else data, labels, quiet))


def open_sweep(folder: str | os.PathLike[str]) -> SweepResult:
    """The finished trials of the sweep in a folder or a bucket. Nothing is written."""
    from cwcf_ray.report.sweep.summary import load_summary

    opened = RunFolder(folder)
    return SweepResult(opened, load_summary(opened))


def run(
    values: Mapping[str, Any], data: Any = None, labels: Any = None, quiet: bool = False
) -> tuple[RunFolder, "Summary"]:
    """Settings and data are checked before Ray is imported, so that a mistake shows at once."""
    from rich.console import Console

    from cwcf_ray.settings.sweep import SweepSettings

    settings = SweepSettings.parse(values)

    from cwcf_ray.problem.loading import load_problem

    restore_home()
    problem = load_problem(settings, data=data, labels=labels)
    if data is not None:
        # Otherwise settings.json would name the default data set.
        settings = settings.model_copy(update={"data": "(a table in memory)"})
    if not len(problem.data.test):
        raise CwcfError("A sweep reports on test rows, and this table has none.")

    from cwcf_ray.sweeps.run import run_sweep

    return run_sweep(settings, problem, Console(quiet=quiet))
