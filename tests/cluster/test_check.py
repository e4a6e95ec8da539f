"""`cwcf check`, on a cluster whose nodes each have their own fault."""

import re
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest
import ray
import torch
from ray.cluster_utils import Cluster

from cwcf_ray.cluster.local_ray import joined_ray, quiet_environment, variables
from tests.cluster.support import ROOT, run, wait_until

pytestmark = pytest.mark.ray


@pytest.fixture(scope="module")
def cluster():
    """It, and a function that adds a node whose Python looks first in a given folder."""
    with quiet_environment() as ray_home:
        cluster = Cluster()

        def add_node(first=None, **options):
            with variables(ray_home):
                path = {"PYTHONPATH": f"{first}:{ROOT}"} if first else {}
                return cluster.add_node(env_vars=path, **options)

        try:
            add_node(num_cpus=0, num_gpus=0, include_dashboard=False)
            yield cluster, add_node
        finally:
            cluster.shutdown()


def sections(output):
    """Each node's lines, by its size."""
    return dict(re.findall(r"with (.*)\n((?:  .*\n)+)", output))


def test_an_idle_cluster_is_asked_for_a_worker_and_passes(cluster, tmp_path, monkeypatch):
    nodes, add_node = cluster
    address = nodes.address
    monkeypatch.setenv("CWCF_AUTOSCALING", '[{"cpus": 1, "count": 8}]')
    job = [sys.executable, ROOT / "jobs/check_cluster.py", "--address", address, "--out", tmp_path]
    with joined_ray(address), ThreadPoolExecutor() as pool:
        running = pool.submit(run, job)
        # As an autoscaler would.
        wait_until(lambda: ray.util.placement_group_table() or running.done())
        worker = add_node(num_cpus=1, num_gpus=0)
        status, output = running.result().returncode, running.result().stdout
        nodes.remove_node(worker)
    assert (status, list(tmp_path.iterdir())) == (0, []), output
    passed = {size: re.findall(r"ok +(\S+)", lines) for size, lines in sections(output).items()}
    on_any = ["versions", "imports", "--out"]
    assert passed == {"0 CPUs": on_any, "1 CPU": [*on_any, "learner"]}
    assert re.search(r"[1-9][\d,]+ samples a second \(device cpu", output)


def test_an_out_that_cannot_be_written_is_refused_before_ray_is_sought(cwcf, tmp_path):
    (tmp_path / "file").touch()
    status, _, errors = cwcf("check", "--address", "nonsense", "--out", tmp_path / "file" / "runs")
    assert status == 1 and "where this account may write" in errors


@pytest.mark.skipif(torch.cuda.is_available(), reason="torch must find no GPU")
def test_each_fault_is_shown_on_its_node_with_its_remedy(cluster, cwcf, tmp_path, monkeypatch):
    nodes, add_node = cluster
    address = nodes.address
    files = {
        "old/boto3.py": "raise AttributeError('no GEN_EMAIL')",
        "old/scipy-0.1.dist-info/METADATA": "Name: scipy\nVersion: 0.1",
        "bare/sitecustomize.py": "import sys; sys.modules['cwcf_ray'] = None",
    }
    for name, text in files.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    add_node(tmp_path / "old", num_cpus=2, num_gpus=0)
    add_node(tmp_path / "bare", num_cpus=3, num_gpus=0)
    add_node(num_cpus=4, num_gpus=1)
    monkeypatch.setenv("CWCF_AUTOSCALING", '[{"cpus": 5, "count": 2}]')

    status, output, errors = cwcf("check", "--address", address, "--out", tmp_path, "--wait", 1)
    assert (status, errors[:23]) == (1, "error: 5 checks failed."), output
    found = sections(output)
    assert "FAILED" not in found["0 CPUs"]
    assert re.search(r"FAILED versions scipy is 0.1 here.*pip install", found["2 CPUs"])
    assert re.search(r"FAILED imports +`import boto3` raised Attr.*pip install", found["2 CPUs"])
    assert re.search(r"FAILED imports .*cwcf_ray.*pip install", found["3 CPUs"])
    assert re.search(r"FAILED GPU +torch .* can't compute", found["4 CPUs and 1 GPU"])
    assert re.search(r"FAILED start +None joined in 1 s.*--wait", found["5 CPUs"])
