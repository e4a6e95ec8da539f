"""Play any policy on a log's cases, with draws for what it orders and they lack."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from cwcf_ray.agents.rollout import Outcomes, chunks
from cwcf_ray.core.arrays import Bools, Floats, Ints
from cwcf_ray.data.dataset import Rows
from cwcf_ray.data.log.reading import Log
from cwcf_ray.problem.terms import Terms
from cwcf_ray.results.metrics.missing_values import order_rows
from cwcf_ray.serving.cases.limits import Limits
from cwcf_ray.serving.evaluation.amounts import Amounts, Chances
from cwcf_ray.serving.evaluation.like_cases import LikeCases

# Of the explored rows, so many may still lack what the policy orders, as under a hard budget.
_FEW = 0.05


@dataclass(frozen=True)
class Replayed:
    """A policy's outcomes on a log's rows. There is one draw if they have all that it orders."""

    draws: Sequence[Outcomes]
    chances: Chances
    # The draws again, but with what was only ordered to explore drawn too.
    checks: Sequence[Outcomes] = ()

    def amounts(self, of: Callable[[Outcomes], Floats]) -> Amounts:
        draws = np.array([of(outcomes) for outcomes in self.draws], float)
        if not self.checks:
            return Amounts.known(draws[0])
        checked = np.mean([of(outcomes) for outcomes in self.checks], axis=0)
        return Amounts(draws, draws.mean(axis=0) - checked, self.chances)

    def total(self, of: Callable[[Outcomes, Floats], Floats]) -> Floats:
        """The estimate of a sum over the rows. `of` takes it with a weight for each."""
        weights = self.chances.weights * bool(self.checks)
        total: Floats = np.mean([of(outcomes, 1 + weights) for outcomes in self.draws], axis=0)
        for outcomes in self.checks:
            total = total - of(outcomes, weights) / len(self.checks)
        return total


class Replay:
    """Each case keeps its own limits: what was at hand, what couldn't be had, and its terms."""

    def __init__(self, limits: Limits, rows: Rows, log: Log) -> None:
        own = (log.cases[name].to_numpy() for name in ("weight", "hard_budget"))
        self.limits, self._rows, self._log = limits.on(Terms(log.prices(), *own)), rows, log
        self._spec = spec = limits.policy.agent.spec
        # Rows x features: what nobody ordered.
        self.lacking: Bools = ~(log.known | log.bought | log.failed | log.unavailable)
        self.lacking &= ~limits.withheld
        # Any value will do to find the rows that read none of those.
        values = np.where(self.lacking[:, spec.prices.feature_of_column], 0, rows.values)
        self.first = self._play(values, np.arange(len(rows)), log.failed)

    def reads(self, outcomes: Outcomes) -> Bools:
        """Rows x features: what was bought, and what is free."""
        return outcomes.with_purchases(np.tile(self._spec.prices.free, (len(self._rows), 1)))

    @cached_property
    def open(self) -> Bools:
        """The rows that order what they lack."""
        return np.asarray((self.reads(self.first) & self.lacking).any(axis=1))

    def run(self, like: LikeCases) -> Replayed:
        log, rows, spec = self._log, self._rows, self._spec
        if not self.open.any():
            return Replayed([self.first], Chances.none(len(rows)))
        count, owners = len(rows), spec.prices.feature_of_column
        at = np.flatnonzero(self.open | (like.halves >= 0))
        halves, draws, checks = like.halves[at], [], []

        def drawn(donors: Ints) -> Outcomes:
            values = np.take_along_axis(rows.values, donors[at][:, owners], axis=0)
            return self._play(values, at, np.take_along_axis(log.failed, donors[at], axis=0))

        def chosen(played: Outcomes, is_second: Bools) -> Outcomes:
            index = np.arange(count)
            index[at] = count + np.arange(len(at)) + len(at) * is_second
            return played.take(index)

        for pair in like.pairs(spec):
            played = Outcomes.join([self.first, *map(drawn, pair)])
            draws += [chosen(played, halves == 0), chosen(played, halves != 1)]
            checks += [chosen(played, halves == 1)]
        return Replayed(draws, self.chances, checks)

    @cached_property
    def stakes(self) -> Floats:
        """What a mistake on each row might cost."""
        return self._rows.weighted(self._spec.task.sampling_weights(self._rows))

    @cached_property
    def chances(self) -> Chances:
        cases = self._log.cases
        explored = cases["explored"].to_numpy()
        # What waits for a prerequisite that never came could not have been ordered.
        came = (self._log.known | self._log.bought) & ~self._spec.empty(self._rows.values)
        lacking = self._spec.prices.prerequisites.reachable(came, self.lacking)
        complete = 1 - lacking[explored].any(axis=1).mean() if explored.any() else 0
        return Chances.of(cases["explore_chance"].to_numpy(), explored, self.stakes, complete)

    @property
    def unchecked(self) -> Bools:
        """The open rows that no complete explored row stands for."""
        explored = self._log.cases["explored"].to_numpy()
        if (self.open & explored).sum() > _FEW * explored.sum():
            return self.open
        unchecked: Bools = self.open & (self.chances.trust == 0)
        return unchecked

    def _play(self, values: Floats, rows: Ints, failed: Bools) -> Outcomes:
        limits, log, parts = self.limits, self._log, []
        for at in chunks(len(rows)):
            withheld = limits.withheld | log.unavailable[rows[at]]
            limited = withheld, limits.hard_budget, limits.terms and limits.terms.take(rows[at])
            own = failed[at], log.known[rows[at]] & ~withheld, self._rows.take(rows[at]).charges
            parts.append(order_rows(limits.policy.agent, values[at], *limited, *own).outcomes)
        return Outcomes.join(parts)
