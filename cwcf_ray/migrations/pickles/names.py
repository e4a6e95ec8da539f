"""The classes that stored pickles name in modules that are gone, and what each now opens as."""

import importlib
from functools import partial
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any

# By the module that has a class today: each old module, with the classes that have moved from it.
_MOVED = {
    "agents.facts": {"policy.facts": "Facts Validation ColumnProfile"},
    "core.errors": {"errors": "CwcfError"},
    "gating.environments.atari": {"gating.atari": "Atari", "gating.worlds.atari": "Atari"},
    "gating.policy.teacher": {"gating.teacher": "TorchTeacher"},
    "gating.report.rows": {"analysis.gate_table": "GateRow"},
    "gating.report.summary": {"analysis.gate_report": "GateSummary"},
    "gating.rllib.module": {"distributed.teacher_module": "LayoutModule"},
    "intervals": {"analysis.intervals": "Estimate", "results.intervals": "Estimate"},
    "migrations.pickles.cases": {
        **{f"{package}.case": "Case" for package in ("policy", "serving")},
        **{f"{package}.batch": "Batch" for package in ("policy", "serving")},
        **{f"{package}.decision": "Decisions" for package in ("policy", "serving")},
    },
    "serving.cases.decision": {"policy.decision": "Decision", "serving.decision": "Decision"},
    "serving.cases.explanation": {"serving.explanation": "Explanation Step Belief Option"},
    "serving.cases.progress": {"policy.answers": "FetchError", "serving.answers": "FetchError"},
    "serving.cases.readers": {"policy.answers": "_Unavailable", "serving.answers": "_Unavailable"},
    "serving.policy": {"policy.policy": "Policy"},
    "storage.folder": {"runs.folder": "RunFolder"},
}
# Private classes that public objects held. Each opens as a `Record`, to be read and dropped.
_PRIVATE = {
    # f3cbdc5
    "acquisition.prices": "Feature PriceList",
    "acquisition.problem": "Terms",
    "acquisition.states": "States",
    "analysis.comparison": "Comparison Recommendation",
    "analysis.findings": "Findings",
    "analysis.fold_results": "CrossValidated FoldResult FoldScore",
    "analysis.frontier": "Point Target",
    "analysis.habits": "Branch FeatureUse Habits",
    "analysis.records": "PointResult ProblemFacts TrialResult",
    "analysis.scores": "Scores",
    "analysis.summary": "Summary",
    "gating.results": "Result Trace Trial",
    "gating.timing": "Timing",
    "policy.agent": "Choices",
    "policy.answers": "FeatureReader Readers",
    "policy.encoding": "ColumnCode Encoding",
    "policy.fast_agent": "FastAgent",
    "policy.fast_row": "FastRow FoldedAgent _Network",
    "policy.one_row": "OneRow",
    "policy.q_agent": "QAgent",
    "policy.rollout": "Outcomes",
    "policy.tree_agent": "TreeAgent Trees",
    # 37f562f
    "agents.encoding": "ColumnCode Encoding",
    "agents.fast_agent": "FastAgent",
    "agents.inputs": "VectorLayout",
    "agents.own_network": "OwnNetworkAgent",
    "agents.predictor": "Cuts NetworkPredictor",
    "agents.protocol_agent": "Nodes ProtocolAgent",
    "agents.q_agent": "QAgent",
    "agents.round_agent": "Menu RoundAgent RoundPlanner",
    "agents.subset_agent": "SubsetAgent",
    "agents.trees": "NumberTrees TreePredictor Trees",
    "agents.unweighting": "Unweighting",
    "agents.waterfall_agent": "WaterfallAgent",
    "problem.floor": "RecallFloor",
    "problem.regression": "Regression Scale",
    "problem.target": "Classification Referral",
    "serving.answers": "FeatureReader Readers",
    "serving.open_round": "OpenRound",
}
_MODULES = [f"cwcf_ray.{old}." for olds in (_PRIVATE, *_MOVED.values()) for old in olds]


class Record:
    """An object's attributes or, as `items`, a named tuple's values."""

    items: tuple[Any, ...]

    def __new__(cls, *items: Any) -> "Record":
        record = super().__new__(cls)
        if items:
            record.items = items
        return record

    def __setstate__(self, state: dict[str, Any]) -> None:
        # pydantic keeps a model's fields one level down.
        vars(self).update(state.get("__dict__", state))


class OldModules:
    """An import hook, as pickle finds a class by importing its module."""

    def find_spec(self, name: str, *_: Any) -> ModuleSpec | None:
        loader: Any = self
        is_named = any(module.startswith(f"{name}.") for module in _MODULES)
        return ModuleSpec(name, loader, is_package=True) if is_named else None

    def create_module(self, spec: ModuleSpec) -> None:
        return None

    def exec_module(self, module: ModuleType) -> None:
        vars(module)["__getattr__"] = partial(_find, module.__name__.removeprefix("cwcf_ray."))


def _find(old: str, name: str) -> Any:
    if name in _PRIVATE.get(old, "").split():
        return Record
    for home, moved in _MOVED.items():
        if name in moved.get(old, "").split():
            return getattr(importlib.import_module(f"cwcf_ray.{home}"), name)
    raise AttributeError(f"module 'cwcf_ray.{old}' has no attribute {name!r}")
