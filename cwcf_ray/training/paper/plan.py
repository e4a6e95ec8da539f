"""The paper's Table A.1, a preset for a CPU, and the schedules that they describe."""

import math
from dataclasses import dataclass, replace

from cwcf_ray.settings.recipes import PaperSettings


@dataclass(frozen=True)
class PaperPlan:
    """`PaperSettings` with nothing left open. The defaults are Table A.1's MiniBooNE column."""

    preset: str = "miniboone"
    layers: int = 3
    width: int = 128
    updates: int = 10_000
    batch: int = 100_000
    # Each steps once for every update.
    environments: int = 1000
    replay_capacity: int = 2_000_000
    discount: float = 1.0
    target_rate: float = 0.01
    epsilon_start: float = 0.5
    epsilon_end: float = 0.05
    epsilon_updates: int = 2000
    optimiser: str = "rmsprop"
    learning_rate: float = 1e-4
    learning_rate_end: float = 1e-7
    decay: str = "stepped"
    decay_updates: int = 5000
    decay_factor: float = 0.1

    def epsilon_at(self, update: int) -> float:
        done = min(update / self.epsilon_updates, 1)
        return self.epsilon_start + done * (self.epsilon_end - self.epsilon_start)

    def learning_rate_at(self, update: int) -> float:
        if self.decay == "cosine":
            factor = (1 + math.cos(math.pi * min(update / self.updates, 1))) / 2
        else:
            factor = self.decay_factor ** (update // self.decay_updates)
        return max(self.learning_rate * factor, self.learning_rate_end)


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


def make_plan(settings: PaperSettings, effort: float) -> PaperPlan:
    """The preset, its schedules stretched to the run's length, under the user's own values."""
    preset = PRESETS[settings.preset or "cpu"]
    updates = math.ceil((settings.updates or preset.updates) * effort)
    stretch = updates / preset.updates
    stretched = replace(
        preset,
        updates=updates,
        epsilon_updates=math.ceil(preset.epsilon_updates * stretch),
        decay_updates=math.ceil(preset.decay_updates * stretch),
    )
    return replace(stretched, **settings.model_dump(exclude_none=True, exclude={"updates"}))
