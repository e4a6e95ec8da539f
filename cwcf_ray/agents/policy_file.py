"""The policy file: an agent's arrays, and a description of its problem. It holds no code."""

import hashlib
from typing import Any

from cwcf_ray.agents.agent import Agent
from cwcf_ray.agents.facts import Facts
from cwcf_ray.agents.kinds import dueling, fast, protocol, q, rounds, subset, waterfall  # noqa: F401
from cwcf_ray.agents.kinds.own_network import OwnNetworkAgent
from cwcf_ray.agents.predictors import trees  # noqa: F401 (These define the kinds.)
from cwcf_ray.agents.predictors.encoding import ColumnCode, Encoding
from cwcf_ray.core import formats
from cwcf_ray.core.arrays import Arrays
from cwcf_ray.core.errors import CwcfError
from cwcf_ray.data.schema import Schema
from cwcf_ray.decision.stored import StoredRule, store_rule
from cwcf_ray.migrations.policy import upgrade_policy
from cwcf_ray.problem.forecasts import Forecasts
from cwcf_ray.problem.prices import Feature, PriceList
from cwcf_ray.problem.problem import ProblemSpec
from cwcf_ray.problem.states import RoundLimits

SUFFIX = ".safetensors"


class StoredSpec(StoredRule):
    table: Schema
    features: tuple[Feature, ...]
    hard_budget: float | None
    limits: RoundLimits | None = None
    positive: int | None = None

    def spec(self, arrays: Arrays) -> ProblemSpec:
        prices = PriceList(self.features, Forecasts.find(arrays))
        rule = self.rule(self.table.classes, arrays)
        return ProblemSpec(self.table, prices, rule, self.hard_budget, self.limits, self.positive)


class _Description(StoredSpec):
    kind: str
    encoding: tuple[ColumnCode, ...]
    facts: Facts


def dump_policy(agent: Agent, facts: Facts) -> bytes:
    """The bytes of a policy file. The same policy always gives the same bytes."""
    spec = agent.spec
    fields, arrays = store_rule(spec.rule)
    if spec.prices.forecasts:
        arrays = {**arrays, **spec.prices.forecasts.arrays()}
    description = _Description(
        kind=agent.kind,
        table=spec.schema,
        features=spec.prices.features,
        hard_budget=spec.hard_budget,
        encoding=agent.encoding.columns,
        facts=facts,
        limits=spec.limits,
        positive=spec.positive,
        **fields,
    )
    return formats.POLICY.seal(description.model_dump(mode="json"), {**agent.arrays(), **arrays})


def fingerprint(content: bytes) -> str:
    """What tells one policy's file from another."""
    return hashlib.sha256(content).hexdigest()[:16]


def parse_policy(content: bytes, name: str = "The file", recipe: Any = None) -> tuple[Agent, Facts]:
    """The inverse of `dump_policy`. Refusals call the file `name`.

    `recipe` is the user's code, and is run only if the policy needs it.
    """
    with formats.POLICY.opened(content, name) as (body, arrays):
        if formats.POLICY.version_of(content) < 4:
            body, arrays = upgrade_policy(body, arrays)
        stored = _Description.model_validate(body)
        if stored.kind not in Agent.by_kind:
            raise CwcfError(
                f"{name} holds a policy of unknown kind {stored.kind!r}. Upgrade cwcf-ray."
            )
        spec = stored.spec(arrays)
        encoding = Encoding(stored.encoding, spec.prices)
        agent = Agent.by_kind[stored.kind].from_arrays(spec, encoding, arrays)
    if isinstance(agent, OwnNetworkAgent):
        agent = agent.with_recipe(recipe, name)
    return agent, stored.facts
