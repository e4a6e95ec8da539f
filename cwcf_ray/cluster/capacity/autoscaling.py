"""Which nodes a cluster could add. Autoscalers do not tell a job, so their settings are read."""

import json
import math
import os
from dataclasses import dataclass
from pathlib import Path

import yaml

from cwcf_ray.core.errors import CwcfError

# For clusters that `ray up` did not start, such as KubeRay's: a JSON list of `Nodes`' fields.
VARIABLE = "CWCF_AUTOSCALING"
_EXAMPLE = '[{"cpus": 8, "gpus": 1, "count": 4}]'


@dataclass(frozen=True)
class Nodes:
    """Machines of one size."""

    cpus: float
    gpus: float = 0
    # The most that there can be.
    count: float = 1

    def room_for(self, cpus: float, gpus: float) -> float:
        """How many trials of this size run at once. No trial straddles two cards."""
        by_gpus = math.floor(self.gpus / gpus) if gpus > 1 else math.inf
        if 0 < gpus <= 1:
            by_gpus = math.floor(self.gpus) * math.floor(1 / gpus + 1e-9)
        on_one = min(math.floor(self.cpus / cpus + 1e-9) if cpus else math.inf, by_gpus)
        return on_one * self.count if on_one else 0


def scalable_workers() -> list[Nodes]:
    """Each kind of worker that autoscaling manages, with those now running counted in."""
    declared = os.environ.get(VARIABLE)
    if declared is None:
        return _from_launcher(Path.home() / "ray_bootstrap_config.yaml")
    try:
        return [Nodes(**{k: float(v) for k, v in kind.items()}) for kind in json.loads(declared)]
    except (ValueError, TypeError, AttributeError):
        raise CwcfError(f"{VARIABLE} must look like {_EXAMPLE}.") from None


def _from_launcher(path: Path) -> list[Nodes]:
    """`ray up` leaves the cluster's file on the head, which is where a submitted job runs."""
    config = (yaml.safe_load(path.read_text()) if path.exists() else None) or {}
    most = config.get("max_workers", math.inf)
    kinds = []
    for name, kind in config.get("available_node_types", {}).items():
        count = min(most, kind.get("max_workers", 0 if name == config["head_node_type"] else most))
        resources = kind.get("resources", {})
        kinds.append(Nodes(resources.get("CPU", 0), resources.get("GPU", 0), count))
    return [nodes for nodes in kinds if nodes.count]
