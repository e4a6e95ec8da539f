"""From what a user types to an environment, or to an object of their own making."""

import importlib.util
import sys
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import gymnasium
import numpy as np

from cwcf_ray.core.errors import CwcfError, described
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


def call(function: Callable[..., Any], name: str, *arguments: str) -> Any:
    """Whatever goes wrong in the user's code becomes one line."""
    try:
        return function(*arguments)
    except CwcfError:
        raise
    except Exception as error:
        raise CwcfError(f"{name} failed with {described(error)}") from error


def find_function(source: str) -> Callable[..., Any]:
    file, _, name = source.rpartition(":")
    if not file.endswith(".py"):
        raise CwcfError(f"Name the function too, as in {source}:FUNCTION.")
    if not Path(file).is_file():
        raise CwcfError(f"There is no file {file!r}.")
    function: Callable[..., Any] | None = getattr(call(_import, file, file), name, None)
    if not callable(function):
        raise CwcfError(f"{file} has no function {name!r}.")
    return function


def _import(file: str) -> object:
    """Leaves the file and its neighbours out of `sys.modules`.

    Their code is then sent to other nodes by value, so only the driver needs the files.
    """
    path = Path(file).resolve()
    spec = importlib.util.spec_from_file_location(f"_cwcf_{path.stem}", path)
    assert spec is not None and spec.loader is not None
    before = set(sys.modules)
    module = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
    sys.path.insert(0, str(path.parent))
    try:
        spec.loader.exec_module(module)
    finally:
        sys.path.remove(str(path.parent))
        for name in set(sys.modules) - before:
            top = path.parent / name.partition(".")[0]
            found = Path(getattr(sys.modules[name], "__file__", None) or "/")
            beside = found.is_relative_to(top) or found == top.with_suffix(".py")
            if name == spec.name or (beside and top.name != "cwcf_ray"):
                del sys.modules[name]
    return module
