"""Decisions for rows whose converted values are already in a table."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from cwcf_ray.agents.rollout import play
from cwcf_ray.core.arrays import Bools, Floats
from cwcf_ray.problem.episodes import STOP
from cwcf_ray.serving.decision import Decisions
from cwcf_ray.serving.policy import Policy


@dataclass(frozen=True)
class Limits:
    """What a command may impose on every row."""

    withheld: Bools
    hard_budget: float | None

    @classmethod
    def of(
        cls, policy: Policy, withheld: Iterable[str] = (), hard_budget: float | None = None
    ) -> "Limits":
        mask = policy.agent.spec.prices.gone.copy()
        mask[[reader.index for reader in policy.readers.several(withheld)]] = True
        return cls(mask, policy.budget(hard_budget))

    def withheld_columns(self, policy: Policy) -> list[str]:
        readers = (reader for reader in policy.readers.all if self.withheld[reader.index])
        return [name for reader in readers for name in reader.column_names]


def play_table(policy: Policy, values: Floats, limits: Limits) -> Decisions:
    """Decide each row, paying only for the values that the policy looks at."""
    spec = policy.agent.spec
    outcomes = play(policy.agent, values, limits.withheld, limits.hard_budget)
    free = spec.prices.free & ~(spec.unavailable(values) | limits.withheld)
    seen = free.copy()
    rows, steps = np.nonzero(outcomes.purchases != STOP)
    seen[rows, outcomes.purchases[rows, steps]] = True
    return Decisions(spec, outcomes, values, seen, free)
