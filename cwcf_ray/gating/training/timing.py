"""The time of a step, gated and not. Both run in this thread, on the same observations."""

import time

import numpy as np
from threadpoolctl import threadpool_limits

from cwcf_ray.core.arrays import Ints
from cwcf_ray.gating.policy.gated import GatedPolicy, Session, TeacherSession
from cwcf_ray.gating.policy.teacher import Runtime
from cwcf_ray.gating.training.episodes import Snapshots
from cwcf_ray.settings.base import Frozen

SNAPSHOTS = 2048
_PASSES = 3
# Calls in one turn. Each policy then has the processor's cache as it would have it in play.
_TURN = 64
# A pass ends early once the teacher alone has taken this long.
_MAX_SECONDS = 1.0


class Timing(Frozen):
    batch: int
    # CPU seconds for one episode's step, from its observation to its action.
    teacher_seconds: float
    gated_seconds: float
    # The teacher's share of the steps that were timed.
    share: float
    # Of the teacher and the cheap network alike. None if it is not known.
    runtime: Runtime | None = None


def time_steps(policy: GatedPolicy, snapshots: Snapshots, batch: int) -> Timing:
    """The two take turns, so that a busy machine slows them alike; the fastest pass counts."""
    count, runtime = len(snapshots.observations), policy.teacher.runtime
    calls = np.resize(np.random.default_rng(0).permutation(count), (max(1, count // batch), batch))
    turns = [calls[start : start + _TURN] for start in range(0, len(calls), _TURN)]
    alone, gated = TeacherSession(policy.teacher, batch, 0), Session(policy, batch, 0, runtime)
    seconds = np.zeros((_PASSES, 2))
    with threadpool_limits(1):
        for each_pass in seconds:
            for number, turn in enumerate(turns, 1):
                each_pass += [_time(session, snapshots, turn) for session in (alone, gated)]
                if each_pass[0] > _MAX_SECONDS:
                    turns = turns[:number]
                    break
            each_pass /= sum(turn.size for turn in turns)
    teacher_seconds, gated_seconds = seconds.min(axis=0)
    return Timing(
        batch=batch,
        teacher_seconds=teacher_seconds,
        gated_seconds=gated_seconds,
        share=gated.calls / gated.steps,
        runtime=runtime,
    )


def _time(session: TeacherSession, snapshots: Snapshots, calls: Ints) -> float:
    (observations, legal, last_actions), seconds = snapshots, 0.0
    for rows in calls:
        inputs = observations[rows], None if legal is None else legal[rows]
        if isinstance(session, Session):
            session.last_actions = last_actions[rows]
        started = time.thread_time()
        session.act(*inputs)
        seconds += time.thread_time() - started
    return seconds
