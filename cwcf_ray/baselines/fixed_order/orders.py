"""Orders in which to buy features: by gain, by gain for the price, and by forward selection."""

from collections.abc import Callable, Sequence
from typing import TypeAlias

import numpy as np

from cwcf_ray.core.arrays import Floats
from cwcf_ray.problem.prices import PriceList
from cwcf_ray.problem.states import RoundLimits, States

# Features, in the order of buying.
Subset: TypeAlias = tuple[int, ...]
_FORWARD_STEPS = 8
_CANDIDATES = 16


def by_gain(
    prices: PriceList,
    importances: Floats,
    per_price: bool,
    budget: float | None,
    first: Subset = (),
    limits: RoundLimits | None = None,
) -> Subset:
    """Those of `first` and then the best by gain, passing over what doesn't fit the budget."""
    states, order = _nothing_bought(prices, budget, limits), []
    while (legal := states.legal()[0]).any():
        worth = importances / (_prices_now(states) if per_price else 1)
        best = int(np.where(legal, worth, -1).argmax())
        order.append(next((feature for feature in first if legal[feature]), best))
        states.buy(np.array([0]), np.array(order[-1:]))
    return tuple(order)


def forward_selection(
    prices: PriceList,
    importances: Floats,
    budget: float | None,
    loss_of: Callable[[Subset], float],
    has_time: Callable[[], bool] = lambda: True,
    limits: RoundLimits | None = None,
) -> Subset:
    """Add the feature that lowers the loss most for its price, while one of them does.

    Gain gives twins a high rank each, where this sees that the second adds nothing.
    """
    states, loss = _nothing_bought(prices, budget, limits), loss_of(())
    order: Subset = ()
    while len(order) < _FORWARD_STEPS:
        price = _prices_now(states)
        legal = np.flatnonzero(states.legal()[0])
        candidates = legal[np.argsort(-(importances / price)[legal], kind="stable")[:_CANDIDATES]]
        losses = {f: loss_of((*order, f)) for f in candidates.tolist() if has_time()}
        worth = {feature: (loss - lower) / price[feature] for feature, lower in losses.items()}
        best = max(worth, key=worth.__getitem__, default=None)
        if best is None or worth[best] <= 0:
            break
        order, loss = (*order, best), losses[best]
        states.buy(np.array([0]), np.array([best]))
    return order


def distinct(subsets: Sequence[Subset]) -> list[Subset]:
    """Each set of features once, smallest first."""
    first: dict[frozenset[int], Subset] = {}
    for subset in subsets:
        first.setdefault(frozenset(subset), subset)
    return sorted(first.values(), key=len)


def _nothing_bought(prices: PriceList, budget: float | None, limits: RoundLimits | None) -> States:
    """All is bought in one round, so the limits rule out only what is too slow."""
    return States.start(prices, np.zeros((1, len(prices)), bool), budget, limits=limits)


def _prices_now(states: States) -> Floats:
    """A group's fee counts only until it is paid. No price is quite zero."""
    return np.maximum(np.ravel(states.asking()), 1e-9 * states.prices.largest)
