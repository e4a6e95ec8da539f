"""Choose the cheap network's shape by the time that it takes here, beside the teacher's."""

import time
from collections.abc import Callable, Sequence
from functools import partial

import numpy as np
import torch
from threadpoolctl import threadpool_limits

from cwcf_ray.gating.policy.layouts import Layout
from cwcf_ray.gating.policy.network import Network
from cwcf_ray.gating.policy.runtimes import in_runtime
from cwcf_ray.gating.policy.teacher import Observations, Teacher

# The paper's cheap network costs about a sixth of its teacher.
_FRACTION = 1 / 6
# A smaller network must be this many times as fast to be worth what it can't learn.
_WORTHWHILE = 1.25
_TURNS, _CALLS = 12, 4


def choose_layout(layouts: Sequence[Layout], teacher: Teacher, observation: Observations) -> Layout:
    """`layouts` go from the largest to the smallest."""
    if len(layouts) == 1:
        return layouts[0]
    teacher_seconds, *seconds = _time_calls(layouts, teacher, observation[None])
    return layouts[first_fast_enough(seconds, teacher_seconds)]


def first_fast_enough(seconds: Sequence[float], teacher_seconds: float) -> int:
    allowed = max(teacher_seconds * _FRACTION, min(seconds) * _WORTHWHILE)
    return next(index for index, each in enumerate(seconds) if each <= allowed)


def _time_calls(layouts: Sequence[Layout], teacher: Teacher, batch: Observations) -> list[float]:
    """They take turns, and the fastest call of each counts, so a busy machine changes little."""
    with torch.random.fork_rng(devices=[]):
        networks = [in_runtime(Network(layout), teacher.runtime) for layout in layouts]
    calls: list[Callable[[Observations], object]]
    calls = [partial(teacher.evaluate, memory=teacher.fresh_memory(1)), *networks]
    seconds = np.zeros((_TURNS, len(calls), _CALLS))
    with threadpool_limits(1):
        for place in np.ndindex(seconds.shape):
            observations, started = batch.copy(), time.perf_counter()
            calls[place[1]](observations)
            seconds[place] = time.perf_counter() - started
    fastest: list[float] = seconds.min(axis=(0, 2)).tolist()
    return fastest
