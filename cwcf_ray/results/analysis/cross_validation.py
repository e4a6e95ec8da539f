"""What a fold of cross-validation leaves behind, and the means over folds."""

import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

from pydantic import Field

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
    has_unbounded_loss: bool = Field(default=False, alias="is_regression")
    has_gains: bool = False
    # With groups: its held-out rows, and the degrees of freedom of the whole table's groups.
    rows: int | None = None
    freedom: float | None = None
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
    version, freedom = results[0].recipe_version, min(r.freedom or math.inf for r in results)
    rows = {result.index: result.rows for result in results if result.rows}

    def interval(by_fold: dict[int, float]) -> Estimate:
        sizes = [rows[index] for index in by_fold] if len(rows) == len(results) else []
        return fold_interval([*by_fold.values()], results[0].folds, sizes, freedom)

    worst = math.inf if results[0].has_unbounded_loss else 1
    best = -math.inf if results[0].has_gains else 0.0
    ranges = {"cost": (0.0, math.inf), "objective": (best, math.inf)}
    ranges |= {"accuracy": (1 - worst, 1), "error": (best, worst)}
    found: defaultdict[tuple[str, Goal | None], dict[int, FoldScore]] = defaultdict(dict)
    for result in results:
        for score in result.scores:
            found[score.method, Goal.of(score.lam, score.mean_budget)][result.index] = score
    combined = []
    for (method, goal), scores in found.items():
        paired = scores.items() if is_recipe(method) else ()
        gaps = {
            at: s.objective - s.rival_objective for at, s in paired if s.rival_objective is not None
        }
        means = {
            name: interval({at: getattr(s, name) for at, s in scores.items()}).clipped(*ends)
            for name, ends in ranges.items()
        }
        difference = interval(gaps) if len(gaps) > 1 else None
        combined.append(
            CrossValidated(method, goal, version, len(scores), difference=difference, **means)
        )
    return combined
