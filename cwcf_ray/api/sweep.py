"""Run a sweep from Python, or open one that was run."""

import os
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import pyarrow as pa

from cwcf_ray.api.console import python_console
from cwcf_ray.core.frontier_chart import plot_chart
from cwcf_ray.migrations.pickles.sweep_results import upgrade_sweep_result
from cwcf_ray.report.subgroups import Breakdown
from cwcf_ray.report.sweep import headline
from cwcf_ray.report.sweep.csv_rows import frontier_rows
from cwcf_ray.report.sweep.notebook import page_html, page_values
from cwcf_ray.report.sweep.warnings import sweep_warnings
from cwcf_ray.results.analysis.run import Analysis, analyse_run
from cwcf_ray.serving.policy import Policy
from cwcf_ray.settings.base import check_amount
from cwcf_ray.settings.overrides import combine
from cwcf_ray.storage.folder import RunFolder
from cwcf_ray.sweeps.run import run_sweep
from cwcf_ray.sweeps.settings import SweepSettings
from cwcf_ray.sweeps.shown import show_sweep

if TYPE_CHECKING:
    from matplotlib.axes import Axes


class SweepResult:
    """A sweep's operating points, and the way to its policies. It holds only plain values."""

    def __init__(self, findings: Analysis) -> None:
        self.folder: str = findings.folder.uri
        self._show(findings)

    def _show(self, findings: Analysis) -> None:
        self._rows = frontier_rows(findings)
        self.headline: str = " ".join(headline.headline(findings))
        self.warnings: list[str] = sweep_warnings(findings)
        self.subgroups = Breakdown.of(findings, findings.recommendation.point).rows()
        self._page = page_values(findings)

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(upgrade_sweep_result(state))

    @property
    def rows(self) -> list[dict[str, Any]]:
        """Those of frontier.csv. An empty cell is None."""
        return list(self._rows)

    @property
    def table(self) -> Any:
        """frontier.csv as a pyarrow table. `.to_pandas()` makes it a data frame."""
        return pa.Table.from_pylist(self.rows)

    def policy(
        self, *, lam: float | None = None, mean_budget: float | None = None, recipe: Any = None
    ) -> Policy:
        """The policy that `Policy.load` chooses from this sweep's folder."""
        return Policy.load(self.folder, lam=lam, mean_budget=mean_budget, recipe=recipe)

    def plot_frontier(self, ax: "Axes | None" = None) -> "Axes":
        """Each method's frontier on test rows, on `ax` or else on a new figure."""
        return plot_chart(self._page["chart"], ax)

    def result_grids(self) -> list[Any]:
        """Tune's `ResultGrid` for each start of the run. Tune unpickles, so trust the folder."""
        from cwcf_ray.cluster.tuning.result_grids import result_grids

        return result_grids(RunFolder(self.folder))

    def result_grid(self, *, lam: float | None = None) -> Any:
        """One `ResultGrid` of the finished training trials of all starts, or those with `lam`."""
        from cwcf_ray.cluster.tuning.result_grids import result_grid

        return result_grid(RunFolder(self.folder), check_amount("λ", lam))

    def add_agent(self, name: str, act: Callable[[Any], Any], env: Any, *, seed: int = 0) -> None:
        """Score an agent that trained on `env`, and add it to this result, its files and its plot.

        `env` is from `make_environment`, and `act(observation)` gives the agent's action.
        """
        from cwcf_ray.sweeps.outside_agent import add_agent

        self._show(add_agent(RunFolder(self.folder), name, act, env, seed))

    def _repr_html_(self) -> str:
        return page_html(self._page)

    def __repr__(self) -> str:
        return f"<SweepResult of {len(self.rows)} operating points in {RunFolder(self.folder)}>"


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
    With `id`, `labels` is a file or a table of late labels, and `data` may be a log's folder.
    `settings` are those of the TOML file `config`, and override it:
    `sweep(frame, label="sick", costs={"x-ray": 40}, seeds=3, paper={"width": 64})`.
    For a search, they include Tune's own `search`, `search_alg`, `scheduler` and `callbacks`.
    `quiet` hides the progress bar, the warnings and the closing screen.
    """
    is_named = isinstance(data, str | os.PathLike)
    if isinstance(labels, str | os.PathLike):
        settings, labels = settings | {"labels": labels}, None
    values = combine(config, {**settings, "data": data if is_named else None})
    table = None if is_named else data
    checked, console = SweepSettings.parse(values), python_console(quiet)
    return SweepResult(show_sweep(lambda: run_sweep(checked, console, table, labels), console))


def open_sweep(folder: str | os.PathLike[str]) -> SweepResult:
    """The finished trials of the sweep in a folder or a bucket. Nothing is written."""
    return SweepResult(analyse_run(RunFolder(folder)))


def reprice(
    run: "str | os.PathLike[str] | SweepResult",
    *,
    costs: Any,
    out: str | os.PathLike[str],
    data: Any = None,
    labels: Any = None,
    lambdas: Any = None,
    mean_budgets: Any = None,
    baselines: Any = None,
) -> SweepResult:
    """Make a finished sweep's frontier for new `costs` in the folder `out`, from its networks.

    Give the same `data` again if it has moved or was in memory. A feature without a price is gone.
    """
    from cwcf_ray.sweeps.reprice import reprice

    source = RunFolder(run.folder if isinstance(run, SweepResult) else run)
    goals = {"lambdas": lambdas, "mean_budgets": mean_budgets, "baselines": baselines}
    return SweepResult(reprice(source, RunFolder(out), costs, data, labels, **goals))
