"""What can be bought, and for how much, in the user's own unit."""

import copy
from collections.abc import Callable, Sequence
from typing import Any, Self

import numpy as np
from pydantic import NonNegativeFloat

from cwcf_ray.core.arrays import Bools, Floats, Ints, look_up, pick
from cwcf_ray.problem.forecasts import Forecasts
from cwcf_ray.problem.prerequisites import Prerequisites
from cwcf_ray.problem.support import Region, Support
from cwcf_ray.settings.base import Frozen


class Feature(Frozen):
    name: str
    # Positions in `Schema.columns`. A bundle has several.
    columns: tuple[int, ...]
    cost: NonNegativeFloat = 1.0
    # After one purchase from a group, its other features cost their `discounted_cost`.
    group: str | None = None
    discounted_cost: NonNegativeFloat | None = None
    # How long it takes to come, in the user's own unit.
    latency: NonNegativeFloat | None = None
    # The features that must be known before it can be bought.
    requires: tuple[str, ...] = ()
    # The table's column that holds each row's real charge, and its mean in the training rows.
    cost_column: str | None = None
    mean_charge: float | None = None
    # It was trained on, and can no longer be bought.
    gone: bool = False
    # If its blanks in past rows mean that nobody ordered it: their share of the training rows.
    unrecorded: float | None = None
    # Where the training rows hardly ever have it. It is not bought there.
    unexplored: tuple[Region, ...] = ()

    @property
    def is_free(self) -> bool:
        """Known from the start. What costs nothing but must wait for another is a purchase."""
        return not (self.cost or self.requires)

    @property
    def is_useless(self) -> bool:
        """Whether it is barred for having stopped telling anything, and not for lack of rows."""
        return any(region.recorded == region.rows for region in self.unexplored)

    def with_columns(self, new: Callable[[int], int]) -> Self:
        """For a table whose columns have moved."""
        regions = tuple(region.with_columns(new) for region in self.unexplored)
        return self.model_copy(
            update={"columns": tuple(map(new, self.columns)), "unexplored": regions}
        )


def prices_after(bought: Any, membership: Any, costs: Any, discounted: Any, xp: Any) -> Any:
    """A group's features are discounted once one is bought. `xp` is numpy or torch."""
    return xp.where(bought @ membership @ membership.T > 0, discounted, costs)


def _of_each(features: Ints, prices: Floats) -> Floats:
    """`prices` has an entry for each feature, or a row of them for each row of `features`."""
    if prices.ndim == 1:
        return look_up(features, prices)
    return np.take_along_axis(prices, features, axis=1)


class PriceList:
    """Features whose columns, between them, cover the schema exactly once."""

    def __init__(self, features: Sequence[Feature], forecasts: Forecasts | None = None) -> None:
        self.features, self.forecasts = tuple(features), forecasts
        self.names = [feature.name for feature in features]
        # What each is expected to cost where nothing is known.
        self.costs = np.array([feature.mean_charge or feature.cost for feature in features])
        self.free = np.array([feature.is_free for feature in features], bool)
        self.gone = np.array([feature.gone for feature in features])
        # λ's unit is the user's own largest price, whatever the real charges.
        self.largest = max((f.cost for f in features if not f.gone), default=0) or 1.0
        self.feature_of_column = np.zeros(sum(len(f.columns) for f in features), np.int64)
        for index, feature in enumerate(features):
            self.feature_of_column[list(feature.columns)] = index
        self.discounted = np.array(
            [
                cost if f.discounted_cost is None else f.discounted_cost
                for f, cost in zip(features, self.costs, strict=True)
            ]
        )
        groups = sorted({feature.group for feature in features if feature.group is not None})
        # Features x groups.
        self.membership = np.array(
            [[feature.group == group for group in groups] for feature in features], np.float32
        )
        self.grouped = np.array([feature.group is not None for feature in features])
        self.cost_columns = {f.cost_column: at for at, f in enumerate(features) if f.cost_column}
        self.has_latencies = any(f.latency is not None and not f.gone for f in features)
        self.latencies = np.array([feature.latency or 0.0 for feature in features])
        self.prerequisites = Prerequisites({f.name: f.requires for f in features})
        # The first round in which each feature can come. What is free needs none.
        self.first_rounds = self.prerequisites.longest(~self.free).astype(np.int64)
        # The features that always come after another of their group.
        paid = self.membership * ~self.free[:, None]
        mates = self.membership @ paid[self.prerequisites.required].T > 0
        self.follows_mate = (mates & self.prerequisites.earlier).any(axis=1)
        self.support = Support([f.unexplored for f in features], self.feature_of_column)

    @classmethod
    def uniform(cls, names: Sequence[str]) -> "PriceList":
        return cls([Feature(name=name, columns=(index,)) for index, name in enumerate(names)])

    def can_charge(self, other: "PriceList") -> bool:
        """For all that a policy with that list may buy. What it had for free was no purchase."""
        now = dict(zip(self.names, self.costs, strict=True))
        on_sale = (feature for feature in other.features if not feature.gone)
        needs = {feature.name: set(feature.requires) for feature in self.features}
        return all(
            f.name in now and not (f.is_free and now[f.name]) and needs[f.name] <= set(f.requires)
            for f in on_sale
        )

    def __len__(self) -> int:
        return len(self.features)

    def for_rows(self, own: Floats) -> "PriceList":
        """The list with rows x features of prices, where NaN is its own. It only quotes prices.

        A group's discount stays the same amount, as far as the price goes.
        """
        quoted, is_listed = copy.copy(self), np.isnan(own) | (own == self.costs)
        quoted.costs = np.where(is_listed, self.costs, own)
        discounted = np.maximum(own - (self.costs - self.discounted), 0)
        quoted.discounted = np.where(is_listed, self.discounted, discounted)
        return quoted

    def forecast(self, values: Floats) -> Floats | None:
        """For `States.forecasts`."""
        return None if self.forecasts is None else self.forecasts.of(values)

    def after(self, bought: Bools) -> Floats:
        """Each feature's price given the purchases so far. It broadcasts to rows x features."""
        if not self.membership.size:
            return self.costs
        prices: Floats = prices_after(bought, self.membership, self.costs, self.discounted, np)
        return prices

    def of(self, features: Ints, bought: Bools) -> Floats:
        """The price of one feature for each row."""
        if not self.membership.size and self.costs.ndim == 1:
            return look_up(features, self.costs)
        return pick(self.after(bought), features)

    def of_paths(self, asked: Floats, known: Bools) -> Floats:
        """Each feature's `asked` price, with those of the prerequisites that it still waits for."""
        if not (prerequisites := self.prerequisites):
            return asked
        unlocked = prerequisites.unlocked(known)
        own = np.where(self.follows_mate & ~unlocked, np.minimum(asked, self.discounted), asked)
        lacking = np.where(known, 0, own).take(prerequisites.required, axis=1)
        return own + np.where(unlocked, 0, lacking @ prerequisites.earlier.T.astype(np.float64))

    def most_for(self, sets: Bools, among: Bools, bought: Bools) -> Floats:
        """The most that each set can cost, whichever feature of a group is the first to come.

        `sets` is rows x sets x the features that `among` marks.
        """
        pattern = "rsf,f->rs" if self.costs.ndim == 1 else "rsf,rf->rs"
        totals: Floats = np.einsum(pattern, sets, self.discounted[..., among])
        fees = (self.costs - self.discounted)[..., None, among]
        is_unpaid = bought @ self.membership == 0
        for group, members in enumerate(self.membership[among].T > 0):
            fee = (sets[..., members] * fees[..., members]).max(-1, initial=0)
            totals += is_unpaid[:, group, None] * fee
        return totals

    def most_so_far(self, features: Ints, bought: Bools) -> Floats:
        """Likewise for rows x features in order: the most that each costs with those before it."""
        totals = _of_each(features, self.discounted).cumsum(axis=1)
        is_unpaid = bought @ self.membership == 0
        for group, members in enumerate(self.membership.T):
            fees = _of_each(features, members * (self.costs - self.discounted))
            totals += is_unpaid[:, group, None] * np.maximum.accumulate(fees, axis=1)
        return totals

    def total(self, order: Sequence[int]) -> float:
        """The cost of buying these features in this order."""
        bought = np.zeros((1, len(self)), bool)
        total = 0.0
        for feature in order:
            total += float(self.of(np.array([feature]), bought)[0])
            bought[0, feature] = not self.free[feature]
        return total
