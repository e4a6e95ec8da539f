"""The file that `cwcf export` writes: one step of a policy, with its names in the metadata."""

import json
from typing import Any

import numpy as np

from cwcf_ray.agents.agent import Agent
from cwcf_ray.agents.kinds.dueling import DuelingAgent
from cwcf_ray.agents.kinds.fast import FastAgent
from cwcf_ray.agents.kinds.protocol import ProtocolAgent
from cwcf_ray.agents.kinds.q import QAgent
from cwcf_ray.agents.kinds.rounds import RoundAgent
from cwcf_ray.agents.kinds.subset import SubsetAgent
from cwcf_ray.agents.kinds.waterfall import WaterfallAgent
from cwcf_ray.core import formats
from cwcf_ray.core.arrays import Bools, Ints
from cwcf_ray.core.errors import CwcfError
from cwcf_ray.data.schema import Column
from cwcf_ray.decision.rule import Conclusions
from cwcf_ray.export import protocol, trees  # noqa: F401 (Their operators.)
from cwcf_ray.export.graph import Graph
from cwcf_ray.export.state import read_states
from cwcf_ray.export.tensor import on_each_row
from cwcf_ray.export.values import encode, odd_values, read_values
from cwcf_ray.problem.episodes import STOP, round_in_order
from cwcf_ray.problem.states import RoundLimits, States
from cwcf_ray.tasks.task import Task

METADATA_KEY = "cwcf_export"
# By exact type, as a subclass may run anything.
_AGENTS = (FastAgent, RoundAgent, QAgent, DuelingAgent, SubsetAgent, WaterfallAgent, ProtocolAgent)


def refusal(kind: str) -> CwcfError:
    kinds = ", ".join(each.kind for each in _AGENTS)
    return CwcfError(f"A policy of the kind {kind!r} can't be exported. These can: {kinds}.")


def export_step(agent: Agent, withheld: Bools, hard_budget: float | None) -> bytes:
    """The file never asks for the `withheld` features, nor spends more than `hard_budget`."""
    if type(agent) not in _AGENTS:
        raise refusal(vars(type(agent)).get("kind", type(agent).__name__))
    if agent.spec.task.models.forests:
        raise CwcfError(f"A policy that was trained with {agent.spec.task.flag} can't be exported.")
    if agent.spec.prices.cost_columns:
        raise CwcfError(
            "A policy whose prices have a cost_column can't be exported, as a graph takes no real "
            "charges. Use it from Python, or with `cwcf serve`."
        )
    graph, spec, encoding = Graph("policy step"), agent.spec, agent.encoding
    values, order = read_values(graph, spec.schema), getattr(agent, "order", np.arange(0))
    states = read_states(graph, spec, values, withheld, hard_budget, order)
    encoded = encode(values, encoding)
    if any(code.form == "raw" for code in encoding.columns):
        # A caller may send NaN for what is not known.
        encoded = np.where(states.known.take(encoding.feature_of_channel, axis=1), encoded, 0)

    purchases, answers, beliefs = agent.choose(encoded, states)
    told = _told(
        spec.task, agent.conclude(answers, beliefs.astype(np.float32), encoded, states.known)
    )
    outputs = {
        "next": _free_first(states, purchases).astype(np.int64),
        **told,
        "cost": states.spent,
    }
    if spec.counts_rounds:
        outputs["rounds"] = states.rounds.astype(np.int64)
    if spec.prices.has_latencies:
        outputs["latency"] = states.waited
    known = states.known.take(spec.prices.feature_of_column, axis=1)
    outputs |= odd_values(values, known, spec.schema)
    for name, output in outputs.items():
        tensor = on_each_row(output, values)
        graph.output(name, tensor.flat_name(), tensor.dtype, tensor.shape[1:])
    return graph.dump({METADATA_KEY: json.dumps(_described(agent, hard_budget))})


def _told(task: Task, conclusions: Conclusions) -> dict[str, Any]:
    answers, beliefs, referred = conclusions
    told = {
        "label": answers.astype(np.result_type(task.answer_type, int)),
        "probabilities": beliefs if task.classes else None,
        "interval": task.intervals(beliefs),
        "referred": referred,
    }
    return {name: output for name, output in told.items() if output is not None}


def _free_first(states: States, purchases: Ints) -> Ints:
    """As in a `Case`, features priced at zero are asked for before the policy chooses."""
    free = np.flatnonzero(states.prices.free & ~states.prices.gone)
    if not len(free):
        return purchases
    first = round_in_order(free, ~(states.known | states.unavailable))
    width = max(len(free), purchases.shape[1])
    padded = (np.hstack([p, np.full((1, width - p.shape[1]), STOP)]) for p in (first, purchases))
    return np.where(first[:, :1] >= 0, *padded)


def _described(agent: Agent, hard_budget: float | None) -> dict[str, Any]:
    """Callers find this at the end of the file by its first key, so the format promises both."""
    schema, limits = agent.spec.schema, agent.spec.limits or RoundLimits()
    columns = schema.columns
    features = [
        {"name": f.name, "columns": [columns[at].name for at in f.columns], "cost": f.cost}
        for f in agent.spec.prices.features
    ]
    return {
        "cwcf_export_version": formats.POLICY_EXPORT.version,
        "kind": agent.kind,
        "features": features,
        "numbers": [{"name": c.name, "unit": _unit(c)} for c in columns if c.kind == "numeric"],
        "categories": [
            {"name": c.name, "names": c.categories} for c in columns if c.kind == "categorical"
        ],
        "classes": schema.classes,
        "hard_budget": hard_budget,
        **limits._asdict(),
    }


def _unit(column: Column) -> str:
    if column.date_format:
        return "days since 1970"
    units = {"duration": "seconds", "fraction": "fraction", "period": f"{column.unit} since 1970"}
    return units.get(column.quantity or "", column.unit)
