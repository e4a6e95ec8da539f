"""Where gating trials run. The GPUs here are only logical."""

import os

import pytest
import ray
import torch

from cwcf_ray.api.gate import gate
from cwcf_ray.cluster.capacity.autoscaling import Nodes
from cwcf_ray.cluster.capacity.nodes import check_gpus
from cwcf_ray.cluster.local_ray import private_ray
from cwcf_ray.core.errors import CwcfError
from cwcf_ray.gating.environments.environment import Sizes
from cwcf_ray.gating.policy.network import Network
from cwcf_ray.gating.runs import gate_run, placement
from cwcf_ray.gating.runs.actors import SharedPlayer
from cwcf_ray.gating.training.episodes import Request
from cwcf_ray.gating.training.job import make_job
from cwcf_ray.settings.cluster import ClusterSettings
from cwcf_ray.settings.gate import GateTraining

needs_no_gpu = pytest.mark.skipif(torch.cuda.is_available(), reason="torch must find no GPU")
TINY = {"demonstration_steps": 200, "updates": 2, "rounds": 0, "episodes": 2}


@pytest.mark.parametrize(
    ("wanted", "nodes", "trials", "expected"),
    [
        ({}, [Nodes(16, 1)], 2, {"CPU": 8}),
        ({}, [Nodes(64)], 1, {"CPU": 10}),
        ({}, [Nodes(2)], 15, {"CPU": 1}),
        ({"gpus": 1}, [Nodes(64), Nodes(4, 1)], 15, {"CPU": 4, "GPU": 1}),
        ({"gpus": 0.25}, [Nodes(16, 2)], 1, {"CPU": 2, "GPU": 0.25}),
        ({"gpus": 0.1}, [Nodes(4, 1)], 15, {"CPU": 1, "GPU": 0.1}),
        ({"gpus": 0.5, "cpus": 3}, [Nodes(16, 1)], 15, {"CPU": 3, "GPU": 0.5}),
    ],
)
def test_what_a_trial_reserves(wanted, nodes, trials, expected):
    sizes = Sizes(0, 0, 0, episodes=100, calibration_episodes=0, episode_batch=10)
    assert placement.plan_trials(ClusterSettings(**wanted), nodes, trials, sizes).bundle == expected


def test_gpus_that_the_cluster_lacks_are_refused(monkeypatch):
    monkeypatch.setattr("cwcf_ray.cluster.capacity.nodes.cluster_nodes", lambda: [Nodes(16)])
    with pytest.raises(CwcfError, match="--gpus 0 would fit"):
        check_gpus(ClusterSettings(gpus=0.5))


@pytest.fixture(scope="module")
def two_cards():
    with private_ray(num_cpus=2, num_gpus=2):
        yield


@pytest.mark.ray
@needs_no_gpu
def test_gpus_that_torch_cannot_use_are_refused(two_cards, teacher, tmp_path):
    with pytest.raises(CwcfError, match="GPUs were asked for, but torch .* can't compute"):
        gate(teacher, cluster={"gpus": 0.5}, out=tmp_path, quiet=True)
    assert not (tmp_path / "trials").exists()


@pytest.mark.ray
@needs_no_gpu
def test_a_trial_asks_torch_for_the_card_that_it_holds(two_cards, teacher, tmp_path, monkeypatch):
    monkeypatch.setattr(gate_run, "check_gpus", lambda _: None)
    with pytest.raises(CwcfError, match="teacher-s0 failed. A GPU was asked for"):
        gate(teacher, training=TINY, cluster={"gpus": 0.5}, out=tmp_path, quiet=True)


@pytest.mark.ray
def test_a_trials_actors_see_only_its_card(two_cards, env, teacher):

    def cards(_=None):
        return os.environ.get("CUDA_VISIBLE_DEVICES")

    def trial(job):
        player = SharedPlayer(job, cpus=2, start_up_seconds=0)
        player.play([Request("test", 0, range(1), Network(job.layout), None)] * 2)
        return cards(), *ray.get([actor.__ray_call__.remote(cards) for actor in player._actors])

    job = make_job("test", env, teacher, GateTraining())
    own, *theirs = ray.get(ray.remote(num_gpus=0.5)(trial).remote(job))
    assert own in ("0", "1") and theirs == [own, own]
