"""The time of a step, gated and not. Both run in this thread, on the same observations."""

import time

import numpy as np
from threadpoolctl import threadpool_limits

from cwcf_ray.gating.policy.gated import GatedPolicy, TeacherSession
from cwcf_ray.gating.training.episodes import Snapshots
from cwcf_ray.settings.base import Frozen

SNAPSHOTS = 2048
_PASSES = 3
_MOST_CALLS = 128


class Timing(Frozen):
    batch: int
    # CPU seconds for one episode's step, from its observation to its action.
    teacher_seconds: float
    gated_seconds: float
    # The teacher's share of the steps that were timed.
    share: float


def time_steps(policy: GatedPolicy, snapshots: Snapshots, batch: int) -> Timing:
    """The two take turns, so that a busy machine slows them alike; the fastest pass counts."""
    observations, legal = snapshots
    calls = max(1, min(len(observations) // batch, _MOST_CALLS))
    order = np.random.default_rng(0).permutation(len(observations))
    gated = policy.start(batch, seed=0)
    sessions = (TeacherSession(policy.teacher, batch, seed=0), gated)
    seconds = np.zeros((_PASSES, calls, len(sessions)))
    with threadpool_limits(1):
        for each_pass in seconds:
            for each_call, rows in zip(each_pass, np.resize(order, (calls, batch)), strict=True):
                for index, session in enumerate(sessions):
                    inputs = observations[rows], None if legal is None else legal[rows]
                    started = time.thread_time()
                    session.act(*inputs)
                    each_call[index] = time.thread_time() - started
    teacher_seconds, gated_seconds = seconds.mean(axis=1).min(axis=0) / batch
    return Timing(
        batch=batch,
        teacher_seconds=teacher_seconds,
        gated_seconds=gated_seconds,
        share=gated.calls / gated.steps,
    )
