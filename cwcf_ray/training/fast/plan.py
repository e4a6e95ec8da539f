"""Everything that the fast recipe settles before it trains."""

import math
from dataclasses import dataclass, replace
from typing import Literal, TypeAlias

import numpy as np
from pydantic import NonNegativeFloat, PositiveFloat, PositiveInt

from cwcf_ray.core.arrays import Floats
from cwcf_ray.problem.problem import Problem
from cwcf_ray.settings.base import Share
from cwcf_ray.training.parts import Schedule
from cwcf_ray.training.recipe import Training

Scaling: TypeAlias = Literal["standard", "quantile", "stepped"]
# Beyond so many features, trying them one at a time is too slow a way to learn their values.
WIDE = 64


@dataclass(frozen=True)
class FastChoices:
    """What a user can set. docs/fast-recipe.md says what each does."""

    updates: PositiveInt
    batch: PositiveInt
    width: PositiveInt
    layers: PositiveInt = 3
    scaling: Scaling = "standard"
    frequencies: tuple[PositiveFloat, ...] = ()
    noise: NonNegativeFloat = 0.0
    graded_noise: bool = False
    optimiser: Literal["soap", "adam"] = "soap"
    learning_rate: PositiveFloat = 1e-2
    weight_decay: NonNegativeFloat = 0.1
    # The share of the classifier's masks that keep the row which they were played on.
    own_rows: Share = 0.0
    # Whether the classifier's masks lean towards the fuller states of an episode.
    focus: bool = False
    discount: Share = 0.35
    shortlist: PositiveInt = 224
    warm_start: bool = True
    random_starts: bool = True
    calibrate: bool = True


@dataclass(frozen=True)
class FastPlan(FastChoices):
    """With what the recipe always settles for itself."""

    planner_width: int = 96
    planner_rate: float = 3e-3
    # Whether every feature gets a target in every state, from the classifier's gradient.
    # Purchases are then rewarded by the row's label, not by the belief.
    all_targets: bool = False
    # The planner's batch: so many windows of consecutive steps, which share their inner states.
    windows: int = 128
    window_steps: int = 4
    price_power: float = 1.0
    target_rate: float = 0.03
    withheld_share: float = 0.1
    epsilon: float = 0.1
    patience: float = 2.0
    # The mean number of purchases in an episode, until the planner can say when to stop.
    first_length: float = 8.0
    warm_start_until: float = 0.3
    # Each feature's share of the gain in the warm start's trees.
    importances: tuple[float, ...] = ()

    def rate_factor(self, update: int) -> float:
        """A short warm-up, and then a straight line down."""
        warm = min(1, (update + 1) / min(50, math.ceil(self.updates / 10)))
        return warm * max(0.01, 1 - update / self.updates)

    def warm_start_share(self, update: int) -> float:
        """The warm start steers every environment for a while, and then ever fewer."""
        until = self.warm_start_until if self.warm_start else 0.05
        return min(1, max(0, 2 - 2 * update / self.updates / until))

    def schedule(self, features: int) -> Schedule:
        per_round = max(1, min(16, self.updates // 50))
        rounds = math.ceil(self.updates / per_round)
        steps = 3 * self.windows
        environments = min(1024, per_round * steps)
        capacity = max(100_000, min(400_000, self.updates * steps // 4))
        return Schedule(
            rounds=rounds,
            updates_per_round=per_round,
            steps_per_round=per_round * steps,
            prefill_steps=max(
                environments * min(features + 1, 40), min(capacity, 30 * self.updates)
            ),
            samples_per_update=self.batch + self.windows * self.window_steps,
            environments=environments,
            replay_capacity=capacity,
            rounds_per_evaluation=max(1, rounds // 12),
        )


def effective_rows(problem: Problem) -> int:
    """Kish's count of the training rows. Where a rare class has half the say, they are few."""
    rows = problem.data.train
    say = rows.weighted(problem.spec.target.sampling_weights(rows))
    return round(float(say.sum() ** 2 / np.square(say).sum()))


def table_size(problem: Problem) -> float:
    """0 for a thousand effective rows or fewer, and 1 from thirty thousand on."""
    return float(np.clip(math.log(effective_rows(problem) / 1000, 30), 0, 1))


def sized_plan(problem: Problem, training: Training) -> FastPlan:
    """What follows from the table's size and the effort alone, under the user's own values."""
    rows, features = effective_rows(problem), len(problem.spec.prices)
    size = table_size(problem)
    usual_updates = (1500 + 3000 * size**2) * max(1, rows / 200_000) ** 0.25
    # More time goes into wider networks as well as more updates, if the rows can fill them.
    widening = max(1, training.effort) ** (0.35 * size)
    # The gradient's targets rest on labels, which a small table's planner would learn by heart.
    all_targets = features > WIDE and rows > 10_000
    limited = problem.spec.hard_budget is not None
    plan = FastPlan(
        updates=math.ceil(usual_updates / widening * training.effort),
        batch=256 * 2 ** int(2.3 * size),
        width=32 * round(max(2 + 2 * size, 3 * (problem.spec.target.outputs > 4)) * widening),
        planner_width=32 * round(3 * widening),
        all_targets=all_targets,
        # Where each feature says little, a hard row needs many times the usual purchases.
        patience=8.0 if all_targets else FastPlan.patience,
        # Under a hard budget, what counts is all that the budget buys, not the next step's bargain.
        price_power=0.0 if limited else 1.0,
        discount=0.9 if limited else FastPlan.discount,
        first_length=min(16, max(6, math.sqrt(features))),
    )
    return under_settings(plan, training)


def under_settings(plan: FastPlan, training: Training) -> FastPlan:
    """Whatever the user has set wins."""
    given = training.settings.model_dump(exclude_none=True)
    if "updates" in given:
        given["updates"] = math.ceil(given["updates"] * training.effort)
    return replace(plan, **given)


def lambdas_to_train(problem: Problem, training: Training) -> Floats:
    """Evenly spaced in log λ, from just under the smallest that is wanted to where nothing pays."""
    usual = problem.default_lambdas(fine=True)
    lowest = min(training.lambdas + (usual if training.mean_budgets else ()))
    lowest = min(max(lowest, usual[-1] / 3), usual[0] / 3) / 1.5
    return np.geomspace(lowest, usual[0], 2 + int(math.log(usual[0] / lowest, 2.5)))
