"""Repeated cross-validation of the whole procedure: training, stopping and every choice."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from cwcf_ray.baselines.job import Job, run_baseline
from cwcf_ray.baselines.registry import RIVAL_COLUMNS
from cwcf_ray.core.errors import CwcfError
from cwcf_ray.data.dataset import Dataset, Rows, join_rows
from cwcf_ray.data.prepare.splits import folds, hold_out
from cwcf_ray.decision.floor_rows import set_aside
from cwcf_ray.intervals import degrees_of_freedom
from cwcf_ray.problem.forecasting import with_expected_charges
from cwcf_ray.problem.problem import Problem
from cwcf_ray.problem.records.completion import complete
from cwcf_ray.protocol.in_run import add_protocol
from cwcf_ray.results.analysis.cross_validation import FoldResult, FoldScore
from cwcf_ray.results.selection.choice import Goal
from cwcf_ray.results.selection.comparison import best_of_baseline, compare_all, recommend
from cwcf_ray.results.selection.frontier import (
    NOTHING,
    ON_ORDERING,
    PROTOCOL,
    RECOMMENDED,
    REFERENCES,
    Point,
    collect_points,
    of_method,
)
from cwcf_ray.results.trials.records import Split, TrialResult, read_records, write_record
from cwcf_ray.results.trials.writer import TrialWriter
from cwcf_ray.settings.baselines import OWN_MODEL, CrossValidationSettings
from cwcf_ray.storage.folder import RunFolder
from cwcf_ray.storage.scratch import scratch_folder


def check_cross_validation(problem: Problem, settings: CrossValidationSettings) -> None:
    """Refuse, before any training, a table that can't be cross-validated."""
    for index in range(settings.count):
        _split_anew(problem, index, settings)


def fold_problem(problem: Problem, index: int, settings: CrossValidationSettings) -> Problem:
    """Blanks and charges are learned anew too, or the test rows would have had a say in them."""
    return with_expected_charges(complete(_split_anew(problem, index, settings), index))


def _split_anew(problem: Problem, index: int, settings: CrossValidationSettings) -> Problem:
    """All the table's rows, with one fold of one repeat as the test rows."""
    data, rule = problem.data, problem.spec.rule
    if data.split_by == "time":
        raise CwcfError("Cross-validation would mix past and future rows. Leave out --folds.")
    rows = _all_rows(data)
    repeat, fold = divmod(index, settings.folds)
    kept, held = folds(rows, settings.folds, repeat)[fold]
    share = len(data.validation) / (len(data.train) + len(data.validation))
    data = replace(data, train=rows.take(kept), test=rows.take(held))
    if floor := rule.floor:
        # A fold's threshold gets as many rows as the saved policies' did, up to half of its own.
        aside = len(rows) - sum(map(len, (problem.data.train, data.validation, problem.data.test)))
        data = _with_validation(data, max(share, min(aside / len(kept), 0.5)), index)
        try:
            data, floor = set_aside(data, floor.label, floor.recall, floor.confidence, index, share)
        except CwcfError as error:
            raise CwcfError(f"In a fold of cross-validation: {error}") from None
    else:
        data = _with_validation(data, share, index)
    train, validation, test = map(_rescaled, (data.train, data.validation, data.test))
    data = replace(data, train=train, validation=validation, test=test)
    return Problem(data, replace(problem.spec, rule=replace(rule, floor=floor)))


def _all_rows(data: Dataset) -> Rows:
    parts = *data.parts.values(), data.unused_rows
    return join_rows([part.as_recorded() for part in parts if part is not None])


def _with_validation(data: Dataset, share: float, seed: int) -> Dataset:
    train, validation = map(data.train.take, hold_out(data.train, share, seed))
    return replace(data, train=train, validation=validation)


def run_fold(
    folder: RunFolder,
    key: str,
    index: int,
    settings: CrossValidationSettings,
    whole: Job,
    questions: int = 0,
) -> None:
    """Run a whole sweep on one fold, in this process, and keep only its held-out scores.

    Its protocol may have so many `questions`.
    """
    from cwcf_ray.training.loop import train

    problem, training = fold_problem(whole.problem, index, settings), whole.training
    with scratch_folder("fold") as path:
        scratch = RunFolder(path)
        writer = TrialWriter(scratch, "recipe", problem, training.recipe.name, training.seed)
        for part in training.split():
            writer.add(train(problem, part, whole.device).points)
        writer.finish(mean_budgets=training.mean_budgets)
        job = replace(whole, problem=problem, fitted={})
        names = [*whole.settings.methods, *([OWN_MODEL] if training.model else [])]
        for name in names:
            run_baseline(scratch, name, name, job)
        add_protocol(scratch, problem, questions, recipes={training.recipe.name: training.recipe})
        scores = _chosen_scores(scratch, collect_points(read_records(scratch, TrialResult)))
    version, groups = training.recipe.version, _all_rows(whole.problem.data).groups
    result = FoldResult(
        folds=settings.folds,
        index=index,
        recipe_version=version,
        is_regression=not problem.spec.task.has_bounded_loss,
        has_gains=problem.spec.task.has_gains,
        rows=None if groups is None else len(problem.data.test),
        freedom=None if groups is None else degrees_of_freedom(np.bincount(groups)),
        scores=scores,
    )
    write_record(folder, key, result)


def _chosen_scores(folder: RunFolder, points: Sequence[Point]) -> tuple[FoldScore, ...]:
    comparisons = compare_all(folder, points)
    chosen: list[tuple[str, Goal | None, Point | None]] = []
    for comparison in comparisons:
        goal = comparison.goal
        chosen += [(points[0].method, goal, comparison.adaptive)]
        chosen += [(m, goal, best_of_baseline(points, m, goal)) for m in RIVAL_COLUMNS]
    chosen += [
        (point.method, None, point) for point in of_method(points, *REFERENCES, PROTOCOL, NOTHING)
    ]
    best = recommend(folder, points, comparisons).point
    chosen += [(RECOMMENDED, None, best)]
    if any(point.result.on_ordering for point in points):
        chosen += [(ON_ORDERING, None, best)]
    rivals: dict[tuple[str, Goal | None], float] = {
        (points[0].method, c.goal): c.rival.objective("test", c.goal.lam)
        for c in comparisons
        if c.rival
    }
    return tuple(
        FoldScore(
            method=method,
            lam=goal.lam if goal and goal.mean_budget is None else None,
            mean_budget=goal.mean_budget if goal else None,
            accuracy=point.scores(split).accuracy.value,
            error=point.error(split),
            cost=point.cost(split),
            objective=point.objective(split, goal.lam if goal else 0.0),
            rival_objective=rivals.get((method, goal)),
        )
        for method, goal, point in chosen
        if point is not None
        for split in [_split_of(method)]
    )


def _split_of(method: str) -> Split:
    return "on_ordering" if method == ON_ORDERING else "test"


def _rescaled(rows: Rows) -> Rows:
    return (
        rows if rows.weights is None else replace(rows, weights=rows.weights / rows.weights.mean())
    )
