"""What a case has bought by some point of a protocol, and what it may still buy."""

from collections.abc import Collection
from dataclasses import dataclass
from typing import Self

import numpy as np

from cwcf_ray.core.arrays import Bools, Floats
from cwcf_ray.problem.problem import ProblemSpec
from cwcf_ray.problem.states import most_within


@dataclass(frozen=True)
class Purchases:
    spec: ProblemSpec
    rounds: tuple[tuple[int, ...], ...] = ()
    # The share of all rows that buy the last round.
    buyers: float = 1.0

    @property
    def bought(self) -> list[int]:
        return [feature for features in self.rounds for feature in features]

    @property
    def spent(self) -> float:
        return self.spec.prices.total(self.bought)

    @property
    def known(self) -> Bools:
        known: Bools = self.spec.prices.free.copy()
        known[self.bought] = True
        return known

    def lacks(self, feature: int) -> bool:
        return not self.spec.prices.free[feature] and feature not in self.bought

    def with_round(self, features: Collection[int], share: float) -> Self:
        return type(self)(self.spec, (*self.rounds, tuple(sorted(features))), share)

    def with_goal(self, goal: int, others: Collection[int], share: float) -> Self:
        """A round at a time until it has the `goal`. Any `others` come as soon as they may."""
        prerequisites, after = self.spec.prices.prerequisites, self
        wanted = prerequisites.with_earlier(np.isin(range(len(self.spec.prices)), [goal, *others]))
        while after.lacks(goal):
            legal = ~after.known & prerequisites.unlocked(after.known[None])[0]
            after = after.with_round(np.flatnonzero(wanted & legal).tolist(), share)
        return after

    def with_feature(self, feature: int, share: float) -> Self:
        """In rounds of its own if there is time for that, and otherwise from the last round on."""
        if not self.lacks(feature):
            return self
        alone = self.with_goal(feature, (), share)
        if alone.is_in_time() or not self.rounds:
            return alone
        before = type(self)(self.spec, self.rounds[:-1])
        return before.with_goal(feature, self.rounds[-1], self.buyers)

    def is_in_time(self) -> bool:
        max_rounds, max_latency = self.spec.limits or (None, None)
        waited = sum(self.spec.prices.latencies[list(features)].max() for features in self.rounds)
        is_late = max_latency is not None and waited > most_within(max_latency)
        return not is_late and len(self.rounds) <= (max_rounds or len(self.rounds))

    def keeps_limits(self) -> bool:
        budget = self.spec.hard_budget
        return self.is_in_time() and (budget is None or self._most_spent() <= most_within(budget))

    def _most_spent(self) -> float:
        """With each round at its dearest, as the agent checks it before it orders."""
        prices, most = self.spec.prices, 0.0
        everything = np.arange(len(prices))
        for count, features in enumerate(self.rounds):
            before = type(self)(self.spec, self.rounds[:count])
            wanted, bought = np.isin(everything, features), np.isin(everything, before.bought)
            cost = prices.most_for(wanted[None, None], everything >= 0, bought[None]).item()
            most = max(most, before.spent + cost)
        return most

    def further_costs(self, share: float) -> Floats:
        """What each feature would add to the mean cost, if this share of rows need it."""
        prices, bought = self.spec.prices, np.zeros((1, len(self.spec.prices)), bool)
        bought[0, self.bought] = True
        each = np.where(
            bought[0], 0, prices.of_paths(prices.after(bought), self.known[None]).ravel()
        )
        if (budget := self.spec.hard_budget) is not None:
            each[self.spent + each > most_within(budget)] = np.inf
        costs: Floats = each * share
        # What has a prerequisite takes a round even at a price of 0.
        waits = (each > 0) | (prices.prerequisites.direct.any(axis=1) & ~bought[0])
        for feature in np.flatnonzero(waits).tolist() if self.spec.limits else ():
            after = self.with_feature(feature, share)
            costs[feature] = each[feature] * after.buyers if after.is_in_time() else np.inf
        return costs
