"""The stepping loop: ask what each row wants, buy it, charge for it, and stop."""

from collections.abc import Callable
from typing import TypeAlias

import numpy as np

from cwcf_ray.core.arrays import Bools, Ints, look_up
from cwcf_ray.problem.states import States

STOP = -1
# Where values have to be fetched: gets a round for each row, and charges for the values that come.
Buy: TypeAlias = Callable[[Ints, Ints], None]


class Episodes:
    """Rows that buy in rounds. A round is rows x legal features in order, padded with STOP.

    A row that asks for nothing has ended.
    """

    def __init__(self, states: States) -> None:
        self.states = states
        self.running: Ints = np.arange(len(states))
        self._purchases = np.full((len(states), 8), STOP, np.int16)
        self.counts = np.zeros(len(states), np.int64)

    @property
    def purchases(self) -> Ints:
        """Each row's purchases in order, padded with STOP."""
        return self._purchases[:, : self.counts.max(initial=0)]

    def until_done(self, choose: Callable[[Ints], Ints], buy: Buy | None = None) -> None:
        """`choose` gives the next round of the rows that it is given."""
        while len(self.running):
            self.step(choose(self.running), buy)

    def step(self, wanted: Ints, buy: Buy | None = None) -> None:
        """Buy one round for the rows that are running."""
        going = wanted[:, 0] != STOP
        self.running, wanted = self.running[going], wanted[going]
        if len(wanted):
            latencies = self.states.prices.latencies[wanted] * (wanted != STOP)
            self.states.begin_round(self.running, latencies.max(axis=1))
            (buy or self.charge_round)(self.running, wanted)

    def charge_round(self, rows: Ints, wanted: Ints) -> None:
        for features in wanted[:, (wanted != STOP).any(axis=0)].T:
            buying = features != STOP
            self.charge(rows[buying], features[buying])

    def charge(self, rows: Ints, features: Ints) -> None:
        """Record one purchase for each row."""
        self.states.buy(rows, features)
        slots, room = self.counts[rows], self._purchases.shape[1]
        if slots.max(initial=0) == room:
            self._purchases = np.pad(self._purchases, ((0, 0), (0, room)), constant_values=STOP)
        self._purchases[rows, slots] = features
        self.counts[rows] += 1


def round_in_order(order: Ints, wanted: Bools) -> Ints:
    """The round in which each row buys its `wanted` features, in this `order`."""
    if not len(order):
        return np.full_like(wanted[:, :1], STOP, np.int16)
    return round_from(order, wanted[:, order])


def round_from(features: Ints, wanted: Bools) -> Ints:
    """Likewise, with a column of `wanted` for each of these `features`."""
    places = np.where(wanted, np.arange(len(features), dtype=np.int32), len(features))
    return look_up(np.sort(places, axis=1), np.array([*features, STOP], np.int16))


def within_budget(wanted: Ints, states: States) -> Ints:
    """Each round up to its first purchase that could put it beyond the hard budget.

    Any of a round may fail or come late, so a discount can't count on which is first.
    """
    if states.hard_budget is None:
        return wanted
    # The padding reads as the last feature, and stays STOP whether or not it is barred.
    barred = ~np.take_along_axis(states.on_sale(), wanted, axis=1)
    barred |= ~states.fits(states.quoted.most_so_far(wanted, states.bought))
    return np.where(barred.cumsum(axis=1) > 0, STOP, wanted)
