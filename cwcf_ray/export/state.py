"""`States` in a graph: worked out at each step from what the caller says of each feature."""

from typing import Any

import numpy as np

from cwcf_ray.core.arrays import Bools, Ints, look_up
from cwcf_ray.export.folding import Table
from cwcf_ray.export.graph import Graph
from cwcf_ray.export.tensor import Tensor
from cwcf_ray.problem.prices import PriceList
from cwcf_ray.problem.problem import ProblemSpec
from cwcf_ray.problem.states import States

# The values of the input `status`.
OPEN, BOUGHT, GIVEN, UNAVAILABLE = range(4)
# Added to the status of a feature whose blank is no value.
_BLANK = 4


def read_states(
    graph: Graph,
    spec: ProblemSpec,
    values: Any,
    withheld: Bools,
    hard_budget: float | None,
    order: Ints,
) -> States:
    """Within a round, features are charged in this `order`, and then any others."""
    prices, count = spec.prices, len(spec.prices)
    codes, turns = (graph.input(name, np.int32, count) for name in ("status", "steps"))
    steps: Any = Tensor(graph, graph.cast(turns, np.float64), np.zeros((1, count)))
    all_blank = np.full(values.shape, np.nan)
    is_marked, may_be_empty = spec.unavailable(all_blank), spec.empty(all_blank)
    # One code holds both the status and the blank, so that all that follows is a look-up.
    if isinstance(gaps := spec.blank(values, (is_marked | may_be_empty)[0]), Tensor):
        codes = graph.add("Add", codes, graph.add("Where", gaps.name, *np.int32([_BLANK, 0])))
    tables = np.divmod(np.indices((2 * _BLANK, count))[0], _BLANK)
    blank, status = (_coded(graph, codes, table) for table in tables)
    status = np.where((blank > 0) & is_marked & (status > OPEN), UNAVAILABLE, status)

    came, failed = (status == BOUGHT) | (status == GIVEN), status == UNAVAILABLE
    empty, bought = came & (blank > 0), (status == BOUGHT) & ~prices.free
    spent = _spent(prices, bought, steps * count + _places(order, count))
    # An order that never came took its time too.
    rounds, waited = _waiting(prices, bought | (failed & ~prices.free & (steps > 0)), steps)
    if hard_budget is not None:
        spent = np.minimum(spent, hard_budget)
    if spec.limits and spec.limits.max_latency is not None:
        waited = np.minimum(waited, spec.limits.max_latency)
    masks, met = (came & ~empty, bought, failed | empty | withheld), prices.support.met(values)
    return States(prices, *masks, spent, hard_budget, spec.limits, rounds, waited, met)


def _coded(graph: Graph, codes: str, table: Ints) -> Any:
    """Each feature's entry under its code."""
    return Tensor.folded(graph, Table(codes, table), table[:1])


def _places(order: Ints, count: int) -> Ints:
    return np.argsort([*order, *np.setdiff1d(range(count), order)])


def _spent(prices: PriceList, bought: Any, turns: Any) -> Any:
    """Of each group, the feature with the earliest turn paid the fee."""
    paid = bought * prices.costs
    if prices.grouped.any():
        outside = np.where(prices.membership.T > 0, 0, np.inf)
        firsts = (np.where(bought, turns, np.inf)[:, None] + outside).min(axis=2)
        came_later = turns > firsts[:, prices.membership.argmax(axis=1)]
        paid = np.where(bought & prices.grouped & came_later, prices.discounted, paid)
    return paid.sum(axis=1)


def _waiting(prices: PriceList, ordered: Any, steps: Any) -> tuple[Any, Any]:
    """The rounds so far, and what they took."""
    count, steps = len(prices), np.where(ordered, steps, -1)
    # In this order, a round begins with its slowest feature.
    features = (steps * -count - prices.latencies.argsort().argsort()).argsort(axis=1)
    steps = np.take_along_axis(steps, features, axis=1)
    is_first, before = np.arange(count) == 0, steps[:, np.arange(count) - 1]
    begins = ((is_first | (steps < before)) & (steps >= 0)).astype(np.float64)
    return begins.sum(axis=1), (begins * look_up(features, prices.latencies)).sum(axis=1)
