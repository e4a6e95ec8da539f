"""Where each of many rows stands: what is known, what can't be had and what was spent."""

from dataclasses import dataclass

import numpy as np

from cwcf_ray.core.arrays import Bools, Floats, Ints
from cwcf_ray.problem.prices import PriceList


def most_within(budget: float) -> float:
    """The largest sum that counts as keeping to it, so that 0.1 + 0.2 fits 0.3 in any currency."""
    return budget * (1 + 1e-12)


@dataclass
class States:
    prices: PriceList
    known: Bools
    # Known by purchase. Only a purchase pays a group's shared fee.
    bought: Bools
    unavailable: Bools
    spent: Floats
    hard_budget: float | None = None

    @classmethod
    def start(
        cls,
        prices: PriceList,
        unavailable: Bools,
        hard_budget: float | None = None,
        given: Bools | None = None,
    ) -> "States":
        """Rows that know only the free features and those `given`."""
        known = prices.free & ~unavailable
        if given is not None:
            known |= given
        spent = np.zeros(len(known))
        return cls(prices, known, np.zeros_like(known), unavailable, spent, hard_budget)

    def __len__(self) -> int:
        return len(self.spent)

    def legal(self) -> Bools:
        legal = ~(self.known | self.unavailable)
        if self.hard_budget is not None:
            total = self.spent[:, None] + self.prices.after(self.bought)
            legal &= total <= most_within(self.hard_budget)
        return legal

    def budget_left(self, trained_with: float | None) -> Floats:
        """A column: what is left, as a share of the hard budget of training. Zero without one."""
        if not trained_with or self.hard_budget is None:
            return np.zeros((len(self), 1), np.float32)
        share = (self.hard_budget - self.spent[:, None]) / trained_with
        return np.minimum(share, 1).astype(np.float32)

    def buy(self, rows: Ints, features: Ints) -> None:
        """Buy one legal feature for each of `rows`, which are distinct."""
        prices = self.prices.costs[features]
        # Only a group's feature has a price that depends on the row's other purchases.
        grouped = np.flatnonzero(self.prices.grouped[features])
        if len(grouped):
            prices[grouped] = self.prices.of(features[grouped], self.bought[rows[grouped]])
        spent = self.spent[rows] + prices
        if self.hard_budget is not None:
            spent = np.minimum(spent, self.hard_budget)
        self.spent[rows] = spent
        self.known[rows, features] = True
        self.bought[rows, features] = True

    def take(self, rows: Ints | Bools | slice) -> "States":
        return States(
            self.prices,
            self.known[rows],
            self.bought[rows],
            self.unavailable[rows],
            self.spent[rows],
            self.hard_budget,
        )

    def put(self, rows: Ints, other: "States") -> None:
        self.known[rows] = other.known
        self.bought[rows] = other.bought
        self.unavailable[rows] = other.unavailable
        self.spent[rows] = other.spent
