"""Where policies play: batches of episodes that step together."""

import math
from abc import ABC, abstractmethod
from collections.abc import Iterable
from typing import Any, Literal, NamedTuple, Protocol, TypeAlias, get_args

import numpy as np

from cwcf_ray.core.arrays import Bools, Floats, Ints
from cwcf_ray.gating.policy.distributions import masked
from cwcf_ray.gating.policy.teacher import Observations

# Observations, and their legal actions if not all are.
Observed: TypeAlias = tuple[Observations, Bools | None]
# No episode serves two purposes.
Purpose: TypeAlias = Literal["train", "validation", "test"]


class Sizes(NamedTuple):
    """How much work suits an environment, unless the user says."""

    demonstration_steps: int
    updates: int
    update_batch: int
    episodes: int
    calibration_episodes: int
    episode_batch: int


class EpisodeBatch(Protocol):
    def observe(self) -> Observed:
        """What the unfinished episodes see."""

    def step(self, actions: Ints) -> tuple[Floats, Bools]:
        """Their rewards, and which of them go on."""

    def measures(self) -> dict[str, Floats]:
        """Whatever else is reported of each episode, once all have ended."""


class Environment(ABC):
    observation: tuple[int, ...]
    actions: int
    # How many of a flat observation's first entries the cheap network reads.
    reads: int
    has_images = False
    sizes: Sizes
    # How many distinct episodes there are to calibrate on, and to report on.
    validation_episodes = test_episodes = math.inf

    @abstractmethod
    def start(self, purpose: Purpose, seed: int, numbers: range) -> EpisodeBatch:
        """Begin these episodes. The same arguments always give the same ones."""

    @abstractmethod
    def identity(self) -> dict[str, Any]:
        """What tells this environment from another."""

    def floor_score(self, seed: int, episodes: int) -> float:
        """From where a score counts: zero, or a random player's mean score if that is less."""
        batch, random = self.start("validation", seed, range(episodes)), np.random.default_rng(seed)
        total, live = 0.0, episodes
        while live:
            actions = masked(random.random((live, self.actions)), batch.observe()[1]).argmax(axis=1)
            rewards, going = batch.step(actions)
            total, live = total + rewards.sum(), int(going.sum())
        return min(0.0, float(total / episodes))

    def own_code(self) -> dict[str, Any]:
        """What may be the user's own, for `Run.keep_code`."""
        return {}


def episode_seed(purpose: Purpose, seed: int, number: int) -> int:
    entropy = [get_args(Purpose).index(purpose), seed, number]
    return int(np.random.SeedSequence(entropy).generate_state(1)[0])


def stacked(states: Iterable[Observed]) -> Observed:
    """Single states as one batch."""
    observations, masks = zip(*states, strict=True)
    unmasked = any(mask is None for mask in masks)
    return np.stack(observations), None if unmasked else np.array(masks, bool)
