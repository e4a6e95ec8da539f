import numpy as np
import pytest
import torch

from cwcf_ray.gating.environments.example import _RIGHT_TURNS, Junctions
from cwcf_ray.gating.environments.gym_env import GymEnvironment
from cwcf_ray.gating.policy.teacher import TorchTeacher
from cwcf_ray.gating.training.episodes import Player
from cwcf_ray.gating.training.job import make_job
from cwcf_ray.gating.training.results import stages_of
from cwcf_ray.gating.training.trials import run_trial
from cwcf_ray.settings.gate import GateSettings
from cwcf_ray.storage.folder import RunFolder
from cwcf_ray.storage.manifest import Manifest


def guide():
    """Knows every turn of the example, and is undecided on open ground."""
    signs = np.array([[2 * (sign >> bit & 1) - 1 for bit in range(5)] for sign in range(32)])
    match, turn = torch.nn.Linear(6, 32), torch.nn.Linear(32, 4, bias=False)
    match.weight.data = torch.tensor(np.hstack([np.zeros((32, 1)), signs])).float()
    match.bias.data.fill_(-4)
    turn.weight.data = 12 * torch.eye(4)[_RIGHT_TURNS].T.contiguous()
    return TorchTeacher(torch.nn.Sequential(match, torch.nn.ReLU(), turn), environment=Junctions)


def run_in_process(env, teacher, path, weak=None, device="cpu", **values):
    """Every trial of a run, without Ray. Returns the results by key."""
    settings, folder = GateSettings.parse(values), RunFolder(path)
    job = make_job("test", env, teacher, settings.training, weak)
    trials = [trial for stage in stages_of(settings) for trial in stage]
    Manifest("gate", job.identity(), trials={trial.key: {} for trial in trials}).save(folder)
    player = Player(env, job.teacher, device)
    return {trial.key: run_trial(job, trial, folder, player) for trial in trials}


@pytest.fixture
def teacher():
    return guide()


@pytest.fixture
def env():
    return GymEnvironment("junctions", Junctions, 3000)


@pytest.fixture(scope="session")
def run_trials():
    return run_in_process


@pytest.fixture(scope="session")
def finished(tmp_path_factory):
    """The folder and results of all five methods on the example."""
    path = tmp_path_factory.mktemp("gated")
    training = {
        "cheap_width": 4,
        "demonstration_steps": 1500,
        "updates": 200,
        "learning_rate": 0.02,
        "rounds": 1,
        "episodes": 40,
        "timing_batch": 8,
    }
    env = GymEnvironment("junctions", Junctions, 3000)
    return path, run_in_process(env, guide(), path, budgets=[0.3], training=training)
