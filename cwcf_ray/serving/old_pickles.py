"""What the first release's pickles find under its modules' names. See `core/legacy.py`.

Those pickles hold its private objects, which load as inert records. Each public object then
builds its present self from them.
"""

from functools import cache
from typing import Any

import numpy as np

from cwcf_ray.agents.agent import Agent
from cwcf_ray.agents.encoding import ColumnCode, Encoding
from cwcf_ray.agents.facts import Facts
from cwcf_ray.agents.perceptron import name_layers
from cwcf_ray.agents.policy_file import dump_policy
from cwcf_ray.agents.rollout import Outcomes
from cwcf_ray.core.arrays import Ints
from cwcf_ray.decision.rule import DecisionRule
from cwcf_ray.problem.episodes import STOP
from cwcf_ray.problem.prices import Feature, PriceList
from cwcf_ray.problem.problem import ProblemSpec
from cwcf_ray.serving.cases import batch, case, decision
from cwcf_ray.serving.cases.decision import Decision as Decision
from cwcf_ray.serving.cases.limits import Limits
from cwcf_ray.serving.cases.progress import FetchError as FetchError
from cwcf_ray.serving.cases.readers import _Unavailable as _Unavailable
from cwcf_ray.serving.policy import Policy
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
        policy = _policy(state["_row"].agent)
        policy.fingerprint = state["_fingerprint"]
        new = policy.start(hard_budget=state["_states"].hard_budget)
        for index, (how, values) in state["_steps"].items():
            answer = None if how == "unavailable" else values
            new._live.record(policy.readers.all[index], answer, charged=how == "bought")
        _become(self, new)


class Batch(batch.Batch):
    def __setstate__(self, state: dict[str, Any]) -> None:
        old = state["_states"]
        arrays = {name: state[f"_{name}"] for name in ("values", "fetched_free", "purchases")}
        arrays |= {"known": old.known, "unavailable": old.unavailable, "waited": 0 * old.spent}
        arrays["rounds"] = (arrays["purchases"] != STOP).sum(axis=1)
        arrays["round_rows"], arrays["round"] = batch._NO_ROUND
        limits = Limits.of(_policy(state["_agent"]), hard_budget=old.hard_budget)
        _become(self, batch.Batch.resume(limits, arrays))


class Decisions(decision.Decisions):
    def __setstate__(self, state: dict[str, Any]) -> None:
        spec, outcomes = _spec(state["_terms"]), Outcomes(**vars(state["_outcomes"]))
        free, odd = state["_fetched_free"], state["_odd"]
        known = free | _bought(outcomes.purchases, len(spec.prices))
        new = decision.Decisions.of(spec, outcomes, np.zeros(odd.shape, np.float32), known, free)
        new.odd = odd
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


def _policy(old: Any) -> Policy:
    return Policy(dump_policy(_agent(old), Facts(method="unknown")))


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
