"""Orders in which to buy features: by gain, by gain for the price, and by forward selection.

A feature is weighed together with the prerequisites that it still lacks.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import TypeAlias

import numpy as np

from cwcf_ray.core.arrays import Floats, Ints
from cwcf_ray.core.spare_cores import side_by_side
from cwcf_ray.problem.prices import PriceList
from cwcf_ray.problem.states import RoundLimits, States

# Features, in the order of buying.
Subset: TypeAlias = tuple[int, ...]
_FORWARD_STEPS = 8
_CANDIDATES = 16
_ONLY_ROW = np.zeros(1, np.int64)


def by_gain(
    prices: PriceList,
    importances: Floats,
    per_price: bool,
    budget: float | None,
    first: Subset = (),
    limits: RoundLimits | None = None,
) -> Subset:
    """Those of `first` and then the best by gain, passing over what doesn't fit the budget."""
    states, order = _nothing_bought(prices, budget, limits), list[int]()
    while (legal := states.legal()[0]).any():
        chosen = [feature for feature in first if legal[feature]][:1]
        order += _buy(states, chosen or _best_steps(states, importances, per_price, 1)[0])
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
    for _ in range(_FORWARD_STEPS):
        candidates = _best_steps(states, importances, True, _CANDIDATES)
        grown = ((*order, *step) for step in candidates if has_time())
        losses = dict(zip(candidates, side_by_side(loss_of, grown), strict=False))
        worth = {step: (loss - lower) / _price(states, step) for step, lower in losses.items()}
        best = max(worth, key=worth.__getitem__, default=None)
        if best is None or worth[best] <= 0:
            break
        order, loss = (*order, *_buy(states, best)), losses[best]
    return order


def distinct(subsets: Sequence[Subset]) -> list[Subset]:
    """Each set of features once, smallest first."""
    first: dict[frozenset[int], Subset] = {}
    for subset in subsets:
        first.setdefault(frozenset(subset), subset)
    return sorted(first.values(), key=len)


def _nothing_bought(prices: PriceList, budget: float | None, limits: RoundLimits | None) -> States:
    """All is bought as early as can be, so the limits rule out only what is too slow."""
    return States.start(
        prices, ~((limits or RoundLimits()).allow(prices) | prices.free)[None], budget
    )


def _best_steps(states: States, importances: Floats, per_price: bool, most: int) -> list[Subset]:
    """What could be added next, the best by gain first."""
    prices, known, goals = states.prices, states.known, np.flatnonzero(states.goals()[0])
    paths = prices.of_paths(states.asking(), known).ravel().clip(_least_price(states))
    worth = importances / (paths if per_price else 1)
    best = goals[np.argsort(-worth[goals], kind="stable")[:most]].tolist()
    steps = {tuple(prices.prerequisites.path(goal, known[0])): worth[goal] for goal in best}
    if per_price:
        for place in np.flatnonzero(states.legal()[0, prices.prerequisites.required]).tolist():
            opened = goals[prices.prerequisites.earlier[goals, place]]
            steps |= _together(states, importances, opened) if len(opened) > 1 else {}
    return sorted(steps, key=lambda step: -steps[step])[:most]


def _together(states: States, importances: Floats, opened: Ints) -> dict[Subset, float]:
    """A dear prerequisite may pay only for several features. These gain most for the price."""
    prerequisites, after = states.prices.prerequisites, states.take(_ONLY_ROW)
    own = importances / states.asking().ravel().clip(_least_price(states))
    step: Subset = ()
    worth: dict[Subset, float] = {}
    for goal in opened[np.argsort(-own[opened], kind="stable")[:_CANDIDATES]].tolist():
        if after.goals()[0, goal]:
            step += _buy(after, prerequisites.path(goal, after.known[0]))
            spent = max((after.spent - states.spent).item(), _least_price(states))
            worth[step] = importances[list(step)].sum() / spent
    return dict(sorted(worth.items(), key=lambda item: -item[1])[:1])


def _buy(states: States, features: Sequence[int]) -> Subset:
    for feature in features:
        states.buy(_ONLY_ROW, np.array([feature]))
    return tuple(features)


def _price(states: States, step: Subset) -> float:
    """A group's fee counts only until it is paid."""
    after = replace(states.take(_ONLY_ROW), spent=np.zeros(1))
    _buy(after, step)
    return max(float(after.spent.item()), _least_price(states))


def _least_price(states: States) -> float:
    """A discounted price may be zero."""
    return 1e-9 * states.prices.largest
