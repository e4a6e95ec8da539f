"""`States` in a graph: worked out at each step from what the caller says of each feature."""

from collections.abc import Mapping
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from cwcf_ray.agents.agent import Agent
from cwcf_ray.core.arrays import Bools, Floats, Ints
from cwcf_ray.core.onnx_graph import Graph
from cwcf_ray.export.tensor import Operand, Tensor, where
from cwcf_ray.export.values import ROWS, encode, read_values
from cwcf_ray.problem.episodes import STOP
from cwcf_ray.problem.states import RoundLimits, most_within

# The values of the input `status`.
OPEN, BOUGHT, GIVEN, UNAVAILABLE = range(4)


class State:
    """Each property joins the graph when it is first read. Amounts are float64, and rows x 1."""

    def __init__(
        self, graph: Graph, agent: Agent, withheld: Bools, hard_budget: float | None, order: Ints
    ) -> None:
        """Within a round, features are charged in this `order`, and then any others."""
        self.spec, self.encoding, self.hard_budget = agent.spec, agent.encoding, hard_budget
        self.prices, self.on_offer = agent.spec.prices, ~(withheld | agent.spec.prices.gone)
        self.max_rounds, self.max_latency = agent.spec.limits or RoundLimits()
        self.count = len(self.prices)
        self._places = np.argsort([*order, *np.setdiff1d(range(self.count), order)])
        self.values = read_values(graph, agent.spec.schema)
        status, self._steps = (
            Tensor(graph, graph.input(name, np.int32, (ROWS, self.count)), np.int32)
            for name in ("status", "steps")
        )
        self._status = self._without_gaps(status)

    def _without_gaps(self, status: Tensor) -> Tensor:
        """As `ProblemSpec.unavailable`, for the answers that have come."""
        marked = self.spec.unavailable(np.full((1, len(self.spec.schema.columns)), np.nan))[0]
        if not marked.any():
            return status
        columns = [feature.columns for feature in self.prices.features]
        widest = max(map(len, columns))
        padded = [np.pad(own, (0, widest - len(own)), "edge") for own in columns]
        has_value = (~self.values.is_nan()).take(padded).any(axis=2, keep=False)
        return where(~has_value & marked & (status > OPEN), UNAVAILABLE, status)

    def by_status(
        self, entries: Mapping[int, ArrayLike], otherwise: float, dtype: DTypeLike
    ) -> Tensor:
        """Rows x features, in one operator. An entry is one value, or one for each feature."""
        table = np.full((4, self.count), otherwise, dtype)
        for status, entry in entries.items():
            table[status] = entry
        graph = self._status.graph
        return Tensor(
            graph, graph.add("GatherElements", table, self._status.name), dtype, self.count
        )

    def constant(self, row: ArrayLike, dtype: DTypeLike = np.float64) -> Tensor:
        """The same numbers for every row."""
        return self._status.take(0).look_up(np.stack([row] * 4), dtype)

    @cached_property
    def known(self) -> Tensor:
        return self.by_status({BOUGHT: True, GIVEN: True}, False, bool)

    @cached_property
    def known_numbers(self) -> Tensor:
        return self.by_status({BOUGHT: 1, GIVEN: 1}, 0, np.float32)

    @cached_property
    def encoded(self) -> Tensor:
        return encode(self.values, self.encoding)

    @cached_property
    def masked(self) -> Tensor:
        features = self.encoding.feature_of_channel
        # A product is quicker, but would keep a raw channel's NaN.
        if any(code.form == "raw" for code in self.encoding.columns):
            return where(self.known.take(features), self.encoded, 0)
        return self.encoded * self.known_numbers.take(features)

    @cached_property
    def visible(self) -> Tensor:
        """The channels, with NaN for what is not known."""
        shown = where(self.known.take(self.encoding.feature_of_channel), self.encoded, np.nan)
        return shown.sized(self.encoding.width)

    @cached_property
    def _turns(self) -> Tensor:
        """When each feature was paid for, as a number that orders them. Infinite if it wasn't."""
        places = {BOUGHT: np.where(self.prices.free, np.inf, self._places)}
        return self._steps.cast(np.float64) * self.count + self.by_status(
            places, np.inf, np.float64
        )

    @cached_property
    def first_turns(self) -> Tensor:
        """Rows x groups: the turn of each one's first purchase."""
        outside = np.where(self.prices.membership.T > 0, 0, np.inf)
        return (self._turns.unsqueeze(1) + outside).min(axis=2, keep=False)

    @cached_property
    def _fee_turns(self) -> Tensor:
        """For each feature, when its group's fee was paid."""
        groups = np.where(self.prices.grouped, self.prices.membership.argmax(axis=1), -1)
        return self.first_turns.padded(0, 1, np.inf).take(groups)

    def priced(self, full: Floats, discounted: Floats) -> Tensor | Floats:
        """For each feature, the first number until its group's fee is paid, and then the second."""
        if not self.prices.grouped.any():
            return full
        return where(self._fee_turns < np.inf, discounted, full, full.dtype)

    @cached_property
    def prices_now(self) -> Tensor | Floats:
        return self.priced(self.prices.costs, self.prices.discounted)

    @cached_property
    def cost(self) -> Tensor:
        """What each row has spent, with no second axis."""
        prices = self.prices
        paid = self.by_status({BOUGHT: prices.costs}, 0, np.float64)
        if prices.grouped.any():
            came_later = (self._turns > self._fee_turns) & (self._turns < np.inf)
            paid = where(came_later, prices.discounted, paid)
        cost = paid.sum(keep=False)
        return cost if self.hard_budget is None else cost.at_most(self.hard_budget)

    @cached_property
    def spent(self) -> Tensor:
        return self.cost.unsqueeze(1)

    def can_pay(self, amounts: Operand) -> Tensor:
        assert self.hard_budget is not None
        return self.spent + amounts <= most_within(self.hard_budget)

    @cached_property
    def budget_left(self) -> Tensor | None:
        """As `States.budget_left`, with None for its zeros."""
        if not self.spec.hard_budget or self.hard_budget is None:
            return None
        share = (self.spent * -1 + self.hard_budget) / self.spec.hard_budget
        return share.at_most(1).cast(np.float32)

    @cached_property
    def waiting(self) -> tuple[Tensor, Tensor]:
        """The rounds so far, and what they took. An order that never came counts too."""
        failed = self._status.equals(UNAVAILABLE) & (self._steps > 0)
        ordered = (self._status.equals(BOUGHT) | failed) & ~self.prices.free
        steps, latencies = where(ordered, self._steps.cast(np.float64), -1), self.prices.latencies
        # In this order, a round begins with its slowest feature.
        by_step = steps * self.count + latencies.argsort().argsort()
        _, features = by_step.sorted(self.count, descending=True)
        steps = steps.pick(features)
        before = steps.padded(1, 0, np.inf).take(np.arange(self.count))
        begins = ((steps < before) & (steps >= 0)).cast(np.float64)
        waited = (begins * features.look_up(latencies, np.float64)).sum()
        return begins.sum(), waited if self.max_latency is None else waited.at_most(
            self.max_latency
        )

    @cached_property
    def affordable(self) -> Tensor:
        on_offer = self.by_status({OPEN: self.on_offer}, False, bool)
        return on_offer if self.hard_budget is None else on_offer & self.can_pay(self.prices_now)

    @cached_property
    def legal(self) -> Tensor:
        legal = self.affordable
        if self.max_rounds is not None:
            legal &= self.waiting[0] < self.max_rounds
        if self.max_latency is not None:
            legal &= self.waiting[1] + self.prices.latencies <= most_within(self.max_latency)
        return legal.sized(self.count)

    def if_affordable(self, among: Bools, values: Tensor | Floats, otherwise: float) -> Tensor:
        """In float32: `values` for those `among` these that could be bought if there were time."""
        if self.hard_budget is None and not isinstance(values, Tensor):
            entry = np.where(among & self.on_offer, values, otherwise)
            return self.by_status({OPEN: entry}, otherwise, np.float32)
        return where(self.affordable & among, values, otherwise, np.float32)

    def within_budget(self, order: Ints, wanted: Tensor) -> Tensor:
        """As `episodes.within_budget`. `wanted` has a flag for each feature of the `order`."""
        if self.hard_budget is None:
            return wanted
        prices, flags = self.prices, wanted.cast(np.float64)
        totals, fees = (flags * prices.discounted[order]).cumsum(), prices.costs - prices.discounted
        for group, members in enumerate(prices.membership[order].T > 0):
            unpaid = flags * (self.first_turns.take([group]) >= np.inf).cast(np.float64)
            # The dearest fee so far, as a sum of the steps between the group's fees.
            levels = np.unique(fees[order][members])
            for level, step in zip(levels, np.diff(levels, prepend=0), strict=True):
                reached = (unpaid * (members & (fees[order] >= level))).cumsum()
                totals += reached.at_most(1) * step
        return wanted & self.can_pay(totals)


def round_in_order(order: Ints, wanted: Tensor) -> Tensor:
    """As `episodes.round_in_order`. `wanted` has a flag for each feature of the `order`."""
    countdown = wanted.cast(np.int64) * np.arange(len(order), 0, -1)
    return countdown.sorted(len(order), descending=True)[0].look_up([STOP, *order[::-1]], np.int64)
