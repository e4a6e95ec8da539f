"""Everything that the fast recipe settles before it trains."""

import math
from dataclasses import dataclass
from typing import Annotated, Literal, TypeAlias

import numpy as np
from pydantic import Field, NonNegativeFloat, NonNegativeInt, PositiveFloat, PositiveInt

from cwcf_ray.core.arrays import Floats
from cwcf_ray.problem.problem import Problem
from cwcf_ray.settings.base import Share
from cwcf_ray.training.fast import defaults
from cwcf_ray.training.learner import Schedule
from cwcf_ray.training.recipe import Training

Scaling: TypeAlias = Literal["standard", "quantile", "blended", "stepped"]
_Part: TypeAlias = Annotated[float, Field(gt=0, le=1)]
_NotAll: TypeAlias = Annotated[float, Field(ge=0, lt=1)]
# The training rows are dealt into so many folds.
FOLDS = 4


@dataclass(frozen=True)
class FastPlan:
    """A user can set each of these. docs/fast-recipe.md says what they do."""

    updates: PositiveInt
    # Whether `updates` is final. If not, the effort multiplies it.
    exact_updates: bool
    stall: _Part
    shortlist: PositiveInt
    calibrate: bool
    optimiser: Literal["soap", "adam"]
    target_rate: _Part
    tf32: bool
    cuda_graph: bool

    # The predictor.
    members: Annotated[int, Field(ge=1, le=FOLDS + 1)]
    width: PositiveInt
    layers: PositiveInt
    batch: PositiveInt
    learning_rate: PositiveFloat
    weight_decay: NonNegativeFloat
    scaling: Scaling
    frequencies: tuple[PositiveFloat, ...]
    cuts: NonNegativeInt
    cut_size: NonNegativeFloat
    noise: NonNegativeFloat
    graded_noise: bool
    soft_labels: Share
    made_rows: _NotAll
    own_rows: Share
    focus: bool
    refit: _NotAll

    # The planner. Its batch is windows of consecutive steps, which share their inner states.
    planner_width: PositiveInt
    planner_rate: PositiveFloat
    planner_decay: NonNegativeFloat
    windows: Annotated[int, Field(gt=0, multiple_of=FOLDS)]
    window_steps: PositiveInt
    discount: Share
    price_power: Share
    label_rewards: Share
    all_targets: bool

    # Episodes.
    epsilon: Share
    patience: PositiveFloat
    first_length: Annotated[float, Field(ge=1)]
    warm_start: bool
    warm_start_until: _Part
    random_starts: bool
    given_share: Share
    withheld_share: Share
    failing_share: Share

    # Whether trees may have a share in the answer.
    trees: bool = True
    # Whether products are in bfloat16 on a CPU that has it. A release's checkpoint had none.
    bfloat16: bool = False
    # Where the values that the user didn't set came from.
    preset: defaults.Preset = "usual"

    @property
    def judges(self) -> slice:
        """The members whose beliefs reward the planner: one that never saw the row, if possible."""
        return slice(1, FOLDS + 1) if self.members > FOLDS else slice(0, 1)

    def is_refitting(self, update: int) -> bool:
        return bool(self.refit) and update >= (1 - self.refit) * self.updates

    def rate_factor(self, update: int) -> float:
        """A short warm-up, and then a straight line down."""
        warm = min(1, (update + 1) / min(50, math.ceil(self.updates / 10)))
        return warm * max(0.01, 1 - update / self.updates)

    def planner_factor(self, update: int) -> float:
        """The planner waits until the predictor is worth planning with."""
        return self.rate_factor(update) if update >= 0.02 * self.updates else 0

    def warm_start_share(self, update: int) -> float:
        """The warm start steers every environment for a while, and then ever fewer."""
        until = self.warm_start_until if self.warm_start else 0.05
        return min(1, max(0, 2 - 2 * update / self.updates / until))

    def schedule(self, features: int) -> Schedule:
        per_iteration = max(1, min(16, self.updates // 50))
        iterations = math.ceil(self.updates / per_iteration)
        steps = 3 * self.windows
        environments = min(1024, per_iteration * steps)
        capacity = max(100_000, min(400_000, self.updates * steps // 4))
        return Schedule(
            iterations=iterations,
            updates_per_iteration=per_iteration,
            steps_per_iteration=per_iteration * steps,
            prefill_steps=max(
                environments * min(features + 1, 40), min(capacity, 30 * self.updates)
            ),
            samples_per_update=self.batch + self.windows * self.window_steps,
            environments=environments,
            replay_capacity=capacity,
            iterations_per_evaluation=max(1, iterations // 10),
        )


def settled_plan(
    meta_features: defaults.MetaFeatures, training: Training, *, hard_budget: bool
) -> FastPlan:
    """The defaults for the table and the effort, under whatever the user has set."""
    given = training.settings.model_dump(exclude_none=True)
    preset, lead = given.get("preset", meta_features.preset), meta_features.lead
    usual = defaults.PRESETS[preset] | {
        "preset": preset,
        "shortlist": defaults.shortlist_for(meta_features.rows),
        "made_rows": defaults.synthetic_share(lead),
    }
    usual |= defaults.WITH_MANY_CLASSES if meta_features.classes >= defaults.MANY_CLASSES else {}
    usual |= defaults.WITH_A_BETTER_MODEL if lead > defaults.LARGE_LEAD else {}
    usual |= defaults.UNDER_A_HARD_BUDGET if hard_budget else {}
    usual["updates"] *= defaults.UPDATES_IF_FEATURES_MAY_FAIL if training.may_fail else 1
    # More time goes into wider networks as well as more updates, if the rows can fill them.
    widening = max(1, training.effort) ** (0.35 * (meta_features.rows >= defaults.MANY_ROWS))
    usual["updates"] /= widening
    usual |= {name: 16 * round(usual[name] * widening / 16) for name in ("width", "planner_width")}
    chosen = usual | given
    effort = 1 if given.get("exact_updates") else training.effort
    chosen |= {"updates": math.ceil(chosen["updates"] * effort), "exact_updates": True}
    return FastPlan(**chosen)


def lambdas_to_train(problem: Problem, training: Training) -> Floats:
    """Evenly spaced in log λ, from just under the smallest that is wanted to where nothing pays."""
    usual = problem.default_lambdas(fine=True)
    lowest = min(training.lambdas + (usual if training.mean_budgets else ()))
    lowest = min(max(lowest, usual[-1] / 3), usual[0] / 3) / 1.5
    return np.geomspace(lowest, usual[0], 2 + int(math.log(usual[0] / lowest, 2.5)))
