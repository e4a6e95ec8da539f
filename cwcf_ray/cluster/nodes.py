"""What the cluster has, or could add, and whether its nodes can do what a run needs."""

import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import ray
from ray.exceptions import RayError
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from cwcf_ray.cluster.autoscaling import Nodes, scalable_workers
from cwcf_ray.cluster.trial import unshared
from cwcf_ray.core.errors import CwcfError
from cwcf_ray.storage.folder import RunFolder
from cwcf_ray.storage.manifest import MANIFEST

_ANSWER_SECONDS = 60


def cluster_nodes() -> list[Nodes]:
    scalable = scalable_workers()
    sizes = {(nodes.cpus, nodes.gpus) for nodes in scalable}
    live = [
        Nodes(n["Resources"].get("CPU", 0), n["Resources"].get("GPU", 0)) for n in _live_nodes()
    ]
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
    others = [n for n in _live_nodes() if n["NodeID"] != here and n["Resources"].get("CPU")]
    expected = folder.read(MANIFEST)

    def reads_it() -> bool:
        try:
            return folder.read(MANIFEST) == expected
        except CwcfError:
            return False

    if not all(_ask(others, reads_it)):
        raise CwcfError(unshared(folder))


def torch_lacks_gpus() -> bool:
    """Whether some running node has a GPU for Ray but none for torch, as with a CPU-only build."""

    def finds_one() -> bool:
        import torch

        return torch.cuda.is_available()

    return not all(_ask([n for n in _live_nodes() if n["Resources"].get("GPU")], finds_one))


def _ask(nodes: Sequence[Mapping[str, Any]], question: Callable[[], bool]) -> list[bool]:
    """The answers of those nodes that give one. A node may be pre-empted at any moment."""
    task = ray.remote(num_cpus=0, max_retries=0)(question)
    asked = [
        task.options(
            scheduling_strategy=NodeAffinitySchedulingStrategy(node["NodeID"], soft=False)
        ).remote()
        for node in nodes
    ]
    answers = []
    ready = ray.wait(asked, num_returns=len(asked), timeout=_ANSWER_SECONDS)[0] if asked else []
    for answer in ready:
        try:
            answers.append(ray.get(answer))
        except RayError:
            continue
    return answers


def _live_nodes() -> list[dict[str, Any]]:
    return [node for node in ray.nodes() if node["Alive"]]
