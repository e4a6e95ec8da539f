"""All that serves only the pickles of earlier releases."""

import importlib
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any

# Pickles and RLlib's checkpoints name modules that have since moved.
_MOVED = {
    "cwcf_ray.errors": "cwcf_ray.core.errors",
    "cwcf_ray.policy": "cwcf_ray.serving",
    "cwcf_ray.policy.answers": "cwcf_ray.serving.old_pickles",
    "cwcf_ray.acquisition": "cwcf_ray.problem",
    "cwcf_ray.analysis": "cwcf_ray.results",
    "cwcf_ray.analysis.intervals": "cwcf_ray.intervals",
    "cwcf_ray.analysis.gate_report": "cwcf_ray.gating.report.summary",
    "cwcf_ray.analysis.gate_table": "cwcf_ray.gating.report.rows",
    "cwcf_ray.runs": "cwcf_ray.storage",
    "cwcf_ray.runs.folder": "cwcf_ray.storage.folder",
    "cwcf_ray.policy.facts": "cwcf_ray.agents.facts",
    "cwcf_ray.gating.teacher": "cwcf_ray.gating.policy.teacher",
    "cwcf_ray.gating.atari": "cwcf_ray.gating.environments.atari",
    "cwcf_ray.gating.worlds": "cwcf_ray.gating.environments",
    "cwcf_ray.gating.worlds.atari": "cwcf_ray.gating.environments.atari",
    "cwcf_ray.policy.policy": "cwcf_ray.serving.policy",
    "cwcf_ray.distributed": "cwcf_ray.cluster",
    "cwcf_ray.distributed.teacher_module": "cwcf_ray.gating.rllib.module",
}
# Pickles also hold private objects of these modules, which have no one successor.
_GONE = {
    "acquisition": "prices problem states",
    "analysis": "comparison findings fold_results frontier habits records scores summary",
    "gating": "results timing",
    "policy": "agent batch case decision encoding fast_agent fast_row one_row q_agent rollout "
    "tree_agent",
}
_MOVED |= {
    f"cwcf_ray.{package}.{module}": "cwcf_ray.serving.old_pickles"
    for package, modules in _GONE.items()
    for module in modules.split()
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
        vars(module).update({k: v for k, v in vars(successor).items() if k not in vars(module)})
