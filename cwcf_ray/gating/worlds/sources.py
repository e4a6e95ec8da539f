"""From what a user types to an environment, or to an object of their own making."""

from collections.abc import Callable
from functools import partial

import gymnasium
import numpy as np

from cwcf_ray.core.user_code import call, find_function
from cwcf_ray.gating.policy.teacher import Environment
from cwcf_ray.gating.worlds.atari import Atari, require_atari
from cwcf_ray.gating.worlds.example import Junctions
from cwcf_ray.gating.worlds.world import GymWorld
from cwcf_ray.settings.gate import EXAMPLE


def is_code(source: str) -> bool:
    return source.endswith(".py") or source.rpartition(":")[0].endswith(".py")


def find_environment(source: str) -> Callable[[], Environment]:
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


def open_world(name: str, make: Callable[[], Environment], max_steps: int) -> GymWorld:
    """Makes the environment and takes one step in it, so that a fault shows before any work."""

    def try_out() -> GymWorld:
        world = GymWorld(name, make, max_steps)
        episodes = world.start("train", 0, range(1))
        _, legal = episodes.observe()
        episodes.step(np.zeros(1, int) if legal is None else legal.argmax(axis=1))
        return world

    world: GymWorld = call(try_out, f"The environment {name}")
    return world
