"""Time one step of a gated Atari policy against its teacher.

    python benchmarks/gating_time.py WEIGHTS_FOLDER breakout POLICY_FILE [STICKY]

The policy comes from benchmarks/gating.py. Both run in onnxruntime on one thread. They take turns,
first on stored observations, as in a run's report, and then in play, where the emulator runs
between the steps and takes their place in the processor's cache.
"""

import sys
import time
from statistics import median

import atari_teachers

from cwcf_ray.gating.environments.gym_env import GymEnvironment
from cwcf_ray.gating.loading import load_gated
from cwcf_ray.gating.policy.gated import TeacherSession
from cwcf_ray.gating.training.episodes import Player, Request
from cwcf_ray.gating.training.timing import SNAPSHOTS, time_steps

TURNS, STEPS = 6, 250


def seconds_in_play(session, env):
    """Yields the mean time of a step in each turn."""
    observation, _ = env.reset(seed=0)
    while True:
        seconds = 0
        for _ in range(STEPS):
            started = time.thread_time()
            step = session.act(observation[None])
            seconds += time.thread_time() - started
            observation, _, ended, cut, _ = env.step(step.actions[0])
            if ended or cut:
                observation, _ = env.reset()
                session.restart(0)
        yield seconds / STEPS


def show(label, share, pairs):
    """The pair with the median ratio, and the range of the ratios."""
    pairs = sorted(pairs, key=lambda pair: pair[0] / pair[1])
    alone, gated = pairs[len(pairs) // 2]
    ratios = [own / other for own, other in pairs]
    print(
        f"{label}, share {share:.3f}: {gated * 1e6:.1f} µs against the teacher's "
        f"{alone * 1e6:.0f}, {median(ratios):.2f}× ({ratios[0]:.2f} to {ratios[-1]:.2f})"
    )


if __name__ == "__main__":
    weights, game, path, *sticky = sys.argv[1:]
    teacher = getattr(atari_teachers, game)(weights, *sticky)
    policy = load_gated(path, teacher, onnx=True)
    request = Request("test", 0, range(2), policy.network, policy.gate, SNAPSHOTS)
    env = GymEnvironment(game, teacher.environment, 3000)
    (played,) = Player(env, policy.teacher).play([request])
    for batch, count in ((1, 5), (64, 1)):
        timings = [time_steps(policy, played.snapshots, batch) for _ in range(count)]
        pairs = [(timing.teacher_seconds, timing.gated_seconds) for timing in timings]
        show(f"batch {batch}", timings[0].share, pairs)
    sessions = TeacherSession(policy.teacher, 1, 0), policy.start(1, 0)
    turns = [seconds_in_play(session, env.make()) for session in sessions]
    # The first turn is a warm-up.
    _, *pairs = [[*map(next, turns)] for _ in range(TURNS)]
    show("in play", sessions[1].calls / sessions[1].steps, pairs)
