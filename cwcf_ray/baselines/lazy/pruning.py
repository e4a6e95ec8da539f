"""BudgetPrune's program (Nan, Wang and Saligrama, NIPS 2016), solved exactly by a minimum cut.

Keeping a split earns its gain, and needs its parent kept and its feature bought for every row that
reaches it. So the best pruning is a maximum-weight closure.
"""

import numpy as np
from scipy.sparse import csr_array
from scipy.sparse.csgraph import breadth_first_order, maximum_flow

from cwcf_ray.baselines.lazy.paths import Paths
from cwcf_ray.core.arrays import Bools, Floats, Ints
from cwcf_ray.problem.prices import PriceList
from cwcf_ray.trees.trees import ROOT

# scipy's capacities are 32-bit integers. All the gains together are scaled to half of this.
_UNLIMITED = 1 << 30


class Pruner:
    """Minimises the trees' mean error plus λ times the mean cost of some rows, as J counts it."""

    def __init__(
        self, paths: Paths, errors: Floats, splitting: Bools, leaves: Ints, for_sale: Bools
    ) -> None:
        """Only the `splitting` nodes can be kept.

        `errors` is what each node adds to the trees' mean error if rows stop there. `leaves` is
        rows x trees, and `for_sale` says which features each row would pay for.
        """
        prices, parents, count = paths.prices, paths.trees.parents, len(errors)
        rows, tests = paths.first_tests(paths.stops(splitting)[leaves])
        paid = for_sale[rows, paths.features[tests]]
        rows, tests = rows[paid], tests[paid]
        # The graph's vertices are the nodes, then purchases of a feature by a row, then of a fee.
        purchases, needed = np.unique(
            rows * len(prices) + paths.features[tests], return_inverse=True
        )
        rows, features = np.divmod(purchases, len(prices))
        groups, fees = _shared_fees(prices)
        grouped = np.flatnonzero(fees[features] > 0)
        _, first, fee_needed = np.unique(
            rows[grouped] * len(prices) + groups[features[grouped]],
            return_index=True,
            return_inverse=True,
        )
        costs = np.append((prices.costs - fees)[features], fees[features[grouped[first]]])
        children = np.flatnonzero((parents != ROOT) & splitting)
        below = np.bincount(parents[parents != ROOT], errors[parents != ROOT], count)
        self._gains = np.where(splitting, errors - below, 0)
        self._costs = costs / len(leaves) / prices.largest
        # Each tail needs its head.
        self._tails = np.concatenate([children, tests, count + grouped])
        self._heads = np.concatenate(
            [parents[children], count + needed, count + len(purchases) + fee_needed]
        )
        self._solved: dict[float, Bools] = {}

    def prune(self, lam: float) -> Bools:
        """Which nodes still split."""
        weights = np.append(self._gains, -lam * self._costs)
        # A larger λ never keeps more, so earlier answers on each side leave little undecided.
        chosen, possible = np.zeros(len(weights), bool), np.ones(len(weights), bool)
        for other, closure in self._solved.items():
            if other > lam:
                chosen |= closure
            else:
                possible &= closure
        undecided = possible & ~chosen
        arcs, place = undecided[self._tails] & undecided[self._heads], undecided.cumsum() - 1
        tails, heads = place[self._tails[arcs]], place[self._heads[arcs]]
        chosen[undecided] = best_closure(weights[undecided], tails, heads)
        self._solved[lam] = chosen
        return chosen[: len(self._gains)]


def _shared_fees(prices: PriceList) -> tuple[Ints, Floats]:
    """Each feature's group, and the discount that all of that group's paid features have."""
    groups, fees = np.zeros(len(prices), np.int64), np.zeros(len(prices))
    for group, members in enumerate((prices.membership.T > 0) & ~prices.free):
        if members.any():
            groups[members] = group
            fees[members] = max(0, (prices.costs - prices.discounted)[members].min())
    return groups, fees


def best_closure(weights: Floats, tails: Ints, heads: Ints) -> Bools:
    """The least set of the greatest weight that has the head of every arc whose tail it has."""
    source, sink = len(weights), len(weights) + 1
    gaining, losing = np.flatnonzero(weights > 0), np.flatnonzero(weights < 0)
    scale = _UNLIMITED / 2 / (weights[gaining].sum() or 1)
    amounts = np.minimum(np.abs(weights) * scale, _UNLIMITED).round()
    capacities = np.concatenate(
        [amounts[gaining], amounts[losing], np.full(len(tails), _UNLIMITED)]
    )
    starts = np.concatenate([np.full(len(gaining), source), losing, tails], dtype=np.int32)
    ends = np.concatenate([gaining, np.full(len(losing), sink), heads], dtype=np.int32)
    graph = csr_array((capacities.astype(np.int32), (starts, ends)), shape=(sink + 1, sink + 1))
    spare = graph - maximum_flow(graph, source, sink).flow
    spare.eliminate_zeros()
    reached = np.zeros(sink + 1, bool)
    reached[breadth_first_order(spare, source, return_predecessors=False)] = True
    return reached[:source]
