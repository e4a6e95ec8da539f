"""Try a run's recommended policy on the records as they are. Once for a run keeps that cheap."""

from collections.abc import Mapping, Sequence
from typing import Any

from cwcf_ray.agents.policy_file import parse_policy
from cwcf_ray.agents.rollout import Outcomes, play
from cwcf_ray.core.arrays import Floats
from cwcf_ray.problem.problem import Problem
from cwcf_ray.results.analysis.blanks import BlankFindings, write_findings
from cwcf_ray.results.metrics.missing_values import play_on_ordering
from cwcf_ray.results.metrics.past_orders import gappy_features
from cwcf_ray.results.metrics.readings import OtherReading, error_in_regions, score_as_recorded
from cwcf_ray.results.selection.comparison import compare_all, recommend
from cwcf_ray.results.selection.frontier import collect_points
from cwcf_ray.results.trials.records import TrialResult, read_records
from cwcf_ray.storage.folder import RunFolder


def add_blank_findings(
    folder: RunFolder,
    problem: Problem,
    mean_budgets: Sequence[float] = (),
    recipes: Mapping[str, Any] | None = None,
) -> None:
    if not (gappy_features(problem) and (trials := read_records(folder, TrialResult))):
        return
    # Only a table of records needs LightGBM here.
    from cwcf_ray.baselines.references.telling_blanks import telling_blank

    points = collect_points(trials)
    best = recommend(folder, points, compare_all(folder, points, mean_budgets)).point
    spec, rows, live = problem.spec, problem.data.test, best.rows(folder, "on_ordering")
    scores = None
    # A log says what each blank means.
    is_open = rows.empty is None
    if is_open and (path := best.result.policy):
        recipe = (recipes or {}).get(best.method)
        agent = parse_policy(folder.read_own(path), folder.location(path), recipe)[0]

        def as_live(values: Floats) -> Outcomes:
            on_ordering = best.result.on_ordering
            return play_on_ordering(agent, values).outcomes if on_ordering else play(agent, values)

        scores = score_as_recorded(spec, rows, live, as_live)
    telling = telling_blank(problem) if is_open else None
    findings = BlankFindings(
        trial=best.trial.key,
        index=best.index,
        other_reading=OtherReading(as_recorded=scores, telling=telling),
        errors=error_in_regions(spec, rows, live.losses - spec.task.least_losses(rows)).tolist(),
    )
    write_findings(folder, findings)
