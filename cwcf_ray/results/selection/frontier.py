"""A sweep's operating points, and which of them validation rows choose."""

import math
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

from cwcf_ray.problem.objective import objective
from cwcf_ray.results.metrics.live_estimate import RowResults
from cwcf_ray.results.metrics.scores import Scores
from cwcf_ray.results.selection.choice import ROUNDING, Goal
from cwcf_ray.results.trials.records import (
    PointResult,
    ProblemFacts,
    Split,
    TrialResult,
    latest_protocol,
    read_rows,
)
from cwcf_ray.settings.baselines import BASELINE_NAMES, OWN_MODEL
from cwcf_ray.storage.folder import RunFolder

NOTHING = "nothing"
# The baselines that the verdict compares with, the simpler first.
RIVALS = ("subset", "waterfall")
# Those that buy everything, and show the accuracy to match.
REFERENCES = ("network", OWN_MODEL)
PROTOCOL = "protocol"
# The method and the trial's key of the policy that wrote a log, in a sweep on that log.
RUNNING = "running"
_BASELINES = (*BASELINE_NAMES, OWN_MODEL, PROTOCOL)
# In cross-validation, stands for whichever policy a fold recommended.
RECOMMENDED = "recommended"
# The same, with gaps found only on ordering.
ON_ORDERING = "on ordering"


@dataclass(frozen=True, eq=False)
class Point:
    trial: TrialResult
    # Its place among the trial's points. None is buying nothing.
    index: int | None
    # A protocol that a later one replaced. It is kept, but only the latest has a flowchart.
    is_replaced: bool = False

    @property
    def result(self) -> PointResult:
        return self.trial.problem.nothing if self.index is None else self.trial.points[self.index]

    @property
    def method(self) -> str:
        return NOTHING if self.index is None else self.trial.method

    @property
    def variant(self) -> str:
        """Points that agree in this, their method and their λ differ only by their seeds."""
        number = {} if self.sample is None else {"sample": self.sample}
        return "" if self.index is None else named_values(self.trial.variant | number)

    @property
    def sample(self) -> int | None:
        return None if self.index is None else self.trial.sample

    @property
    def is_outside(self) -> bool:
        return self.index is not None and self.trial.outside

    @property
    def is_running(self) -> bool:
        return self.is_outside and self.trial.key == RUNNING

    @property
    def keeps_limits(self) -> bool:
        problem, waiting = self.trial.problem, self.result.validation.waiting
        budget, latency = problem.hard_budget, problem.limits and problem.limits.max_latency
        if latency is not None and waiting and (waiting.largest_latency or 0) > latency * ROUNDING:
            return False
        # Prerequisites may take a model on all features beyond the limit on rounds.
        rounds = problem.limits and problem.limits.max_rounds
        if rounds and waiting and waiting.largest_rounds > rounds:
            return False
        return budget is None or self.result.validation.largest_cost <= budget * ROUNDING

    @property
    def is_on_offer(self) -> bool:
        """Whether a report may advise putting it to work."""
        return (self.result.policy is not None or self.index is None) and not self.is_replaced

    @property
    def in_unexplored(self) -> list[int]:
        """The features that it buys which the records hardly ever have for some cases."""
        features = self.trial.problem.features
        return [u.feature for u in self.result.usage.features if features[u.feature].unexplored]

    @property
    def is_extrapolated(self) -> bool:
        """A model that is no policy reads those features for such cases too."""
        return bool(self.in_unexplored) and not (self.result.policy or self.trial.outside)

    @property
    def barred(self) -> list[int]:
        """A policy doesn't."""
        uses = self.result.usage.features if self.result.policy else ()
        unexplored = set(self.in_unexplored)
        return [use.feature for use in uses if use.feature in unexplored and use.share < 1]

    @property
    def is_adaptive(self) -> bool:
        return is_recipe(self.method) and not self.is_outside

    @property
    def standing(self) -> tuple[float, float, float]:
        return self.error("validation"), self.cost("validation"), self.trial.problem.largest_price

    @property
    def live(self) -> Scores:
        """On the test rows as live cases will meet them: with gaps found only on ordering."""
        return self.result.on_ordering.test if self.result.on_ordering else self.result.test

    @property
    def behaviour(self) -> tuple[object, ...]:
        """Equal for points that bought and answered alike on test rows, whatever their methods."""
        test, uses = self.result.test, self.result.usage.features
        figures = test.error.value, test.cost.value, self.error("on_ordering")
        bought = frozenset((use.feature, use.share) for use in uses)
        return test.cells, bought, *(round(figure, 12) for figure in figures)

    def scores(self, split: Split) -> Scores:
        if split == "on_ordering":
            return self.live
        return self.result.validation if split == "validation" else self.result.test

    def rows(self, folder: RunFolder, split: Split) -> RowResults:
        split = "test" if split == "on_ordering" and not self.result.on_ordering else split
        return read_rows(folder, self.trial.key, self.index, split)

    def error(self, split: Split) -> float:
        return self.scores(split).error.value

    def cost(self, split: Split) -> float:
        return self.scores(split).cost.value

    def objective(self, split: Split, lam: float) -> float:
        return objective(self.error(split), self.cost(split), lam, self.trial.problem.largest_price)


def named_values(values: Mapping[str, object]) -> str:
    return " ".join(f"{name}={value}" for name, value in values.items())


def collect_points(trials: Sequence[TrialResult]) -> list[Point]:
    """Every point, by method and then from the largest λ, with buying nothing last."""
    trials = _versions_apart(trials)
    current = None, latest_protocol(trials)
    every = (Point(t, i, t.protocol not in current) for t in trials for i in range(len(t.points)))
    distinct: dict[tuple[object, ...], Point] = {}
    for point in every:
        # A trial that extends a run can make a point again, and a time cap can make it differ.
        identity = _identity(point)
        rival = distinct.get(identity)
        if rival is None or point.error("validation") < rival.error("validation"):
            distinct[identity] = point

    def place(point: Point) -> tuple[object, ...]:
        result, cost = point.result, point.cost("validation")
        rank = _BASELINES.index(point.method) if point.method in _BASELINES else -1
        budget = -1 if result.mean_budget is None else result.mean_budget
        # Ties go to the earlier, so a sample that was stopped comes late.
        training = (
            point.trial.stopped_at is not None,
            point.sample or 0,
            point.variant,
            point.trial.seed,
        )
        return point.is_outside, rank, point.method, budget, -(result.lam or 0), *training, cost

    return [*sorted(distinct.values(), key=place), Point(trials[0], None)]


def _versions_apart(trials: Sequence[TrialResult]) -> list[TrialResult]:
    """Where a run has several versions of a recipe, each is a variant, so seeds are never mixed."""
    versions = Counter(method for method, _ in {(t.method, t.recipe_version) for t in trials})
    return [
        trial.model_copy(update={"variant": trial.variant | {"version": trial.recipe_version}})
        if versions[trial.method] > 1
        else trial
        for trial in trials
    ]


def _identity(point: Point) -> tuple[object, ...]:
    result = point.result
    if point.method == PROTOCOL:
        return (result.policy,)
    if point.method == "subset":
        return result.detail, frozenset(use.feature for use in result.usage.features)
    return point.method, point.trial.seed, point.variant, result.model_copy(update={"policy": None})


def of_method(points: Iterable[Point], *methods: str) -> list[Point]:
    return [point for point in points if point.method in methods]


def of_recipes(points: Iterable[Point]) -> list[Point]:
    return [point for point in points if point.is_adaptive]


def is_recipe(method: str) -> bool:
    """Told by the name alone, so that a run can be reported without its recipe's code."""
    return method not in (*_BASELINES, NOTHING, RECOMMENDED, ON_ORDERING)


def list_goals(points: Sequence[Point], mean_budgets: Iterable[float]) -> list[Goal]:
    """The recipe's λ from the largest, then the mean budgets from the smallest."""
    results = [point.result for point in of_recipes(points)]
    lambdas = {result.own_lambda for result in results if result.own_lambda is not None}
    budgets = {result.mean_budget for result in results if result.mean_budget is not None}
    budgets.update(mean_budgets, *(point.trial.mean_budgets for point in points))
    return [
        *(Goal(lam) for lam in sorted(lambdas, reverse=True)),
        *(Goal(mean_budget=budget) for budget in sorted(budgets)),
    ]


def total_goal(problem: ProblemFacts) -> Goal | None:
    """The λ at which the objective is the total of mistakes and prices, if they share a unit."""
    return None if problem.loss_unit is None else Goal(problem.largest_price / problem.loss_unit)


def pareto(points: Iterable[Point]) -> list[Point]:
    """Those that no other beats on both validation cost and error, cheapest first."""

    def figures(point: Point) -> tuple[float, float]:
        return round(point.cost("validation"), 12), round(point.error("validation"), 12)

    front: list[Point] = []
    for point in sorted((p for p in points if p.keeps_limits), key=figures):
        last = figures(front[-1]) if front else (0.0, math.inf)
        if figures(point)[1] < last[1] or figures(point) == last:
            front.append(point)
    return front
