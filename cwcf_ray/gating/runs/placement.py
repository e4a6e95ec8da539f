"""What each gating trial reserves."""

import math
from collections.abc import Sequence

from cwcf_ray.cluster.capacity.autoscaling import Nodes
from cwcf_ray.cluster.capacity.resources import ResourcePlan
from cwcf_ray.gating.environments.environment import Sizes
from cwcf_ray.settings.cluster import ClusterSettings


def plan_trials(
    wanted: ClusterSettings, nodes: Sequence[Nodes], trials: int, sizes: Sizes
) -> ResourcePlan:
    """Trials share the CPUs evenly, but none takes more than it has batches to play."""
    gpus = wanted.gpus or 0
    usable = [size for size in nodes if size.cpus and (size.gpus or not gpus)]
    limits = [
        math.ceil(sizes.episodes / sizes.episode_batch),
        max((n.cpus for n in usable), default=1),
    ]
    if gpus:
        # The cards say how many run at once, and each card has its part of a node's CPUs.
        limits += [size.cpus / size.gpus * gpus for size in usable]
    else:
        limits.append(sum(size.cpus * size.count for size in usable) / trials)
    return ResourcePlan(wanted.cpus or max(1, int(min(limits))), gpus)
