"""What the first release's pickles find under its modules' names. See `core/legacy.py`.

Those pickles hold its private objects, which load as inert records. Each public object then
builds its present self from them.
"""

from functools import cache
from typing import Any

import numpy as np

from cwcf_ray.agents import policy_file  # noqa: F401 (It defines the agents' kinds.)
from cwcf_ray.agents.agent import Agent
from cwcf_ray.agents.encoding import ColumnCode, Encoding
from cwcf_ray.agents.one_row import start_row
from cwcf_ray.agents.perceptron import name_layers
from cwcf_ray.agents.rollout import Outcomes
from cwcf_ray.core.arrays import Ints
from cwcf_ray.decision.rule import DecisionRule
from cwcf_ray.problem.episodes import STOP
from cwcf_ray.problem.prices import Feature, PriceList
from cwcf_ray.problem.problem import ProblemSpec
from cwcf_ray.serving import batch, case, decision
from cwcf_ray.serving.answers import Readers
from cwcf_ray.serving.decision import Decision as Decision
from cwcf_ray.tasks.classification.task import Classification

_KINDS = {"FastAgent": "fast", "QAgent": "q", "TreeAgent": "tree"}


class _Record:
    def __new__(cls, *_: Any) -> "_Record":
        return super().__new__(cls)

    def __setstate__(self, state: dict[str, Any]) -> None:
        # pydantic keeps a model's fields one level down.
        vars(self).update(state.get("__dict__", state))


@cache
def __getattr__(name: str) -> type:
    if name.startswith("__"):
        raise AttributeError(name)
    return type(name, (_Record,), {})


class Case(case.Case):
    def __setstate__(self, state: dict[str, Any]) -> None:
        agent = _agent(state["_row"].agent)
        readers = Readers(agent.spec)
        new = case.Case(
            start_row(agent, state["_states"].hard_budget), readers, state["_fingerprint"]
        )
        for index, (how, values) in state["_steps"].items():
            answer = None if how == "unavailable" else values
            new._record(readers.all[index], answer, charged=how == "bought")
        _become(self, new)


class Batch(batch.Batch):
    def __setstate__(self, state: dict[str, Any]) -> None:
        agent, old = _agent(state["_agent"]), state["_states"]
        new = batch.Batch(agent, Readers(agent.spec), len(old.spent), {}, (), old.hard_budget)
        for features in state["_purchases"].T:
            rows = np.flatnonzero(features != STOP)
            new.charge(rows, features[rows])
        new.states.known[:], new.states.unavailable[:] = old.known, old.unavailable
        new.encoded[:], new._values[:] = state["_encoded"], state["_values"]
        new._fetched_free[:] = state["_fetched_free"]
        _become(self, new)


class Decisions(decision.Decisions):
    def __setstate__(self, state: dict[str, Any]) -> None:
        spec, outcomes = _spec(state["_terms"]), Outcomes(**vars(state["_outcomes"]))
        free, odd = state["_fetched_free"], state["_odd"]
        known = free | _bought(outcomes.purchases, len(spec.prices))
        new = decision.Decisions(spec, outcomes, np.zeros(odd.shape, np.float32), known, free)
        new._odd = odd
        _become(self, new)


def _bought(purchases: Ints, features: int) -> Any:
    bought = np.zeros((len(purchases), features), bool)
    rows, steps = np.nonzero(purchases != STOP)
    bought[rows, purchases[rows, steps]] = True
    return bought


def _become(old: object, new: object) -> None:
    old.__class__ = type(new)
    vars(old).update(vars(new))


def _spec(terms: Any) -> ProblemSpec:
    prices = PriceList([Feature(**vars(feature)) for feature in terms.prices.features])
    rule = DecisionRule(Classification(terms.schema.classes, terms.loss, terms.loss_unit))
    return ProblemSpec(terms.schema, prices, rule, terms.hard_budget)


def _agent(old: Any) -> Agent:
    """By way of the arrays that its policy file had, under the same names."""
    spec, fields = _spec(old.terms), vars(old)
    encoding = Encoding([ColumnCode(**vars(code)) for code in old.encoding.columns], spec.prices)
    numbers = {k: v for k, v in fields.items() if isinstance(v, np.ndarray | float | int)}
    arrays = {name: np.atleast_1d(value) for name, value in numbers.items()}
    for field, name in (("classifier", "classifier"), ("planner", "planner"), ("layers", "q")):
        arrays |= name_layers(name, fields.get(field, ()))
    arrays |= vars(old.trees) if "trees" in fields else {}
    return Agent.by_kind[_KINDS[type(old).__name__]].from_arrays(spec, encoding, arrays)
