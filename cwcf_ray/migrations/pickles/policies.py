"""An old case or batch held its policy's private objects. They are written as its file had them.

That file then opens as any old one does, so nothing here follows later changes to agents.
"""

import json
from dataclasses import replace
from typing import Any

import numpy as np

from cwcf_ray.agents.predictors.perceptron import name_layers
from cwcf_ray.core import formats
from cwcf_ray.core.arrays import prefixed
from cwcf_ray.serving.policy import Policy

_FORMAT = replace(formats.POLICY, version=3)
_PROTOCOL = "columns thresholds categories missing_is_yes children rounds answers beliefs"
_UNWEIGHTING = "roots channels thresholds children log_weights scales bias"
# The fields of 37f562f's fast agent that its file names otherwise.
_KEYS = {"trained_lambdas": "heads", "stop_lambda": "dial"}


def policy_of(agent: Any) -> Policy:
    kind, arrays = _kind(agent), _arrays(agent)
    description = spec_of(getattr(agent, "spec", None) or agent.terms) | {
        "kind": kind,
        "encoding": [vars(code) for code in agent.encoding.columns],
        "floor_threshold": getattr(agent, "floor_threshold", None),
        "facts": {"method": kind},
    }
    return Policy(_FORMAT.seal(description, arrays), recipe=getattr(agent, "recipe", None))


def spec_of(spec: Any) -> dict[str, Any]:
    """f3cbdc5 had the loss in the spec itself, and 37f562f in its target."""
    own = vars(spec) | vars(getattr(spec, "target", spec))
    return {
        "table": spec.schema.model_dump(mode="json"),
        "features": [vars(feature) for feature in spec.prices.features],
        "loss": own["loss"].tolist() if "loss" in own else [],
        "loss_unit": own.get("unit", own.get("loss_unit")),
        "referral": own.get("referral") and own["referral"].items,
        **{name: own.get(name) and vars(own[name]) for name in ("floor", "scale")},
        **{name: own.get(name) for name in ("hard_budget", "limits", "positive", "coverage")},
    }


def _kind(agent: Any) -> str:
    by_field = {
        "single": "rounds",
        "planner": "fast",
        "nodes": "protocol",
        "sizes": "waterfall",
        "order": "tree",
        "recipe": "own-network",
        "layers": "q",
    }
    return next(kind for field, kind in by_field.items() if field in vars(agent))


def _arrays(old: Any) -> dict[str, Any]:
    """Of an agent, a predictor or trees. Any that a file didn't have are never read."""
    arrays: dict[str, Any] = {}
    for field, value in vars(old).items():
        if isinstance(value, np.ndarray | float | int):
            arrays[_KEYS.get(field, field)] = np.atleast_1d(value)
        elif value is not None:
            arrays |= _parts(old, field, value)
    return arrays


def _parts(old: Any, field: str, value: Any) -> dict[str, Any]:
    match field:
        case "single" | "predictor" | "trees":
            return _arrays(value)
        case "mean" | "spread":
            return prefixed(f"{field}.", _arrays(value))
        case "predictors":
            stages = (prefixed(f"stage{at}.", _arrays(each)) for at, each in enumerate(value))
            return {name: array for stage in stages for name, array in stage.items()}
        case "planner" if "single" in vars(old):
            menu, layers = value.items
            return prefixed("menu.", _named("sets leading", menu)) | name_layers("rounds", layers)
        case "classifier" | "planner":
            return name_layers(field, value)
        case "layers":
            return name_layers("classifier" if "frequencies" in vars(old) else "q", value)
        case "cuts":
            return prefixed(f"{field}.", _named("channels thresholds below rise", value))
        case "unweighting":
            return prefixed(f"{field}.", _named(_UNWEIGHTING, value))
        case "nodes":
            return _named(_PROTOCOL, value)
        case "category_scores":
            return {f"{field}.{column}": table for column, table in value.items()}
        case "weights":
            made_by = json.dumps({"recipe": old.recipe_name, "settings": old.settings})
            return prefixed("network.", value) | {"made_by": np.array([*made_by.encode()], "u1")}
    return {}


def _named(names: str, record: Any) -> dict[str, Any]:
    return dict(zip(names.split(), record.items, strict=True))
