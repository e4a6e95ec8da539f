"""What gating trials reserve."""

import pytest

from cwcf_ray.cluster.capacity.autoscaling import Nodes
from cwcf_ray.cluster.capacity.nodes import check_gpus
from cwcf_ray.core.errors import CwcfError
from cwcf_ray.gating.environments.environment import Sizes
from cwcf_ray.gating.runs import placement
from cwcf_ray.settings.cluster import ClusterSettings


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
