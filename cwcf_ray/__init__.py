"""Learn which features are worth paying for, case by case.

These names are the whole public API. Each is imported when first used, so that a service that
only predicts never loads torch or Ray.
"""

import importlib
import sys
from typing import TYPE_CHECKING, Any

from cwcf_ray.migrations.pickles.names import OldModules

if TYPE_CHECKING:
    from cwcf_ray.api.environment import make_environment as make_environment
    from cwcf_ray.api.estimator import CostlyFeatureClassifier as CostlyFeatureClassifier
    from cwcf_ray.api.evaluation import evaluate as evaluate
    from cwcf_ray.api.gate import gate as gate
    from cwcf_ray.api.regressor import CostlyFeatureRegressor as CostlyFeatureRegressor
    from cwcf_ray.api.sweep import SweepResult as SweepResult
    from cwcf_ray.api.sweep import open_sweep as open_sweep
    from cwcf_ray.api.sweep import reprice as reprice
    from cwcf_ray.api.sweep import sweep as sweep
    from cwcf_ray.cluster.local_ray import ray_session as ray_session
    from cwcf_ray.cluster.serve import make_deployment as make_deployment
    from cwcf_ray.core.errors import CwcfError as CwcfError
    from cwcf_ray.gating.environments.atari import Atari as Atari
    from cwcf_ray.gating.loading import load_gated as load_gated
    from cwcf_ray.gating.policy.teacher import TorchTeacher as TorchTeacher
    from cwcf_ray.gating.runs.sources import load_teacher as load_teacher
    from cwcf_ray.serving.cases.case import Case as Case
    from cwcf_ray.serving.cases.decision import Decision as Decision
    from cwcf_ray.serving.cases.decision import Decisions as Decisions
    from cwcf_ray.serving.cases.explanation import Explanation as Explanation
    from cwcf_ray.serving.cases.progress import FetchError as FetchError
    from cwcf_ray.serving.cases.readers import UNAVAILABLE as UNAVAILABLE
    from cwcf_ray.serving.log.decision_log import DecisionLog as DecisionLog
    from cwcf_ray.serving.policy import Policy as Policy
    from cwcf_ray.serving.service.app import make_app as make_app
    from cwcf_ray.training.registry import PaperRecipe as PaperRecipe

_MODULES = {
    "Policy": "serving.policy",
    "Case": "serving.cases.case",
    "Decision": "serving.cases.decision",
    "Decisions": "serving.cases.decision",
    "Explanation": "serving.cases.explanation",
    "DecisionLog": "serving.log.decision_log",
    "make_app": "serving.service.app",
    "make_deployment": "cluster.serve",
    "UNAVAILABLE": "serving.cases.readers",
    "FetchError": "serving.cases.progress",
    "CwcfError": "core.errors",
    "evaluate": "api.evaluation",
    "sweep": "api.sweep",
    "open_sweep": "api.sweep",
    "reprice": "api.sweep",
    "SweepResult": "api.sweep",
    "CostlyFeatureClassifier": "api.estimator",
    "CostlyFeatureRegressor": "api.regressor",
    "make_environment": "api.environment",
    "ray_session": "cluster.local_ray",
    "PaperRecipe": "training.registry",
    "gate": "api.gate",
    "load_teacher": "gating.runs.sources",
    "TorchTeacher": "gating.policy.teacher",
    "load_gated": "gating.loading",
    "Atari": "gating.environments.atari",
}
__all__ = list(_MODULES)

sys.meta_path.append(OldModules())


def __getattr__(name: str) -> Any:
    if name == "__version__":
        return importlib.import_module("importlib.metadata").version("cwcf-ray")
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module(f"{__name__}.{_MODULES[name]}"), name)


def __dir__() -> list[str]:
    return sorted([*__all__, "__version__"])
