"""The file that `cwcf export` writes: one step of a policy, with its names in the metadata."""

import json
from collections.abc import Callable
from typing import Any

import numpy as np

from cwcf_ray.agents.agent import Agent
from cwcf_ray.agents.fast_agent import FastAgent
from cwcf_ray.agents.protocol_agent import ProtocolAgent
from cwcf_ray.agents.q_agent import QAgent
from cwcf_ray.agents.round_agent import RoundAgent
from cwcf_ray.agents.subset_agent import SubsetAgent
from cwcf_ray.agents.waterfall_agent import WaterfallAgent
from cwcf_ray.core import formats
from cwcf_ray.core.arrays import Bools
from cwcf_ray.core.errors import CwcfError
from cwcf_ray.core.onnx_graph import Graph
from cwcf_ray.data.schema import Column
from cwcf_ray.export import fast, paper, protocol, stages
from cwcf_ray.export.state import OPEN, State, round_in_order
from cwcf_ray.export.targets import Choice, conclude
from cwcf_ray.export.tensor import Tensor, where
from cwcf_ray.export.values import ROWS
from cwcf_ray.problem.episodes import STOP

METADATA_KEY = "cwcf_export"
# By exact type, as a subclass may choose in any way.
_CHOOSERS: dict[type[Agent], Callable[[State, Any], Choice]] = {
    FastAgent: fast.choose_one,
    RoundAgent: fast.choose_round,
    QAgent: paper.choose_by_value,
    SubsetAgent: stages.choose_subset,
    WaterfallAgent: stages.choose_stage,
    ProtocolAgent: protocol.follow_protocol,
}


def refusal(kind: str) -> CwcfError:
    kinds = ", ".join(each.kind for each in _CHOOSERS)
    return CwcfError(f"A policy of the kind {kind!r} can't be exported. These can: {kinds}.")


def export_step(agent: Agent, withheld: Bools, hard_budget: float | None) -> bytes:
    """The file never asks for the `withheld` features, nor spends more than `hard_budget`."""
    if type(agent) not in _CHOOSERS:
        raise refusal(vars(type(agent)).get("kind", type(agent).__name__))
    graph, spec = Graph("policy step"), agent.spec
    order = agent.order if isinstance(agent, SubsetAgent | WaterfallAgent) else np.arange(0)
    state = State(graph, agent, withheld, hard_budget, order)
    choice = _CHOOSERS[type(agent)](state, agent)
    outputs: dict[str, tuple[Tensor, int | None]] = {
        "next": _free_first(state, choice),
        **conclude(state, agent, choice),
        "cost": (state.cost, None),
    }
    if spec.counts_rounds:
        outputs["rounds"] = state.waiting[0].squeeze().cast(np.int64), None
    if spec.prices.has_latencies:
        outputs["latency"] = state.waiting[1].squeeze(), None
    for name, (tensor, width) in outputs.items():
        graph.output(name, tensor.name, tensor.dtype, (ROWS, width) if width else (ROWS,))
    return graph.dump({METADATA_KEY: json.dumps(_described(state, agent.kind))})


def _free_first(state: State, choice: Choice) -> tuple[Tensor, int]:
    """As in a `Case`, features priced at zero are asked for before the policy chooses."""
    free = np.flatnonzero(state.prices.free & state.on_offer)
    if not len(free):
        return choice.purchases, choice.width
    lacking = state.by_status({OPEN: True}, False, bool).take(free)
    width = max(len(free), choice.width)
    first = round_in_order(free, lacking).padded(0, width - len(free), STOP)
    return where(
        lacking.any(), first, choice.purchases.padded(0, width - choice.width, STOP)
    ), width


def _described(state: State, kind: str) -> dict[str, Any]:
    """Callers find this at the end of the file by its first key, so the format promises both."""
    schema = state.spec.schema
    columns = schema.columns
    features = [
        {"name": f.name, "columns": [columns[at].name for at in f.columns], "cost": f.cost}
        for f in state.prices.features
    ]
    return {
        "cwcf_export_version": formats.POLICY_EXPORT.version,
        "kind": kind,
        "features": features,
        "numbers": [{"name": c.name, "unit": _unit(c)} for c in columns if c.kind == "numeric"],
        "categories": [
            {"name": c.name, "names": c.categories} for c in columns if c.kind == "categorical"
        ],
        "classes": schema.classes,
        "hard_budget": state.hard_budget,
        "max_rounds": state.max_rounds,
        "max_latency": state.max_latency,
    }


def _unit(column: Column) -> str:
    if column.date_format:
        return "days since 1970"
    units = {"duration": "seconds", "fraction": "fraction", "period": f"{column.unit} since 1970"}
    return units.get(column.quantity or "", column.unit)
