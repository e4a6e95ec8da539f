"""Choose the cheap network's shape by the time that it takes here, beside the teacher's."""

import timeit
from collections.abc import Callable, Sequence
from functools import partial

import numpy as np
import torch
from threadpoolctl import threadpool_limits

from cwcf_ray.gating.environments.environment import Environment
from cwcf_ray.gating.policy import layouts
from cwcf_ray.gating.policy.layouts import CHEAP_FRACTION, Layout
from cwcf_ray.gating.policy.network import Network
from cwcf_ray.gating.policy.runtimes import in_runtime
from cwcf_ray.gating.policy.teacher import Observations, Teacher
from cwcf_ray.settings.gate import GateTraining

# A dense network any narrower would be no faster.
_NARROWEST = 32
# A smaller network must be this many times as fast to be worth what it can't learn.
_MIN_SPEED_UP = 1.25
_TURNS, _CALLS = 12, 4


def candidates(env: Environment, training: GateTraining, teacher_cost: int) -> list[Layout]:
    """Those that the cheap network may have, from the largest to the smallest."""
    shapes, width = (env.observation, env.actions), training.cheap_width
    if training.cheap == "paper":
        return [layouts.paper_cheap(*shapes)]
    if env.has_images:
        lean = layouts.lean_images(*shapes, width)
        return lean[-1:] if width else lean
    widest = layouts.width_for(teacher_cost, env.reads, env.actions)
    narrower = [each for each in (widest // 2, widest // 4) if each >= _NARROWEST]
    widths = [width] if width else [widest, *narrower]
    return [layouts.dense(*shapes, each, env.reads) for each in widths]


def choose_layout(choices: Sequence[Layout], teacher: Teacher, observation: Observations) -> Layout:
    """They take turns, and the fastest call of each counts, so a busy machine changes little."""
    if len(choices) == 1:
        return choices[0]
    with torch.random.fork_rng(devices=[]):
        networks = [in_runtime(Network(layout), teacher.runtime) for layout in choices]
    calls: list[Callable[[Observations], object]]
    calls = [partial(teacher.evaluate, memory=teacher.fresh_memory(1)), *networks]
    timers = [timeit.Timer(partial(call, observation[None].copy())) for call in calls]
    with threadpool_limits(1):
        turns = [[timer.repeat(_CALLS, number=1) for timer in timers] for _ in range(_TURNS)]
    teacher_seconds, *seconds = np.min(turns, axis=(0, 2))
    return choices[first_fast_enough(seconds, teacher_seconds)]


def first_fast_enough(seconds: Sequence[float], teacher_seconds: float) -> int:
    allowed = max(teacher_seconds * CHEAP_FRACTION, min(seconds) * _MIN_SPEED_UP)
    return next(index for index, each in enumerate(seconds) if each <= allowed)
