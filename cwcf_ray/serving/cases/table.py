"""Decisions for rows whose converted values are already in a table."""

from cwcf_ray.agents.rollout import Outcomes, play
from cwcf_ray.core.arrays import Floats
from cwcf_ray.serving.cases.decision import Decisions
from cwcf_ray.serving.cases.limits import Limits


def play_table(limits: Limits, values: Floats, charges: Floats | None = None) -> Decisions:
    """Decide each row, paying only for the values that the policy looks at."""
    limited = limits.withheld, limits.hard_budget, limits.terms
    outcomes = play(limits.policy.agent, values, *limited, charges)
    return table_decisions(limits, values, outcomes)


def table_decisions(limits: Limits, values: Floats, outcomes: Outcomes) -> Decisions:
    spec = limits.policy.agent.spec
    free = spec.prices.free & ~(spec.unavailable(values) | limits.withheld)
    return Decisions.of(spec, outcomes, values, outcomes.with_purchases(free), free)
