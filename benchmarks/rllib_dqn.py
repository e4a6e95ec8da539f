"""RLlib's own DQN against the paper recipe through actors, in samples learned from each second.

python benchmarks/rllib_dqn.py DATA_FOLDER [--preset miniboone] [--runners 1] [--seconds 60]

Both get the same table, network, batch, replay ratio and Double DQN, on the same cores. RLlib's
DQN can't mask actions, so an illegal one ends its episode. Its replay is the uniform one, which
is its faster. Its rate leaves out start-up and evaluation; ours leaves out only start-up.

With `cpu`, the hidden layers, batch and replay ratio are the same, but ours also has that preset's
sines, dueling heads, SOAP and bfloat16. It skips pre-training, so each sample is a replayed step.
"""

import argparse
import logging
import time
from functools import partial

import torch
from actors import LAMBDA, table_settings, through_actors
from gymnasium.wrappers import TransformObservation
from ray.rllib.algorithms.dqn import DQNConfig
from ray.rllib.core.rl_module.default_model_config import DefaultModelConfig
from ray.tune import register_env

from cwcf_ray.api.environment import make_environment
from cwcf_ray.cluster.local_ray import private_ray
from cwcf_ray.training.paper.plan import PRESETS


def flat_environment(settings, _):
    environment = make_environment(lam=LAMBDA, **settings)
    space = environment.observation_space["observations"]
    return TransformObservation(environment, lambda seen: seen["observations"], space)


def configure(plan, runners):
    """Each iteration steps `plan.environments` times, and makes one update."""
    environments = max(count for count in range(1, 65) if plan.environments % count == 0)
    return (
        DQNConfig()
        .environment("acquisition")
        .env_runners(
            num_env_runners=runners,
            num_envs_per_env_runner=environments,
            rollout_fragment_length=plan.environments // environments,
        )
        .rl_module(
            # RLlib adds an output layer to the head's hidden layers.
            model_config=DefaultModelConfig(
                fcnet_hiddens=[plan.width] * plan.layers,
                fcnet_activation="relu",
                head_fcnet_hiddens=[],
            )
        )
        .training(
            train_batch_size_per_learner=plan.batch,
            training_intensity=None,
            double_q=True,
            dueling=False,
            gamma=plan.discount,
            lr=min(plan.learning_rate, 1e-3),
            grad_clip=1.0,
            tau=plan.target_rate,
            target_network_update_freq=plan.environments,
            num_steps_sampled_before_learning_starts=plan.environments,
            replay_buffer_config={"type": "EpisodeReplayBuffer", "capacity": plan.replay_capacity},
        )
        .reporting(min_sample_timesteps_per_iteration=0, min_time_s_per_iteration=1)
        .debugging(seed=0, log_level="ERROR")
    )


def rllib_rate(plan, runners, seconds):
    """Samples a second, the replay ratio that it really had, and its network's size."""
    algorithm = configure(plan, runners).build_algo()

    def counts():
        result = algorithm.train()
        trained = result["learners"]["default_policy"]["num_module_steps_trained_lifetime"]
        return trained, result["env_runners"]["num_env_steps_sampled_lifetime"], time.perf_counter()

    try:
        first = last = counts()
        while last[2] - first[2] < seconds:
            last = counts()
        samples, steps, elapsed = (end - start for start, end in zip(first, last, strict=True))
        return samples / elapsed, samples / steps, algorithm.get_module().named_parameters()
    finally:
        algorithm.stop()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder")
    parser.add_argument("--preset", default="cpu", choices=["cpu", "plain", "miniboone"])
    parser.add_argument("--runners", type=int, default=0, choices=[0, 1], help="RLlib's actors")
    parser.add_argument("--seconds", type=float, default=60)
    arguments = parser.parse_args()
    plan = PRESETS[arguments.preset]
    logging.disable(logging.WARNING)
    torch.set_num_threads(2 - arguments.runners)
    with private_ray(num_cpus=2, num_gpus=0):
        register_env("acquisition", partial(flat_environment, table_settings(arguments.folder)))
        theirs, ratio, parameters = rllib_rate(plan, arguments.runners, arguments.seconds)
        paper = {"preset": plan.preset, "updates": max(50, 2_000_000 // plan.batch)}
        paper |= {"pretraining": 0, "patience": 1}
        ours = through_actors(arguments.folder, recipe="paper", paper=paper)
    shapes = [tuple(p.shape) for name, p in parameters if p.ndim == 2 and "target" not in name]
    print(f"Batch {plan.batch:,}. RLlib's layers: {shapes}")
    print(f"RLlib: {theirs:10,.0f} samples/s at a replay ratio of {ratio:.1f}")
    print(f"Ours:  {ours['samples_per_second']:10,.0f} samples/s at {ours['replay_ratio']:.1f}")
    print(f"Ours is {ours['samples_per_second'] / theirs:.1f} times as fast.")


if __name__ == "__main__":
    main()
