"""Check that every node can run trials, before a long run finds out that one can't."""

import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import Any

from ray.exceptions import GetTimeoutError, RayError, RayTaskError
from ray.util import placement_group, remove_placement_group
from rich.console import Console

from cwcf_ray.cluster.capacity.autoscaling import Nodes, scalable_workers
from cwcf_ray.cluster.capacity.nodes import ask, live_nodes, size_of
from cwcf_ray.cluster.check.node import FROM_DRIVER, REINSTALL, Finding, versions
from cwcf_ray.cluster.local_ray import ray_session
from cwcf_ray.cluster.tuning.trial import cause
from cwcf_ray.core.console import say
from cwcf_ray.core.errors import CwcfError
from cwcf_ray.core.text import counted
from cwcf_ray.storage.folder import RunFolder

_ANSWER_SECONDS = 300


def check_cluster(
    out: RunFolder, address: str | None, wait_seconds: float, console: Console
) -> None:
    """Print what each node was found to do, and raise if any check failed."""
    with _scratch_in(out) as scratch, ray_session(address):
        absent = _start_one_of_each_kind(wait_seconds, console)
        nodes = live_nodes()
        say(console, f"Checking {counted(len(nodes), 'node')}.")
        answers = ask(nodes, _question(out, scratch, nodes), _ANSWER_SECONDS)
    reports = [
        (f"Node {node['NodeManagerAddress']}, with {_described(size_of(node))}", _findings(answer))
        for node, answer in zip(nodes, answers, strict=True)
    ]
    late = (
        f"None joined in {wait_seconds:g} s. `ray status` on the head says why. "
        "Look at your quota and the image, or raise --wait."
    )
    for kind in absent:
        reports.append((f"Workers with {_described(kind)}", [Finding("start", False, late)]))
    for title, findings in reports:
        say(console, title)
        for each in findings:
            say(console, f"  {'ok' if each.passed else 'FAILED':6} {each.check:8} {each.text}")
    if failed := sum(not each.passed for _, findings in reports for each in findings):
        raise CwcfError(f"{counted(failed, 'check')} failed. Each is shown above with its remedy.")
    say(console, "Every check passed.")


@contextmanager
def _scratch_in(out: RunFolder) -> Iterator[str]:
    name = f".check-{uuid.uuid4().hex}"
    try:
        out.make(name)
        out.write(f"{name}/{FROM_DRIVER}", "cwcf check")
    except CwcfError as error:
        raise CwcfError(
            f"{error} Give --out a folder, or a bucket that exists, where this account may write."
        ) from None
    try:
        yield name
    finally:
        with suppress(CwcfError):
            out.remove(name)


def _start_one_of_each_kind(seconds: float, console: Console) -> list[Nodes]:
    """An idle autoscaling cluster has no worker to check. Returns the kinds that didn't come."""
    kinds = [kind for kind in scalable_workers() if kind.cpus]

    def absent() -> list[Nodes]:
        running = {size_of(node) for node in live_nodes()}
        return [kind for kind in kinds if Nodes(kind.cpus, kind.gpus) not in running]

    if not seconds or not absent():
        for kind in absent():
            say(console, f"warning: no worker with {_described(kind)} runs, so none is checked.")
        return []
    say(console, f"Waiting up to {seconds:g} s for a worker of each kind.")
    bundles = [{"CPU": kind.cpus, "GPU": kind.gpus} for kind in kinds]
    group = placement_group(bundles, "STRICT_SPREAD")
    try:
        return [] if group.wait(seconds) else absent()
    finally:
        remove_placement_group(group)


def _question(out: RunFolder, scratch: str, nodes: list[dict[str, Any]]) -> Callable[[], Any]:
    """It holds only plain values, so that a node without the package can say so."""
    drivers, uri = versions(), out.uri
    sizes = {node["NodeID"]: (size_of(node).cpus, size_of(node).gpus) for node in nodes}

    def examine_this_node() -> list[Finding]:
        import ray

        from cwcf_ray.cluster.check.node import examine

        return examine(drivers, uri, scratch, *sizes[ray.get_runtime_context().get_node_id()])

    return examine_this_node


def _findings(answer: list[Finding] | RayError) -> list[Finding]:
    if isinstance(answer, RayTaskError):
        return [Finding("imports", False, f"{cause(answer).rstrip('.')}. {REINSTALL}")]
    if isinstance(answer, GetTimeoutError):
        remedy = "See that its ports are open to the other nodes, and that it can reach --out."
        return [Finding("answer", False, f"None came in {_ANSWER_SECONDS} s. {remedy}")]
    if isinstance(answer, RayError):
        remedy = "If the node was pre-empted, check again. If not, give it more memory."
        return [Finding("answer", False, f"The node or its process was lost. {remedy}")]
    return answer


def _described(size: Nodes) -> str:
    cpus = counted(int(size.cpus), "CPU")
    return f"{cpus} and {counted(int(size.gpus), 'GPU')}" if size.gpus else cpus
