"""All that a run's saved trials show, read from its folder without the data."""

from dataclasses import dataclass
from functools import cached_property

from cwcf_ray.core.errors import CwcfError
from cwcf_ray.migrations.results import agreed_on_mistakes
from cwcf_ray.results.analysis.blanks import BlankFindings, read_findings
from cwcf_ray.results.analysis.cross_validation import CrossValidated, FoldResult, combine_folds
from cwcf_ray.results.analysis.difference import Difference
from cwcf_ray.results.analysis.subgroups import Members, Subgroup, break_down, read_members
from cwcf_ray.results.metrics.past_orders import PastOrders
from cwcf_ray.results.selection.choice import IndexEntry
from cwcf_ray.results.selection.comparison import Comparison, Recommendation, compare_all, recommend
from cwcf_ray.results.selection.frontier import PROTOCOL, Point, collect_points, of_method
from cwcf_ray.results.selection.index import index_of
from cwcf_ray.results.trials.records import (
    ProblemFacts,
    TrialResult,
    is_saved,
    latest_protocol,
    read_records,
)
from cwcf_ray.storage.folder import RunFolder
from cwcf_ray.storage.manifest import MANIFEST, Manifest
from cwcf_ray.tasks.registry import reported_task


@dataclass(frozen=True)
class Analysis:
    folder: RunFolder
    problem: ProblemFacts
    trials: list[TrialResult]
    points: list[Point]
    comparisons: list[Comparison]
    recommendation: Recommendation
    cross_validation: list[CrossValidated]
    # The keys of trials that were asked for but have no results.
    unfinished: list[str]
    # The test rows' subgroups, if any were asked for.
    members: Members | None = None
    # Of the recommended policy, if the rows are past records.
    blanks: BlankFindings | None = None

    @property
    def protocol(self) -> Point | None:
        """The latest, if it has any question."""
        latest = latest_protocol(self.trials)
        return next(
            (p for p in of_method(self.points, PROTOCOL) if p.trial.protocol == latest), None
        )

    @property
    def running(self) -> Point | None:
        return next((point for point in self.points if point.is_running), None)

    @property
    def past_orders(self) -> PastOrders | None:
        """On a log, today's practice is the running policy, without what exploring added."""
        past, running = self.problem.past_orders, self.running
        if past is None or running is None:
            return past
        return past.model_copy(update={"cost": running.live.cost, "usage": running.result.usage})

    def difference(self, point: Point) -> Difference:
        """From the recommended policy."""
        if point not in self._differences:
            best = self.recommendation.point
            self._differences[point] = Difference.of(self.folder, self.problem, point, best)
        return self._differences[point]

    @cached_property
    def _differences(self) -> dict[Point, Difference]:
        return {}

    def subgroups(self, point: Point) -> list[Subgroup]:
        if self.members is None:
            return []
        rows = point.rows(self.folder, "on_ordering")
        return break_down(self.members, rows, reported_task(self.problem))

    def index(self) -> list[IndexEntry]:
        return index_of(self.folder, self.points, self.comparisons, self.recommendation.point)


def analyse_run(folder: RunFolder) -> Analysis:
    if not folder.exists():
        raise CwcfError(f"There is no folder {folder}.")
    manifest = Manifest.load(folder) if folder.exists(MANIFEST) else Manifest("sweep", {})
    if manifest.kind != "sweep":
        raise CwcfError(f"{folder} holds a {manifest.kind} run, not a sweep.")
    trials = agreed_on_mistakes(read_records(folder, TrialResult))
    if not trials and manifest.trials:
        raise CwcfError(f"No trial in {folder} has finished yet, so there is nothing to report.")
    if not trials:
        raise CwcfError(f"{folder} holds no sweep's results. Give the --out folder of a sweep.")
    points = collect_points(trials)
    comparisons = compare_all(folder, points, manifest.kept.get("mean_budgets", ()))
    recommendation = recommend(folder, points, comparisons)
    return Analysis(
        folder,
        trials[0].problem,
        trials,
        points,
        comparisons,
        recommendation,
        combine_folds(read_records(folder, FoldResult)),
        [key for key in manifest.trials if not is_saved(folder, key)],
        read_members(folder),
        read_findings(folder, recommendation.point),
    )
