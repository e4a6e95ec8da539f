"""The policy file: an agent's arrays, and a description of its problem. It holds no code."""

from typing import Any

import numpy as np

from cwcf_ray.agents import (  # noqa: F401 (Their kinds.)
    fast_agent,
    protocol_agent,
    q_agent,
    round_agent,
    subset_agent,
    trees,
    waterfall_agent,
)
from cwcf_ray.agents.agent import Agent
from cwcf_ray.agents.encoding import ColumnCode, Encoding
from cwcf_ray.agents.facts import Facts
from cwcf_ray.agents.own_network import OwnNetworkAgent
from cwcf_ray.agents.unweighting import Unweighting
from cwcf_ray.core import formats
from cwcf_ray.core.errors import CwcfError
from cwcf_ray.data.schema import Schema
from cwcf_ray.problem.floor import RecallFloor
from cwcf_ray.problem.prices import Feature, PriceList
from cwcf_ray.problem.problem import ProblemSpec
from cwcf_ray.problem.regression import Regression, Scale
from cwcf_ray.problem.states import RoundLimits
from cwcf_ray.problem.target import Classification, Referral, Target
from cwcf_ray.settings.base import Frozen

SUFFIX = ".safetensors"


class _Description(Frozen):
    kind: str
    table: Schema
    features: tuple[Feature, ...]
    loss: tuple[tuple[float, ...], ...]
    hard_budget: float | None
    loss_unit: float | None
    encoding: tuple[ColumnCode, ...]
    facts: Facts
    limits: RoundLimits | None = None
    referral: Referral | None = None
    floor: RecallFloor | None = None
    floor_threshold: float | None = None
    positive: int | None = None
    # In regression, in place of the loss.
    scale: Scale | None = None
    coverage: float | None = None

    def target(self) -> Target:
        if self.scale and self.coverage:
            return Regression(self.scale, self.coverage, self.loss_unit)
        return Classification(np.array(self.loss), self.loss_unit, self.referral)


def dump_policy(agent: Agent, facts: Facts) -> bytes:
    """The bytes of a policy file. The same policy always gives the same bytes."""
    spec = agent.spec
    number = spec.regression if spec.is_regression else None
    description = _Description(
        kind=agent.kind,
        table=spec.schema,
        features=spec.prices.features,
        loss=() if number else spec.classification.loss.tolist(),
        hard_budget=spec.hard_budget,
        loss_unit=spec.target.unit,
        encoding=agent.encoding.columns,
        facts=facts,
        limits=spec.limits,
        referral=spec.target.referral,
        floor=spec.floor,
        floor_threshold=agent.floor_threshold,
        positive=spec.positive,
        scale=number.scale if number else None,
        coverage=number.coverage if number else None,
    )
    arrays = {**agent.arrays(), **(agent.unweighting.arrays() if agent.unweighting else {})}
    return formats.POLICY.seal(description.model_dump(mode="json"), arrays)


def parse_policy(content: bytes, name: str = "The file", recipe: Any = None) -> tuple[Agent, Facts]:
    """The inverse of `dump_policy`. Refusals call the file `name`.

    `recipe` is the user's code, and is run only if the policy needs it.
    """
    with formats.POLICY.opened(content, name) as (body, arrays):
        stored = _Description.model_validate(body)
        if stored.kind not in Agent.by_kind:
            raise CwcfError(
                f"{name} holds a policy of unknown kind {stored.kind!r}. Upgrade cwcf-ray."
            )
        prices = PriceList(stored.features)
        rules = stored.hard_budget, stored.limits, stored.floor, stored.positive
        spec = ProblemSpec(stored.table, prices, stored.target(), *rules)
        encoding = Encoding(stored.encoding, prices)
        agent = Agent.by_kind[stored.kind].from_arrays(spec, encoding, arrays)
        unweighting = Unweighting.find(arrays)
    if isinstance(agent, OwnNetworkAgent):
        agent = agent.with_recipe(recipe, name)
    return agent.unweighted(unweighting).with_threshold(stored.floor_threshold), stored.facts
