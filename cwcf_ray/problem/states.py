"""Where each of many rows stands: what is known, what can't be had, what was spent and waited."""

from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple, TypeVar, cast

import numpy as np
from numpy.typing import NDArray

from cwcf_ray.core.arrays import Bools, Floats, Ints
from cwcf_ray.core.text import counted
from cwcf_ray.problem.prices import PriceList
from cwcf_ray.problem.terms import Terms

_Budget = TypeVar("_Budget", bound=float | Floats)


def most_within(budget: _Budget) -> _Budget:
    """The largest sum that counts as keeping to it, so that 0.1 + 0.2 fits 0.3 in any currency."""
    return cast(_Budget, budget * (1 + 1e-12))


class RoundLimits(NamedTuple):
    """A round's features are fetched together, so it takes as long as its slowest."""

    max_rounds: int | None = None
    # The most that all of a row's rounds may take.
    max_latency: float | None = None

    def __str__(self) -> str:
        rounds = [counted(self.max_rounds, "round")] if self.max_rounds else []
        latency = [] if self.max_latency is None else [f"a latency of {self.max_latency:g}"]
        return " and ".join(rounds + latency)

    def allow(self, prices: PriceList) -> Bools:
        """The features that there is ever time for, after their prerequisites."""
        waits = prices.prerequisites.longest(prices.latencies * ~prices.free)
        is_quick = self.max_latency is None or waits <= most_within(self.max_latency)
        allowed: Bools = (prices.first_rounds <= (self.max_rounds or len(prices))) & is_quick
        return allowed


@dataclass
class States:
    prices: PriceList
    known: Bools
    # Paid for. Only a purchase pays a group's shared fee.
    bought: Bools
    unavailable: Bools
    spent: Floats
    # One for all the rows, or a column with each row's, which may be infinite.
    hard_budget: float | Floats | None = None
    limits: RoundLimits | None = None
    # The rounds that have begun, and what they take in all. By default, none.
    rounds: Ints = field(default_factory=lambda: np.zeros(0, np.int64))
    waited: Floats = field(default_factory=lambda: np.zeros(0))
    # `Support.met` of the rows' values. Only what is known of it counts.
    met: Bools | None = None
    # What comes back empty if it is bought, and is then unavailable. No agent may look at this.
    empty: Bools | None = None
    # The rows' own prices and weights, if any has some. See `under`.
    terms: Terms | None = None
    # What each purchase will really cost, or NaN for what is asked. No agent may look at this.
    charges: Floats | None = None
    # `PriceList.forecast` of the rows' values. Only those that read what is known count.
    forecasts: Floats | None = None

    def __post_init__(self) -> None:
        if not len(self.rounds):
            self.rounds, self.waited = np.zeros(len(self), np.int64), np.zeros(len(self))

    @classmethod
    def start(
        cls,
        prices: PriceList,
        unavailable: Bools,
        hard_budget: float | Floats | None = None,
        given: Bools | None = None,
        limits: RoundLimits | None = None,
        met: Bools | None = None,
        empty: Bools | None = None,
    ) -> "States":
        """Rows that know only the free features and those `given`."""
        known = prices.free & ~unavailable
        if given is not None:
            known |= given
        bought, spent = np.zeros_like(known), np.zeros(len(known))
        masks = known, bought, unavailable
        return cls(prices, *masks, spent, hard_budget, limits, met=met, empty=empty)

    def __len__(self) -> int:
        return len(self.spent)

    def under(self, terms: Terms | None) -> "States":
        """The same rows on their own terms. The lower of two hard budgets holds."""
        if terms is None:
            return self
        budget = self.hard_budget
        if not np.isnan(terms.hard_budgets).all():
            budget = np.fmin(terms.hard_budgets[:, None], np.inf if budget is None else budget)
        return replace(self, hard_budget=budget, terms=None if terms.is_usual else terms)

    @property
    def listed(self) -> PriceList:
        """The list's prices, with the charges that these rows expect from what they know."""
        prices = self.prices
        if prices.forecasts is None or self.forecasts is None:
            return prices
        precedence = prices.forecasts.precedence
        return prices.for_rows(precedence.expected(self.forecasts, self.known * 1.0, np.nan, np))

    @property
    def quoted(self) -> PriceList:
        """The prices that these rows are asked."""
        return self.listed if self.terms is None else self.listed.for_rows(self.terms.prices)

    def asking(self) -> Floats:
        """What each row is asked for each feature now. It broadcasts to rows x features."""
        return self.quoted.after(self.bought)

    def fits(self, amounts: Floats) -> Bools:
        """Which of rows x amounts a row can add to its spending, under a hard budget."""
        assert self.hard_budget is not None
        fits: Bools = self.spent[:, None] + amounts <= most_within(self.hard_budget)
        return fits

    def legal(self) -> Bools:
        """What the next round may hold. Together, they may still be over the hard budget."""
        return self.in_time(self.affordable())

    def in_time(self, features: Bools) -> Bools:
        """Those of rows x features that the limits on rounds leave time for."""
        max_rounds, max_latency = self.limits or (None, None)
        if max_rounds is not None:
            features = features & (self.rounds < max_rounds)[:, None]
        if max_latency is not None:
            waited = self.waited[:, None] + self.prices.latencies
            features = features & (waited <= most_within(max_latency))
        return features

    def affordable(self) -> Bools:
        """What could be bought if there were time."""
        affordable = self.on_sale()
        if self.prices.support:
            affordable &= self.prices.support.allows(self.known, self.met)
        return affordable

    def on_sale(self) -> Bools:
        """Likewise, and even where the training rows can't speak for it."""
        on_sale: Bools = ~(self.known | self.unavailable | self.prices.gone)
        if self.hard_budget is not None:
            on_sale &= self.fits(self.asking())
        if self.prices.prerequisites:
            on_sale &= self.prices.prerequisites.unlocked(self.known)
        return on_sale

    def goals(self) -> Bools:
        """What is affordable, and what would be once its prerequisites were bought."""
        prerequisites, affordable = self.prices.prerequisites, self.affordable()
        if not prerequisites:
            return affordable
        later = ~(self.known | self.unavailable | self.prices.gone)
        later &= ~prerequisites.unlocked(self.known)
        if self.prices.support:
            later &= self.prices.support.allows(self.known | prerequisites.is_required, None)
        if self.hard_budget is not None:
            later &= self.fits(self.quoted.of_paths(self.asking(), self.known))
        return prerequisites.reachable(self.known, affordable | later)

    def begin_round(self, rows: Ints | int, latencies: Floats | float) -> None:
        self.rounds[rows] += 1
        self.waited[rows] += latencies
        if self.limits and self.limits.max_latency is not None:
            self.waited[rows] = np.minimum(self.waited[rows], self.limits.max_latency)

    def budget_left(self, trained_with: float | None) -> Floats:
        """A column: what is left, as a share of the hard budget of training. Zero without one."""
        if not trained_with or self.hard_budget is None:
            return np.zeros((len(self), 1), np.float32)
        share = (self.hard_budget - self.spent[:, None]) / trained_with
        return np.minimum(share, 1).astype(np.float32)

    def price_of(self, rows: Ints, features: Ints) -> Floats:
        """What each of `rows` is asked for one feature."""
        if self.terms is not None or self.forecasts is not None:
            return self.take(rows).quoted.of(features, self.bought[rows])
        prices: Floats = self.prices.costs[features]
        # Only a group's feature has a price that depends on the row's other purchases.
        grouped = np.flatnonzero(self.prices.grouped[features])
        if len(grouped):
            prices[grouped] = self.prices.of(features[grouped], self.bought[rows[grouped]])
        return prices

    def buy(self, rows: Ints, features: Ints) -> None:
        """Buy one legal feature for each of `rows`, which are distinct."""
        paid = self.price_of(rows, features)
        if self.charges is not None:
            paid = np.where(np.isnan(real := self.charges[rows, features]), paid, real)
        spent = self.spent[rows] + paid
        if (budget := self._budget_of(rows)) is not None:
            spent = np.minimum(spent, np.ravel(budget))
        self.spent[rows] = spent
        self.bought[rows, features] = True
        if self.empty is None:
            self.known[rows, features] = True
        else:
            empty = self.empty[rows, features]
            self.known[rows, features], self.unavailable[rows, features] = ~empty, empty

    def take(self, rows: Ints | Bools | slice) -> "States":
        return States(
            self.prices,
            self.known[rows],
            self.bought[rows],
            self.unavailable[rows],
            self.spent[rows],
            self._budget_of(rows),
            self.limits,
            self.rounds[rows],
            self.waited[rows],
            None if self.met is None else self.met[rows],
            None if self.empty is None else self.empty[rows],
            terms=self.terms and self.terms.take(rows),
            charges=None if self.charges is None else self.charges[rows],
            forecasts=None if self.forecasts is None else self.forecasts[rows],
        )

    def visible(self) -> list[NDArray[Any]]:
        """Every array with an entry for each row that an agent may look at."""
        masks, spending = (self.known, self.bought, self.unavailable), (self.spent, self.waited)
        own = self.rounds, self.hard_budget, self.met, self.forecasts, *(self.terms or ())
        return [part for part in (*masks, *spending, *own) if isinstance(part, np.ndarray)]

    def _budget_of(self, rows: Ints | Bools | slice) -> float | Floats | None:
        budget = self.hard_budget
        return budget[rows] if isinstance(budget, np.ndarray) else budget

    def put(self, rows: Ints, other: "States") -> None:
        self.known[rows] = other.known
        self.bought[rows] = other.bought
        self.unavailable[rows] = other.unavailable
        self.spent[rows] = other.spent
        self.rounds[rows], self.waited[rows] = other.rounds, other.waited
        for name in ("met", "empty", "charges", "forecasts"):
            if (own := getattr(self, name)) is not None:
                own[rows] = getattr(other, name)
