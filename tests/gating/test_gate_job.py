"""Gating on Ray. Each stage of a run starts new workers, so few runs go through every stage."""

import os
from contextlib import closing

import gymnasium
import numpy as np
import pytest
import ray
import torch
import tree

from cwcf_ray.api.gate import gate
from cwcf_ray.cluster.local_ray import private_ray
from cwcf_ray.core.errors import CwcfError
from cwcf_ray.gating.environments.gym_env import GymEnvironment, find_environment
from cwcf_ray.gating.loading import load_gated
from cwcf_ray.gating.policy.files import read_network
from cwcf_ray.gating.policy.gate import Gate
from cwcf_ray.gating.policy.network import Network
from cwcf_ray.gating.rllib.training import TeacherJob, train_policy
from cwcf_ray.gating.runs import gate_run
from cwcf_ray.gating.runs.actors import SharedPlayer
from cwcf_ray.gating.runs.sources import load_teacher
from cwcf_ray.gating.training.episodes import Player, Request
from cwcf_ray.gating.training.job import make_job
from cwcf_ray.settings.cluster import ClusterSettings
from cwcf_ray.settings.gate import GateTraining, TeacherSettings
from cwcf_ray.storage.folder import RunFolder
from cwcf_ray.storage.manifest import Manifest

pytestmark = pytest.mark.ray
needs_no_gpu = pytest.mark.skipif(torch.cuda.is_available(), reason="torch must find no GPU")
# The teacher's module is in a neighbouring file, which the workers can't import.
PARTS = """
import torch

class Balancer(torch.nn.Module):
    def forward(self, observations):
        lean = observations[:, 2:].sum(dim=1, keepdim=True)
        return 2 * torch.cat([-lean, lean], dim=1)
"""
BUILD = """
from balancer_parts import Balancer
from cwcf_ray.gating.policy.teacher import TorchTeacher

def build():
    return TorchTeacher(Balancer(), multiplications=1000)
"""
POLE = {"demonstration_steps": 200, "updates": 100, "rounds": 0, "max_steps": 30}


@pytest.fixture(scope="module")
def two_cards():
    """The GPUs are only logical, so a run that took one unasked would fail."""
    with private_ray(num_cpus=2, num_gpus=2):
        yield


def test_an_rllib_teacher_becomes_a_gate_that_beats_the_random_one(two_cards, tmp_path):
    training = {"updates": 300, "rounds": 0, "episodes": 40, "learning_rate": 0.01}
    settings = {"budgets": [0.3], "training": training, "cluster": {"cpus": 1}, "out": tmp_path}
    summary = gate(methods=["random", "epi1", "api"], quiet=True, **settings)
    teacher, cheap, random, *learned = summary.rows
    assert teacher.score.low > 2 * cheap.score.high
    for row in learned:
        assert row.score.low > random.score.high
        assert row.share == pytest.approx(0.3, abs=0.04)

    policy = load_gated(tmp_path / learned[1].results[0].policy, load_teacher(tmp_path / "teacher"))
    junction, open_ground = np.ones(6, np.float32), np.zeros(6, np.float32)
    assert policy.start(1).act(junction[None]).taught[0]
    assert policy.start(200, seed=0).act(np.tile(open_ground, (200, 1))).taught.mean() < 0.3
    assert load_gated(tmp_path / random.results[0].policy, policy.teacher).gate.greedy


def test_a_run_of_format_1_resumes_extends_and_goes_on_sampling(two_cards, run_trials, tmp_path):
    (tmp_path / "balancer_parts.py").write_text(PARTS)
    (tmp_path / "balancer.py").write_text(BUILD)
    source, out = f"{tmp_path}/balancer.py:build", tmp_path / "run"
    teacher = load_teacher(source)
    env = GymEnvironment("CartPole-v1", find_environment("CartPole-v1"), POLE["max_steps"])

    def run_here(path, budget, **training):
        settings = {"methods": "epi1", "budgets": budget, "training": POLE | training}
        *_, result = run_trials(env, teacher, path, **settings).values()
        return result

    def run_on_ray(**training):
        settings = {"env": "CartPole-v1", "methods": "epi1", "budgets": [0.3, 0.6], "out": out}
        return gate(source, training=POLE | training, quiet=True, **settings)

    fresh = run_here(tmp_path / "fresh", 0.6)
    assert load_gated(tmp_path / "fresh" / fresh.policy, teacher).gate.greedy
    # Format 1 always sampled, and had no setting for it.
    first = run_here(out, 0.3, prefer_greedy=False)
    manifest = Manifest.load(folder := RunFolder(out))
    del manifest.identity["prefer_greedy"]
    manifest.save(folder)
    shared = {path: path.stat().st_mtime_ns for path in out.glob("shared/*/*")}
    (out / f"trials/{first.trial.key}.json").unlink()

    _, _, redone, added = run_on_ray().rows
    assert redone.results[0].episodes == first.episodes and added.budget == 0.6
    assert not load_gated(out / added.results[0].policy, teacher).gate.greedy
    assert len(shared) == 3 and all(path.stat().st_mtime_ns == at for path, at in shared.items())
    with pytest.raises(CwcfError, match="updates was 100 and is now 30"):
        run_on_ray(updates=30)


def test_actors_play_as_one_process_would_on_their_trials_card(
    two_cards, env, teacher, monkeypatch
):
    job = make_job("test", env, teacher, GateTraining())
    network, half = Network(job.layout), Gate(method="random", budget=0.5, threshold=0.5)
    requests = [Request("train", 0, range(first, first + 3), network, half) for first in (0, 3, 6)]
    # As Ray does for a trial that holds the second card.
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "1")

    def cards(_):
        return os.environ.get("CUDA_VISIBLE_DEVICES")

    with closing(SharedPlayer(job, cpus=2, start_up_seconds=0)) as player:
        shared = player.play(requests)
        assert ray.get([actor.__ray_call__.remote(cards) for actor in player._actors]) == ["1", "1"]
    for there, here in zip(shared, Player(env, teacher).play(requests), strict=True):
        assert (there.rewards == here.rewards).all() and (there.taught == here.taught).all()
        assert (there.demonstrations.outputs == here.demonstrations.outputs).all()


@needs_no_gpu
def test_gpus_that_torch_cannot_use_are_refused(two_cards, teacher, tmp_path):
    with pytest.raises(CwcfError, match="GPUs were asked for, but torch .* can't compute"):
        gate(teacher, cluster={"gpus": 0.5}, out=tmp_path, quiet=True)
    assert not (tmp_path / "trials").exists()


@needs_no_gpu
def test_a_trial_asks_torch_for_the_card_that_it_holds(two_cards, teacher, tmp_path, monkeypatch):
    monkeypatch.setattr(gate_run, "check_gpus", lambda _: None)
    with pytest.raises(CwcfError, match="teacher-s0 failed. A GPU was asked for"):
        gate(teacher, cluster={"gpus": 0.5}, out=tmp_path, quiet=True)


def test_a_stopped_teacher_resumes_and_gives_a_weak_policy(two_cards, tmp_path):
    cluster = ClusterSettings(checkpoint_seconds=1e-9)
    settings = TeacherSettings(env="FrozenLake-v1", steps=2 * 2048, weak_width=3, cluster=cluster)
    env = GymEnvironment(settings.env, find_environment(settings.env), settings.max_steps)
    job = TeacherJob(settings, env, RunFolder(tmp_path))
    stopped = train_policy("weak", job)
    assert next(stopped)["progress"] == 0.5
    stopped.close()
    # Its one remaining iteration is the last, which returns rather than reports.
    assert list(train_policy("weak", job)) == []
    network, _ = read_network(job.folder, "weak.safetensors")
    teacher, states = load_teacher(tmp_path / "weak"), np.eye(16, dtype=np.float32)
    logits, _ = teacher.evaluate(states, teacher.fresh_memory(16))
    assert logits == pytest.approx(network.infer(states)[0])


def saved_module(config, path):
    env = gymnasium.make("CartPole-v1")
    module = config.get_rl_module_spec(env=env).build()
    module.save_to_path(path)
    return module, load_teacher(path)


OBSERVATIONS = torch.linspace(-1, 1, 24).reshape(2, 3, 4)


def test_a_dqn_module_gives_q_values(tmp_path):
    from ray.rllib.algorithms.dqn import DQNConfig

    module, teacher = saved_module(DQNConfig(), tmp_path)
    values, _ = teacher.evaluate(OBSERVATIONS[0].numpy(), teacher.fresh_memory(3))
    expected = module.compute_q_values({"obs": OBSERVATIONS[0]})["qf_preds"]
    assert teacher.gives_q_values and values == pytest.approx(expected.detach().numpy())


def test_a_recurrent_module_carries_its_state_from_call_to_call(tmp_path):
    from ray.rllib.algorithms.ppo import PPOConfig

    config = PPOConfig().rl_module(model_config={"use_lstm": True, "lstm_cell_size": 5})
    module, teacher = saved_module(config, tmp_path)
    memory = teacher.fresh_memory(2)
    for step in range(3):
        logits, memory = teacher.evaluate(OBSERVATIONS[:, step].numpy(), memory)
    start = tree.map_structure(lambda _: torch.zeros(2, 1, 5), module.get_initial_state())
    whole = module.forward_inference({"obs": OBSERVATIONS, "state_in": start})
    assert logits == pytest.approx(whole["action_dist_inputs"][:, -1].detach().numpy(), abs=1e-6)


def test_a_checkpoint_that_filters_observations_is_refused(tmp_path):
    from ray.rllib.algorithms.ppo import PPOConfig
    from ray.rllib.connectors.env_to_module import MeanStdFilter
    from ray.rllib.env.single_agent_env_runner import SingleAgentEnvRunner

    config = PPOConfig().env_runners(env_to_module_connector=lambda *_, **__: MeanStdFilter())
    runner = SingleAgentEnvRunner(config=config.environment("CartPole-v1"))
    runner.save_to_path(tmp_path / "env_runner", state=runner.get_state())
    (tmp_path / "class_and_ctor_args.pkl").touch()
    with pytest.raises(CwcfError, match="the connector MeanStdFilter"):
        load_teacher(tmp_path)
