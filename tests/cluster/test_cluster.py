"""A cluster of several nodes on this machine. Its GPUs are only logical."""

import json
import os
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import psutil
import pytest
import ray
import torch
from ray._private.state import state
from ray.cluster_utils import Cluster
from rich.console import Console

from cwcf_ray.api.sweep import sweep
from cwcf_ray.cluster.capacity.nodes import cluster_nodes
from cwcf_ray.cluster.capacity.resources import make_plan
from cwcf_ray.cluster.local_ray import joined_ray, quiet_environment, variables
from cwcf_ray.cluster.run import Run
from cwcf_ray.cluster.tuning.trial import Trial
from cwcf_ray.cluster.tuning.tuner import run_trials
from cwcf_ray.core.errors import CwcfError
from cwcf_ray.settings.cluster import ClusterSettings
from cwcf_ray.storage.checkpoints import CheckpointFile
from cwcf_ray.storage.folder import RunFolder
from cwcf_ray.storage.manifest import Manifest
from cwcf_ray.sweeps.settings import SweepSettings, grid_of
from cwcf_ray.sweeps.trials.devices import plan_resources
from tests.cluster.support import QUICK_FAST, wait_until, write_table

pytestmark = pytest.mark.ray
QUIET = Console(quiet=True)
needs_no_gpu = pytest.mark.skipif(torch.cuda.is_available(), reason="torch must find no GPU")


@pytest.fixture(scope="module")
def cluster():
    # A dead node refuses connections, so frequent checks find it fast without harming a slow one.
    checks = {"health_check_initial_delay_ms": 0, "health_check_period_ms": 300}
    with quiet_environment() as ray_home:
        cluster = Cluster()
        try:
            with variables(ray_home):
                cluster.add_node(num_cpus=0, include_dashboard=False, _system_config=checks)
                cluster.add_node(num_cpus=2, num_gpus=1)
                cluster.add_node(num_cpus=2, num_gpus=0)
            with joined_ray(cluster.address):
                yield cluster
        finally:
            cluster.shutdown()


def saved_run(location):
    folder = RunFolder(location)
    Manifest("sweep", {}).save(folder)
    return folder


def test_small_trials_share_a_card_and_their_actors_stay_on_its_node(cluster, tmp_path):
    def work(folder):
        def node():
            return ray.get_runtime_context().get_node_id()

        helper = ray.get(ray.remote(num_cpus=0)(node).remote())
        folder.write_json(f"places/{os.getpid()}", [node(), helper, ray.get_gpu_ids()])
        deadline = time.monotonic() + 120
        while len(folder.list("places")) < 2 and time.monotonic() < deadline:
            time.sleep(0.02)
        assert len(folder.list("places")) == 2

    folder = saved_run(tmp_path)
    plan = make_plan(ClusterSettings(), cluster_nodes(), 2, use_gpu=True, small=True)
    trials = [Trial(key, work, bundles=[plan.bundle]) for key in "ab"]
    assert run_trials(folder, trials, folder, ClusterSettings(), QUIET) == {}
    (gpu_node,) = (node["NodeID"] for node in ray.nodes() if node["Resources"].get("GPU"))
    first, second = (folder.read_json(f"places/{name}") for name in folder.list("places"))
    assert first == second
    assert first[:2] == [gpu_node, gpu_node]
    assert len(first[2]) == 1


def plan_for(manifest, **values):
    settings = SweepSettings.parse({"recipe": "paper", "lambdas": "0.1", **values})
    grid = grid_of(settings)
    run = Run(RunFolder("run"), manifest, None, settings.cluster, QUIET)
    plan, method = plan_resources(grid.variants.method, grid.choose(None, {}), run, features=5)
    return plan.device, method.paper.preset


@needs_no_gpu
def test_gpus_that_torch_cannot_use_are_refused_if_asked_for(cluster):
    with pytest.raises(CwcfError, match="GPUs were asked for, but torch .* can't compute"):
        plan_for(Manifest("sweep", {}), cluster={"gpus": 0.5})
    assert plan_for(Manifest("sweep", {})) == ("cpu", "cpu")


def test_gpus_that_autoscaling_could_add_choose_the_device_and_it_is_kept(cluster, monkeypatch):
    monkeypatch.setattr("cwcf_ray.cluster.capacity.nodes.live_nodes", list)
    with monkeypatch.context() as scaling:
        scaling.setenv("CWCF_AUTOSCALING", '[{"cpus": 8, "gpus": 1, "count": 4}]')
        on_gpus, on_cpus = Manifest("sweep", {}), Manifest("sweep", {}, {"device": "cpu"})
        assert plan_for(on_gpus) == ("cuda", "miniboone")
        assert plan_for(on_cpus) == ("cpu", "cpu")
        with pytest.raises(CwcfError, match="device was cpu and is now cuda"):
            plan_for(on_cpus, cluster={"gpus": 1})
    with pytest.raises(CwcfError, match="trains on GPUs, and this cluster has none"):
        plan_for(on_gpus)


@pytest.mark.skipif(not psutil.LINUX, reason="needs /proc")
def test_a_folder_that_other_nodes_cannot_see_is_caught_at_the_start(
    cluster, tmp_path, monkeypatch
):
    # Like a local disk's, this path leads to a different place in each node's processes.
    monkeypatch.chdir(tmp_path)
    folder = saved_run("/proc/self/cwd/out")
    with pytest.raises(CwcfError, match="Not every node can read"):
        run_trials(folder, [Trial("a", print)], None, ClusterSettings(), QUIET)
    assert not folder.exists("tune")


def test_a_trial_does_not_wait_for_ever_on_a_full_cluster(cluster, tmp_path):
    hog = ray.util.placement_group([{"CPU": 2}, {"CPU": 2}])
    ray.get(hog.ready())
    try:
        settings = ClusterSettings(wait_seconds=1)
        failures = run_trials(saved_run(tmp_path), [Trial("a", print)], None, settings, QUIET)
    finally:
        ray.util.remove_placement_group(hog)
    assert "no room" in failures["a"]


def actor_process(name):
    """The one living actor of this class, and its node."""
    for actor in state.actor_table(None, None, "ALIVE").values():
        if actor["ActorClassName"].endswith(name):
            with suppress(psutil.NoSuchProcess):
                return psutil.Process(actor["Pid"]), actor["Address"]["NodeID"]
    return None


def test_a_sweep_survives_losing_a_shard_the_replay_the_learner_and_a_node(cluster, tmp_path):
    key, out = "fast-seed0", tmp_path / "out"
    checkpoint = CheckpointFile(RunFolder(out), key)

    def latest(name):
        assert not running.done(), running.result()
        return (checkpoint.read()[0].get("history") or [{}])[-1].get(name, 0)

    with ThreadPoolExecutor() as pool:
        running = pool.submit(
            sweep,
            write_table(tmp_path / "table.csv"),
            costs={"which": 0, "*": 1},
            # Long enough to outlast four faults.
            fast=QUICK_FAST | {"updates": 800, "stall": 1},
            lambdas=[0.05],
            baselines="none",
            cluster={"gpus": 0, "checkpoint_seconds": 0.01},
            out=out,
            quiet=True,
        )
        wait_until(lambda: latest("update"))
        actor_process("ShardActor")[0].kill()
        wait_until(lambda: latest("shards_replaced"))
        assert latest("resumed_at_update") == 0

        for victim in ("ReplayActor", "TrialActor", "node"):
            reached = latest("update")
            if victim == "node":
                node_id = actor_process("TrialActor")[1]
                (node,) = (node for node in cluster.worker_nodes if node.node_id == node_id)
                cluster.remove_node(node, allow_graceful=False)
            else:
                actor_process(victim)[0].kill()
            wait_until(lambda reached=reached: latest("resumed_at_update") >= reached)
        rows = running.result().rows

    assert [(r["test_accuracy"], r["test_cost"]) for r in rows if r["lambda"] == 0.05] == [(1, 1)]
    history = json.loads((out / "results" / f"{key}.json").read_text())["result"]["history"]
    assert [entry["update"] for entry in history] == list(range(80, 801, 80))
    assert len({entry["resumed_at_update"] for entry in history}) == 4
