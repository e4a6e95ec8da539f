"""Does buying adaptively pay? Validation rows decide, and test rows report."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cache
from typing import Literal

import numpy as np

from cwcf_ray.core.arrays import Floats, Ints
from cwcf_ray.intervals import Estimate, mean_interval, standard_error
from cwcf_ray.problem.objective import objective
from cwcf_ray.results.selection.allowance import Lead
from cwcf_ray.results.selection.choice import Goal
from cwcf_ray.results.selection.frontier import (
    NOTHING,
    PROTOCOL,
    RIVALS,
    Point,
    list_goals,
    of_method,
    of_recipes,
    pareto,
    total_goal,
)
from cwcf_ray.results.trials.records import Split
from cwcf_ray.storage.folder import RunFolder
from cwcf_ray.tasks.registry import reported_task

# The knee may give up this share of all the error that buying removes.
_KNEE_SLACK = 0.02
# λ within this factor of each other pool their evidence.
_NEAR = 3.5
# Validation rows choose at most their size, so they win if no worse in both error and cost.
_HARDLY_TUNED = (NOTHING, PROTOCOL)
Verdict = Literal["ahead", "behind", "unclear"]


@dataclass(frozen=True)
class Comparison:
    goal: Goal
    # The recipe's best point, and the best of the rivals', which may be to buy nothing.
    adaptive: Point | None
    rival: Point | None
    # The one of them that is expected to do better on new rows.
    winner: Point
    # The recipe's objective less the rival's, paired over test rows.
    difference: Estimate | None = None
    # The recipe's points for this goal, one for each seed.
    seeds: tuple[Point, ...] = ()
    # The difference with gaps found only on ordering, if the recipe's point has that score.
    on_ordering: Estimate | None = None

    @property
    def verdict(self) -> Verdict | None:
        return None if self.difference is None else judge(self.difference)


@dataclass(frozen=True)
class Recommendation:
    comparison: Comparison
    reason: Literal["total", "budget", "knee"]

    @property
    def point(self) -> Point:
        return self.comparison.winner


def judge(difference: Estimate) -> Verdict:
    """Where the recipe stands, given its objective less a rival's."""
    if not difference.excludes_zero:
        return "unclear"
    return "ahead" if difference.value < 0 else "behind"


def compare_all(
    folder: RunFolder, points: Sequence[Point], mean_budgets: Sequence[float] = ()
) -> list[Comparison]:
    """For each λ and budget that the trials have, and for any further `mean_budgets`."""
    recipe = of_recipes(points)
    comparisons = []
    for goal in list_goals(points, mean_budgets):
        if goal.mean_budget is None:
            made = [p for p in recipe if p.result.own_lambda == goal.lam]
        else:
            made = _best_of_each_training(recipe, goal, keeps_earlier_choice(points))
        comparisons.append(_compare(folder, points, goal, goal.best(made), made))
    return _decide(folder, points, comparisons, comparisons)


def recommend(
    folder: RunFolder, points: Sequence[Point], comparisons: Sequence[Comparison]
) -> Recommendation:
    """The best within the largest mean budget, or the least total, or else the knee."""
    total = total_goal(points[0].trial.problem)
    budgets = [c for c in comparisons if c.goal.mean_budget is not None]
    if budgets:
        return Recommendation(budgets[-1], "budget")
    if total is not None:
        compared = _compare(folder, points, total, total.best(_for_the_total(points, total)))
        # Any policy that can be put to work competes here, such as the protocol.
        others = [point for point in points if point.is_on_offer and not point.is_adaptive]
        contest = replace(compared, rival=total.best(others))
        (decided,) = _decide(folder, points, [contest], comparisons)
        winner = least_total(points) if keeps_earlier_choice(points) else decided.winner
        assert winner is not None
        return Recommendation(replace(compared, winner=winner), "total")
    if not comparisons:
        fixed = pareto([*of_method(points, NOTHING), *of_method(points, *RIVALS)])
        comparisons = [Comparison(Goal(), None, point, point) for point in fixed]
    return Recommendation(_knee(folder, comparisons), "knee")


def keeps_earlier_choice(points: Sequence[Point]) -> bool:
    """A run that an earlier release trained chooses as it did, until it trains the recipe again."""
    return all(point.trial.keeps_earlier_choice for point in of_recipes(points) or points)


def best_of_baseline(points: Sequence[Point], method: str, goal: Goal) -> Point | None:
    """None if the run lacks that baseline. The best fixed subset may be to buy nothing."""
    own = of_method(points, method)
    # Several goals can get the same policy, and then the one that was made for this goal is named.
    own.sort(key=lambda point: Goal(point.result.lam or 0.0, point.result.mean_budget) != goal)
    return goal.best([*of_method(points, NOTHING), *own] if own and method == "subset" else own)


def least_total(points: Sequence[Point]) -> Point | None:
    """Of the points that can be put to work, the one of least validation total."""
    total = total_goal(points[0].trial.problem)
    usable = [point for point in points if point.is_on_offer]
    return None if total is None else total.best(usable)


def paired_difference(folder: RunFolder, first: Point, second: Point, lam: float) -> Estimate:
    """The first's objective less the second's, on test rows."""
    return mean_interval(*paired_rows(folder, first, second, "test", lam))


def _for_the_total(points: Sequence[Point], total: Goal) -> list[Point]:
    """The recipe's points that compete for it."""
    recipe = of_recipes(points)
    if not reported_task(points[0].trial.problem).few_rows_decide:
        return recipe
    lam = max(total.lam, min((p.result.own_lambda or 0 for p in recipe), default=0))
    # A λ is shown, and so given, to six digits.
    return [p for p in recipe if f"{p.result.own_lambda or 0:g}" == f"{lam:g}"] or recipe


def _best_of_each_training(points: Sequence[Point], goal: Goal, by_error: bool) -> list[Point]:
    """The one made for the budget, which all held-out rows have weighed against cheaper ones."""
    trainings: defaultdict[tuple[str, str, int], list[Point]] = defaultdict(list)
    for point in points:
        trainings[point.method, point.variant, point.trial.seed].append(point)

    def best(own: list[Point]) -> Point | None:
        made = [p for p in own if p.result.mean_budget == goal.mean_budget and not by_error]
        return goal.best(made) or goal.best(own)

    return list(filter(None, map(best, trainings.values())))


def _compare(
    folder: RunFolder,
    points: Sequence[Point],
    goal: Goal,
    adaptive: Point | None,
    made: Sequence[Point] = (),
) -> Comparison:
    nothing = of_method(points, NOTHING)
    rival = None
    if of_method(points, *RIVALS):
        each = (best_of_baseline(points, method, goal) for method in RIVALS)
        rival = goal.best([*nothing, *filter(None, each)])
    if adaptive is None:
        return Comparison(goal, None, rival, rival or nothing[0])
    seeds = tuple(point for point in made if _training(point) == _training(adaptive))
    if rival is None:
        return Comparison(goal, adaptive, None, adaptive, seeds=seeds)
    difference = paired_difference(folder, adaptive, rival, goal.lam)
    on_ordering = None
    if adaptive.result.on_ordering:
        on_ordering = mean_interval(*paired_rows(folder, adaptive, rival, "on_ordering", goal.lam))
    return Comparison(goal, adaptive, rival, adaptive, difference, seeds, on_ordering)


def _decide(
    folder: RunFolder,
    points: Sequence[Point],
    contests: Sequence[Comparison],
    evidence: Sequence[Comparison],
) -> list[Comparison]:
    """Each contest with its winner. Any `evidence` at a neighbouring λ counts too."""

    @cache
    def lead(adaptive: Point, rival: Point, goal: Goal) -> Lead:
        return Lead.of(folder, rival, adaptive, goal.lam)

    def winner(contest: Comparison) -> Point:
        adaptive, rival, goal = contest.adaptive, contest.rival, contest.goal
        if adaptive is None or rival is None:
            return rival or contest.winner
        own = lead(adaptive, rival, goal)
        if keeps_earlier_choice(points):
            return adaptive if own.rows.mean() < -standard_error(own.rows, own.groups)[0] else rival
        near = (c for c in evidence if c is not contest and _are_neighbours(c.goal, goal))
        leads = [lead(c.adaptive, c.rival, c.goal) for c in near if c.adaptive and c.rival]
        is_no_worse = all(np.less_equal(rival.standing, adaptive.standing))
        is_no_worse &= not reported_task(rival.trial.problem).few_rows_decide
        wins = own.is_tie or (rival.method in _HARDLY_TUNED and is_no_worse) or own.holds(leads)
        return rival if wins else adaptive

    return [replace(contest, winner=winner(contest)) for contest in contests]


def _are_neighbours(one: Goal, other: Goal) -> bool:
    low, high = sorted((one.lam, other.lam))
    return one.mean_budget is None and other.mean_budget is None and high <= _NEAR * low


def _training(point: Point) -> tuple[object, ...]:
    """What seeds share. One that a scheduler stopped is not like one that ran on."""
    return point.method, point.variant, point.trial.stopped_at


def _knee(folder: RunFolder, comparisons: Sequence[Comparison]) -> Comparison:
    """The cheapest winner whose validation error is about as low as any winner's."""
    by_cost = sorted(comparisons, key=lambda c: c.winner.cost("validation"))
    lowest = min(by_cost, key=lambda c: c.winner.error("validation"))
    blind = lowest.winner.trial.problem.nothing.validation.error.value
    slack = _KNEE_SLACK * (blind - lowest.winner.error("validation"))
    for comparison in by_cost:
        gaps, groups = paired_rows(folder, comparison.winner, lowest.winner, "validation", 0.0)
        if gaps.mean() <= max(slack, standard_error(gaps, groups)[0]):
            return comparison
    return lowest


def paired_rows(
    folder: RunFolder, first: Point, second: Point, split: Split, lam: float
) -> tuple[Floats, Ints | None]:
    """Each row's objective under `first` less that under `second`, and the rows' groups."""
    one, other = first.rows(folder, split), second.rows(folder, split)
    largest = first.trial.problem.largest_price
    return objective(one.losses - other.losses, one.costs - other.costs, lam, largest), one.groups
