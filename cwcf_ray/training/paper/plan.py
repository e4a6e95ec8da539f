"""The paper's Table A.1, a preset for a CPU, and the schedules that they describe."""

import math
from dataclasses import dataclass, replace
from typing import Annotated, Literal

from pydantic import Field, NonNegativeInt, PositiveFloat, PositiveInt

from cwcf_ray.settings.base import Share
from cwcf_ray.training.learner import Schedule


@dataclass(frozen=True)
class PaperPlan:
    """A user can set each of these. The defaults are Table A.1's MiniBooNE column."""

    preset: Literal["cpu", "miniboone", "forest", "cifar"] = "miniboone"
    layers: NonNegativeInt = 3
    width: PositiveInt = 128
    updates: PositiveInt = 10_000
    batch: PositiveInt = 100_000
    # Each steps once for every update.
    environments: PositiveInt = 1000
    replay_capacity: Annotated[int, Field(ge=1000)] = 2_000_000
    discount: Share = 1.0
    target_rate: Annotated[float, Field(gt=0, le=1)] = 0.01
    epsilon_start: Share = 0.5
    epsilon_end: Share = 0.05
    epsilon_updates: PositiveInt = 2000
    optimiser: Literal["rmsprop", "adam"] = "rmsprop"
    learning_rate: PositiveFloat = 1e-4
    learning_rate_end: PositiveFloat = 1e-7
    decay: Literal["stepped", "cosine"] = "stepped"
    decay_updates: PositiveInt = 5000
    decay_factor: Share = 0.1
    # On a GPU alone. See docs/clusters.md.
    tf32: bool = False
    cuda_graph: bool = False

    def epsilon_at(self, update: int) -> float:
        done = min(update / self.epsilon_updates, 1)
        return self.epsilon_start + done * (self.epsilon_end - self.epsilon_start)

    def learning_rate_at(self, update: int) -> float:
        if self.decay == "cosine":
            factor = (1 + math.cos(math.pi * min(update / self.updates, 1))) / 2
        else:
            factor = self.decay_factor ** (update // self.decay_updates)
        return max(self.learning_rate * factor, self.learning_rate_end)

    def schedule(self, features: int) -> Schedule:
        # Large enough to hide an actor call, and small enough to keep shards current.
        per_iteration = max(1, min(32, self.updates // 50), min(128, self.updates // 1000))
        iterations = math.ceil(self.updates / per_iteration)
        # Long enough for even the longest episode to end, so that replay is never empty.
        one_episode_each = self.environments * (features + 1)
        return Schedule(
            iterations=iterations,
            updates_per_iteration=per_iteration,
            steps_per_iteration=per_iteration * self.environments,
            prefill_steps=max(
                one_episode_each, min(self.replay_capacity, self.updates * self.batch // 100)
            ),
            samples_per_update=self.batch,
            environments=self.environments,
            replay_capacity=self.replay_capacity,
            iterations_per_evaluation=max(1, min(iterations // 25, 2000 // per_iteration)),
        )


_FOREST = PaperPlan(
    preset="forest",
    width=256,
    updates=500_000,
    replay_capacity=3_000_000,
    epsilon_start=0.7,
    epsilon_end=0.15,
    epsilon_updates=20_000,
    decay_updates=10_000,
    decay_factor=0.9,
)
_CIFAR = replace(
    _FOREST,
    preset="cifar",
    width=512,
    updates=2_000_000,
    replay_capacity=500_000,
    epsilon_start=1.0,
    epsilon_end=0.1,
    epsilon_updates=100_000,
    learning_rate=1e-6,
    learning_rate_end=3e-7,
)
_CPU = PaperPlan(
    preset="cpu",
    updates=20_000,
    batch=512,
    environments=512,
    replay_capacity=1_000_000,
    target_rate=0.02,
    epsilon_start=1.0,
    epsilon_end=0.1,
    optimiser="adam",
    learning_rate=1e-3,
    learning_rate_end=1e-5,
    decay="cosine",
)
PRESETS = {plan.preset: plan for plan in (PaperPlan(), _FOREST, _CIFAR, _CPU)}
