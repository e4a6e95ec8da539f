"""Time one step of a gated Atari policy against its teacher, at several batch sizes.

    python benchmarks/gating_time.py WEIGHTS_FOLDER breakout POLICY_FILE

The policy comes from benchmarks/gating.py. Both run in onnxruntime on one thread, on observations
from episodes that the gated policy plays.
"""

import sys

import atari_teachers

from cwcf_ray.gating.environments.gym_env import GymEnvironment
from cwcf_ray.gating.loading import load_gated
from cwcf_ray.gating.training.episodes import Player, Request
from cwcf_ray.gating.training.timing import SNAPSHOTS, time_steps

if __name__ == "__main__":
    weights, game, path = sys.argv[1:]
    teacher = getattr(atari_teachers, game)(weights)
    policy = load_gated(path, teacher, onnx=True)
    request = Request("test", 0, range(2), policy.network, policy.gate, SNAPSHOTS)
    env = GymEnvironment(game, teacher.environment, 3000)
    (played,) = Player(env, policy.teacher).play([request])
    for batch in (1, 16, 64):
        timing = time_steps(policy, played.snapshots, batch)
        alone, gated = timing.teacher_seconds * 1e6, timing.gated_seconds * 1e6
        print(
            f"batch {batch:>3}, share {timing.share:.3f}: {gated:.0f} µs against the teacher's "
            f"{alone:.0f}, {alone / gated:.2f}×"
        )
