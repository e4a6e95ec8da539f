"""Where policies play: batches of episodes that step together."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any, Literal, NamedTuple, Protocol, TypeAlias

import gymnasium
import numpy as np
from gymnasium import spaces

from cwcf_ray.core.arrays import Bools, Floats, Ints
from cwcf_ray.core.errors import CwcfError
from cwcf_ray.gating.policy.layouts import is_image
from cwcf_ray.gating.policy.teacher import GymEnv, Observations

# No episode serves two purposes.
Purpose: TypeAlias = Literal["train", "validation", "test"]
PURPOSES: tuple[Purpose, ...] = ("train", "validation", "test")


class Sizes(NamedTuple):
    """How much work suits an environment, unless the user says."""

    demonstration_steps: int
    updates: int
    update_batch: int
    episodes: int
    calibration_episodes: int
    episode_batch: int


_IMAGE_SIZES = Sizes(40_000, 6000, 64, 20, 14, 10)
_VECTOR_SIZES = Sizes(20_000, 2000, 128, 20, 40, 10)


class EpisodeBatch(Protocol):
    def observe(self) -> tuple[Observations, Bools | None]:
        """What the unfinished episodes see, and their legal actions if not all are."""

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

    @abstractmethod
    def start(self, purpose: Purpose, seed: int, numbers: range) -> EpisodeBatch:
        """Begin these episodes. The same arguments always give the same ones."""

    @abstractmethod
    def identity(self) -> dict[str, Any]:
        """What tells this environment from another."""

    def available(self, purpose: Purpose) -> float:
        """How many distinct episodes there are."""
        return math.inf


def checked(env: GymEnv, max_steps: int) -> GymEnv:
    """The environment with array observations and a limit on its length."""
    if not isinstance(env.action_space, spaces.Discrete):
        raise CwcfError(
            f"Gating needs a discrete action space, but this one is {env.action_space}."
        )
    if first := int(env.action_space.start):
        from_zero: spaces.Space[Any] = spaces.Discrete(int(env.action_space.n))
        env = gymnasium.wrappers.TransformAction(env, lambda action: action + first, from_zero)
    space = env.observation_space
    if not isinstance(space, spaces.Box):
        if not space.is_np_flattenable:
            raise CwcfError(f"Observations of {space} have no fixed size, which a network needs.")
        env = gymnasium.wrappers.FlattenObservation(env)
        env = gymnasium.wrappers.DtypeObservation(env, np.float32)
    return gymnasium.wrappers.TimeLimit(env, max_steps)


def shapes_of(env: GymEnv) -> tuple[tuple[int, ...], int]:
    """The shape of a checked environment's observation, and its number of actions."""
    assert isinstance(env.action_space, spaces.Discrete)
    return tuple(env.observation_space.shape or ()), int(env.action_space.n)


class GymEnvironment(Environment):
    def __init__(self, name: str, make: Callable[[], GymEnv], max_steps: int) -> None:
        self._name, self._make, self._max_steps = name, make, max_steps
        # Kept between batches, as an emulator is slow to load.
        self._envs = [checked(make(), max_steps)]
        self.observation, self.actions = shapes_of(self._envs[0])
        self.reads = math.prod(self.observation)
        self.has_images = is_image(self.observation)
        self.sizes = _IMAGE_SIZES if self.has_images else _VECTOR_SIZES

    def __getstate__(self) -> dict[str, Any]:
        return {**self.__dict__, "_envs": []}

    def identity(self) -> dict[str, Any]:
        return {"env": self._name, "observation": self.observation, "actions": self.actions}

    def start(self, purpose: Purpose, seed: int, numbers: range) -> EpisodeBatch:
        while len(self._envs) < len(numbers):
            self._envs.append(checked(self._make(), self._max_steps))
        seeds = [episode_seed(purpose, seed, number) for number in numbers]
        return _GymEpisodes(self._envs[: len(numbers)], seeds)


def episode_seed(purpose: Purpose, seed: int, number: int) -> int:
    return int(np.random.SeedSequence([PURPOSES.index(purpose), seed, number]).generate_state(1)[0])


class _GymEpisodes:
    def __init__(self, envs: list[GymEnv], seeds: list[int]) -> None:
        self._envs = envs
        self._seen = [env.reset(seed=seed) for env, seed in zip(envs, seeds, strict=True)]

    def observe(self) -> tuple[Observations, Bools | None]:
        observations, infos = zip(*self._seen, strict=True)
        if not all("action_mask" in info for info in infos):
            return np.stack(observations), None
        return np.stack(observations), np.array([info["action_mask"] for info in infos], bool)

    def step(self, actions: Ints) -> tuple[Floats, Bools]:
        results = [env.step(int(a)) for env, a in zip(self._envs, actions, strict=True)]
        going = np.array([not (ended or cut) for _, _, ended, cut, _ in results])
        self._envs = [self._envs[index] for index in np.flatnonzero(going)]
        self._seen = [(results[index][0], results[index][4]) for index in np.flatnonzero(going)]
        return np.array([float(result[1]) for result in results]), going

    def measures(self) -> dict[str, Floats]:
        return {}
