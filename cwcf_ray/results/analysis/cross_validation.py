"""What a fold of cross-validation leaves behind, and the means over folds."""

import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

from cwcf_ray.intervals import Estimate, fold_interval
from cwcf_ray.results.selection.choice import Goal
from cwcf_ray.results.selection.frontier import is_recipe
from cwcf_ray.settings.base import Frozen


class FoldScore(Frozen):
    """How the point that a fold's validation rows chose did on its held-out rows."""

    method: str
    lam: float | None = None
    mean_budget: float | None = None
    accuracy: float
    error: float
    cost: float
    objective: float
    # For a recipe: the objective of the rival that the fold's validation rows chose.
    rival_objective: float | None = None


class FoldResult(Frozen):
    folds: int
    index: int
    recipe_version: int = 1
    is_regression: bool = False
    scores: tuple[FoldScore, ...]


@dataclass(frozen=True)
class CrossValidated:
    method: str
    goal: Goal | None
    recipe_version: int
    # How many held-out folds these come from.
    count: int
    accuracy: Estimate
    error: Estimate
    cost: Estimate
    objective: Estimate
    # For a recipe: its objective less its rival's, paired over folds.
    difference: Estimate | None


def combine_folds(results: Sequence[FoldResult]) -> list[CrossValidated]:
    """Means and intervals over folds, for each version of the recipe apart."""
    versions = sorted({result.recipe_version for result in results})
    groups = ([r for r in results if r.recipe_version == version] for version in versions)
    return [entry for group in groups for entry in _combine(group)]


def _combine(results: Sequence[FoldResult]) -> list[CrossValidated]:
    size, version = results[0].folds, results[0].recipe_version
    # A squared error has no upper limit.
    worst = math.inf if results[0].is_regression else 1
    ranges = dict.fromkeys(("cost", "objective"), (0.0, math.inf))
    ranges |= {"accuracy": (1 - worst, 1), "error": (0, worst)}
    found: defaultdict[tuple[str, Goal | None], dict[int, FoldScore]] = defaultdict(dict)
    for result in results:
        for score in result.scores:
            has_no_goal = score.lam is None and score.mean_budget is None
            goal = None if has_no_goal else Goal(score.lam or 0.0, score.mean_budget)
            found[score.method, goal][result.index] = score
    combined = []
    for (method, goal), scores in found.items():
        subset = found.get(("subset", goal), {}) if is_recipe(method) else {}
        # Where a fold names no rival, its only one was the fixed subset.
        rivals = {i: score.objective for i, score in subset.items()}
        rivals |= {i: s.rival_objective for i, s in scores.items() if s.rival_objective is not None}
        gaps = [scores[i].objective - rivals[i] for i in scores if i in rivals]
        means = {
            name: _clipped(fold_interval([getattr(s, name) for s in scores.values()], size), *ends)
            for name, ends in ranges.items()
        }
        difference = fold_interval(gaps, size) if len(gaps) > 1 else None
        combined.append(
            CrossValidated(method, goal, version, len(scores), difference=difference, **means)
        )
    return combined


def _clipped(estimate: Estimate, bottom: float, top: float) -> Estimate:
    return Estimate(
        value=estimate.value, low=max(bottom, estimate.low), high=min(top, estimate.high)
    )
