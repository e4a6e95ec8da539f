"""What the cluster has, or could add, and whether its nodes can do what a run needs."""

import math
import time
from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypeVar

import ray
from ray.exceptions import RayError
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from cwcf_ray.cluster.capacity.autoscaling import Nodes, scalable_workers
from cwcf_ray.cluster.ray_internals import available_resources_per_node
from cwcf_ray.core.errors import CwcfError
from cwcf_ray.settings.cluster import ClusterSettings
from cwcf_ray.storage.folder import RunFolder
from cwcf_ray.storage.manifest import MANIFEST

Answer = TypeVar("Answer")


def cluster_nodes() -> list[Nodes]:
    scalable = scalable_workers()
    sizes = {(nodes.cpus, nodes.gpus) for nodes in scalable}
    live = map(size_of, live_nodes())
    return scalable + [nodes for nodes in live if (nodes.cpus, nodes.gpus) not in sizes]


def check_fit(bundles: Sequence[Mapping[str, float]], nodes: Sequence[Nodes]) -> None:
    """Tune would wait for ever on a trial that no node can hold."""
    cpus, gpus = (sum(bundle.get(name, 0) for bundle in bundles) for name in ("CPU", "GPU"))
    if any(size.room_for(cpus, gpus) for size in nodes):
        return
    if gpus and not any(size.gpus for size in nodes):
        raise CwcfError(
            "GPUs were asked for, but the cluster has none and can add none. --gpus 0 would fit."
        )
    most = max((size.cpus for size in nodes if size.gpus or not gpus), default=0)
    node = "node with a GPU" if gpus else "node"
    would_fit = f"--cpus {math.floor(most)} would fit." if most >= 1 else "Add a node with CPUs."
    raise CwcfError(f"A trial needs {cpus:g} CPUs, but no {node} has over {most:g}. {would_fit}")


def check_shared(folder: RunFolder) -> None:
    """Raise unless every node that can run trials reads the manifest that the driver reads."""
    here = ray.get_runtime_context().get_node_id()
    others = [n for n in live_nodes() if n["NodeID"] != here and n["Resources"].get("CPU")]
    expected = folder.read(MANIFEST)

    def reads_it() -> bool:
        try:
            return folder.read(MANIFEST) == expected
        except CwcfError:
            return False

    if False in ask(others, reads_it):
        raise CwcfError(unshared(folder))


def unshared(folder: RunFolder) -> str:
    return (
        f"Not every node can read {folder}. "
        "Give --out a bucket's URI, or a folder that all nodes mount."
    )


def check_gpus(wanted: ClusterSettings) -> None:
    """If a trial asks for GPUs, raise unless a node has room for it and torch can use them."""
    if wanted.gpus:
        check_fit([{"CPU": wanted.cpus or 1, "GPU": wanted.gpus}], cluster_nodes())
        if fault := gpu_fault():
            raise CwcfError(f"GPUs were asked for, but {fault}")


def gpu_fault() -> str | None:
    """Why torch can't compute on some running node's GPU, with the remedy. None if it can."""

    def fault() -> str | None:
        from cwcf_ray.training.device.gpu import fault_of

        return fault_of("cuda")

    answers = ask([node for node in live_nodes() if node["Resources"].get("GPU")], fault)
    return next((answer for answer in answers if isinstance(answer, str)), None)


def ask(
    nodes: Sequence[Mapping[str, Any]], question: Callable[[], Answer], seconds: float = 60
) -> list[Answer | RayError]:
    """Each node's answer, or what kept it from giving one. It may be pre-empted at any moment."""
    # Each process ends with its call, and so keeps none of a GPU's memory.
    task = ray.remote(num_cpus=0, max_retries=0, max_calls=1)(question)
    asked = [
        task.options(
            scheduling_strategy=NodeAffinitySchedulingStrategy(node["NodeID"], soft=False)
        ).remote()
        for node in nodes
    ]
    deadline = time.monotonic() + seconds
    answers: list[Answer | RayError] = []
    for answer in asked:
        try:
            answers.append(ray.get(answer, timeout=max(deadline - time.monotonic(), 0.1)))
        except RayError as error:
            answers.append(error)
    return answers


def idle_cpus() -> int:
    """Those of this node that nothing has reserved."""
    here = ray.get_runtime_context().get_node_id()
    return int(available_resources_per_node().get(here, {}).get("CPU", 0))


def live_nodes() -> list[dict[str, Any]]:
    return [node for node in ray.nodes() if node["Alive"]]


def size_of(node: Mapping[str, Any]) -> Nodes:
    return Nodes(node["Resources"].get("CPU", 0), node["Resources"].get("GPU", 0))
