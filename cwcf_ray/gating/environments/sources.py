"""From what a user types to an environment, or to an object of their own making."""

from collections.abc import Callable
from functools import partial

import gymnasium
import numpy as np

from cwcf_ray.core.user_code import call, find_function
from cwcf_ray.gating.environments.atari import Atari, require_atari
from cwcf_ray.gating.environments.environment import GymEnvironment
from cwcf_ray.gating.environments.example import Junctions
from cwcf_ray.gating.policy.teacher import GymEnv
from cwcf_ray.settings.gate import EXAMPLE


def is_code(source: str) -> bool:
    return source.endswith(".py") or source.rpartition(":")[0].endswith(".py")


def find_environment(source: str) -> Callable[[], GymEnv]:
    """`source` is a Gymnasium id, atari:GAME, FILE.py:FUNCTION or the built-in example."""
    if source == EXAMPLE:
        return Junctions
    if source.startswith("atari:"):
        return partial(Atari, source.removeprefix("atari:"))
    if is_code(source):
        return find_function(source)
    if source.startswith("ALE/"):
        require_atari()
        source = f"ale_py:{source}"
    return partial(gymnasium.make, source, disable_env_checker=True)


def open_environment(name: str, make: Callable[[], GymEnv], max_steps: int) -> GymEnvironment:
    """Makes the environment and takes one step in it, so that a fault shows before any work."""

    def try_out() -> GymEnvironment:
        environment = GymEnvironment(name, make, max_steps)
        episodes = environment.start("train", 0, range(1))
        _, legal = episodes.observe()
        episodes.step(np.zeros(1, int) if legal is None else legal.argmax(axis=1))
        return environment

    environment: GymEnvironment = call(try_out, f"The environment {name}")
    return environment
