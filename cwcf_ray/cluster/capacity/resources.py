"""One plan for what each training trial reserves, and where its actors run."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from cwcf_ray.cluster.capacity.autoscaling import Nodes
from cwcf_ray.cluster.capacity.nodes import check_fit
from cwcf_ray.core.text import counted
from cwcf_ray.settings.cluster import ClusterSettings


@dataclass(frozen=True)
class ResourcePlan:
    """A trial reserves one bundle, on one node.

    Its replay and shards live within that bundle and ask for nothing more, so they never wait.
    """

    cpus: int = 1
    gpus: float = 0
    shards: int = 1
    # How many such trials the cluster can run at once.
    room: float = 1
    # How many shards, with a core each, would keep its share of a GPU busy.
    shards_needed: int = 0

    @property
    def device(self) -> str:
        return "cuda" if self.gpus else "cpu"

    @property
    def learner_threads(self) -> int:
        return 1 if self.gpus else max(1, self.cpus - self.shards)

    @property
    def bundle(self) -> dict[str, float]:
        return {"CPU": self.cpus, **({"GPU": self.gpus} if self.gpus else {})}

    def describe(self) -> str:
        reserved = counted(self.cpus, "CPU") + (f" and {self.gpus:g} GPU" if self.gpus else "")
        plan = (
            f"Each training trial reserves {reserved} on one node, for its learner "
            f"(device {self.device}), its replay and {counted(self.shards, 'shard')}. "
            f"The cluster has room for {self.room:g} at once."
        )
        if min(self.shards, self.cpus - 1) >= self.shards_needed:
            return plan
        limit = "Its shards" if self.cpus > self.shards_needed else "Its cores"
        return (
            f"{plan} {limit} are likely to be the limit: to keep the GPU busy, a trial needs about "
            f"{counted(self.shards_needed, 'shard')} and {self.shards_needed + 1} CPUs."
        )


def make_plan(
    wanted: ClusterSettings,
    nodes: Sequence[Nodes],
    trials: int,
    *,
    use_gpu: bool,
    small: bool,
    shards_for_gpu: float = 1,
) -> ResourcePlan:
    """`small` trials share cards when there are more trials than cards."""
    gpus = (wanted.gpus or _card_share(nodes, trials, small)) if use_gpu else 0
    needed = math.ceil(shards_for_gpu * gpus)
    # The learner and the replay share a core.
    most = 1 + (wanted.shards or needed)
    cpus = wanted.cpus or (_cpus_beside(nodes, gpus, most) if gpus else 1)
    check_fit([{"CPU": cpus, "GPU": gpus}], nodes)
    shards = wanted.shards or (max(1, cpus - 1) if gpus else 1)
    room = sum(size.room_for(cpus, gpus) for size in nodes)
    return ResourcePlan(cpus, gpus, shards, room, needed)


def _card_share(nodes: Sequence[Nodes], trials: int, small: bool) -> float:
    cards = sum(size.gpus * size.count for size in nodes if size.gpus)
    if not small or trials <= cards:
        return 1
    return 0.5 if trials <= 2 * cards else 0.25


def _cpus_beside(nodes: Sequence[Nodes], gpus: float, most: int) -> int:
    """No more than the card's share of its node, so that no card is left idle for want of CPUs."""
    shares = [int(size.cpus / size.gpus * gpus) for size in nodes if size.gpus]
    return max(1, min([most, *shares]))
