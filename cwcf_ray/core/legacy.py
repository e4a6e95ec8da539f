"""All that serves only the files and scripts of earlier releases."""

import csv
import importlib
import io
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any

# Pickles, RLlib's checkpoints and copies of slurm.sbatch name modules that have since moved.
_MOVED = {
    "cwcf_ray.errors": "cwcf_ray.core.errors",
    "cwcf_ray.policy": "cwcf_ray.serving",
    "cwcf_ray.policy.answers": "cwcf_ray.serving.answers",
    "cwcf_ray.policy.decision": "cwcf_ray.serving.decision",
    "cwcf_ray.policy.facts": "cwcf_ray.agents.facts",
    "cwcf_ray.gating.teacher": "cwcf_ray.gating.policy.teacher",
    "cwcf_ray.gating.atari": "cwcf_ray.gating.worlds.atari",
    "cwcf_ray.policy.policy": "cwcf_ray.serving.policy",
    "cwcf_ray.distributed": "cwcf_ray.cluster",
    "cwcf_ray.distributed.local_ray": "cwcf_ray.cluster.local_ray",
    "cwcf_ray.distributed.teacher_module": "cwcf_ray.gating.rllib.module",
}


class MovedModules:
    """An import hook that gives an old module the contents of its successor."""

    def find_spec(self, name: str, *_: Any) -> ModuleSpec | None:
        loader: Any = self
        return ModuleSpec(name, loader, is_package=True) if name in _MOVED else None

    def create_module(self, spec: ModuleSpec) -> None:
        return None

    def exec_module(self, module: ModuleType) -> None:
        successor = importlib.import_module(_MOVED[module.__name__])
        vars(module).update({k: v for k, v in vars(successor).items() if not k.startswith("__")})


def index_from_frontier_csv(content: bytes) -> list[dict[str, Any]]:
    """A sweep that was reported before policies.json existed lists its policies only here."""
    figures = ("validation_error", "validation_cost", "largest_price")
    return [
        {
            "policy": row["policy"],
            "lam": row["lambda"] or None,
            "recommended": row["recommended"].lower() == "true",
            **{name: row[name] for name in figures},
        }
        for row in csv.DictReader(io.StringIO(content.decode("utf-8-sig")), restval="")
        if row["policy"]
    ]


def optimiser_state(saved: dict[str, Any]) -> dict[str, Any]:
    """The paper's recipe once saved the state of torch's own Adam or RMSprop."""
    if "param_groups" not in saved:
        return saved
    states = [saved["state"][index] for index in sorted(saved["state"])]
    squares = [state.get("exp_avg_sq", state.get("square_avg")) for state in states]
    means = [s.get("exp_avg", 0 * square) for s, square in zip(states, squares, strict=True)]
    return {"mean": means, "square": squares}
