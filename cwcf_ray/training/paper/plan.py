"""The paper's Table A.1, two presets for a CPU, and the schedules that they describe."""

import math
from dataclasses import dataclass, replace
from typing import Annotated, Literal

from pydantic import Field, NonNegativeFloat, NonNegativeInt, PositiveFloat, PositiveInt

from cwcf_ray.settings.base import Share
from cwcf_ray.training.learner import Schedule

NEED_DUELING = (
    "pretraining",
    "frequencies",
    "fresh_rows",
    "noise",
    "noise_decay",
    "softness",
    "ranking_discount",
)


@dataclass(frozen=True)
class PaperPlan:
    """A user can set each of these. The defaults are Table A.1's MiniBooNE column."""

    preset: Literal["cpu", "plain", "miniboone", "forest", "cifar"] = "miniboone"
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
    optimiser: Literal["rmsprop", "adam", "soap"] = "rmsprop"
    learning_rate: PositiveFloat = 1e-4
    learning_rate_end: PositiveFloat = 1e-7
    decay: Literal["stepped", "cosine"] = "stepped"
    decay_updates: PositiveInt = 5000
    decay_factor: Share = 0.1
    weight_decay: NonNegativeFloat = 0.0
    # Training ends once this share of its updates has brought no better validation J.
    patience: Annotated[float, Field(gt=0, le=1)] = 1.0
    # Whether SOAP's and the dueling heads' products are in bfloat16, on a CPU that has it.
    bfloat16: bool = False
    dueling: bool = False
    # These need dueling heads. See docs/method.md.
    pretraining: Annotated[float, Field(ge=0, lt=1)] = 0.0
    frequencies: tuple[PositiveFloat, ...] = ()
    fresh_rows: Share = 0.0
    noise: NonNegativeFloat = 0.0
    # The share of the noise that is left from halfway through.
    noise_decay: Share = 0.125
    softness: PositiveFloat = 0.25
    ranking_discount: Share = 0.3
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

    def noise_at(self, update: int) -> float:
        """It falls, so that validation rows choose how much detail the network kept has learned."""
        return float(self.noise * self.noise_decay ** min(2 * update / self.updates, 1))

    def is_pretraining(self, update: int) -> bool:
        return self.dueling and update < self.pretraining * self.updates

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
# The paper's network and loss, sized for a CPU.
_PLAIN = PaperPlan(
    preset="plain",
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
_CPU = replace(
    _PLAIN,
    preset="cpu",
    updates=8000,
    batch=1024,
    environments=1024,
    replay_capacity=200_000,
    epsilon_end=0.02,
    optimiser="soap",
    learning_rate=1e-2,
    weight_decay=0.07,
    patience=0.35,
    bfloat16=True,
    dueling=True,
    pretraining=0.12,
    frequencies=(1.5, 3.0, 6.0),
    fresh_rows=0.9,
    noise=0.3,
)
PRESETS = {plan.preset: plan for plan in (PaperPlan(), _FOREST, _CIFAR, _PLAIN, _CPU)}
