"""The first thing a practitioner tries: buy the same few features for every row."""

from collections.abc import Iterator, Sequence
from functools import partial
from typing import TypeAlias

import numpy as np

from cwcf_ray.agents.agent import STOP
from cwcf_ray.agents.encoding import ColumnCode, Encoding
from cwcf_ray.agents.rollout import Outcomes
from cwcf_ray.agents.tree_agent import TreeAgent, least_risk
from cwcf_ray.baselines.boosting import Boosting, Model
from cwcf_ray.baselines.tree_export import export_trees
from cwcf_ray.core.arrays import Bools, Floats, Ints
from cwcf_ray.data.cells.table import counted
from cwcf_ray.problem.prices import PriceList
from cwcf_ray.problem.problem import ProblemSpec
from cwcf_ray.problem.states import States
from cwcf_ray.results.writer import Candidate

_SIZES = (1, 2, 3, 4, 5, 6, 7, 8, 10, 12, 15, 20, 25, 32, 40, 50, 70, 100, 150, 250, 500, 1000)
_TUNING_SIZE = 8
# Features, in the order of buying.
Subset: TypeAlias = tuple[int, ...]


def fixed_subsets(
    boosting: Boosting, mean_budgets: Sequence[float] = (), budgets_only: bool = False
) -> Iterator[Candidate]:
    spec, gains = boosting.problem.spec, prepare(boosting)
    needed = subsets_within(spec, gains, mean_budgets)
    subsets = _distinct(needed if budgets_only else needed + top_subsets(spec, gains))
    for subset, seconds in boosting.cap.schedule(subsets, needed):
        model = boosting.fit(_columns(spec.prices, subset), seconds)
        agent = _agent(boosting, subset, model)
        detail = counted(len(subset), "feature")
        yield Candidate(partial(play_with_lightgbm, agent, model), agent, detail=detail)


def prepare(boosting: Boosting) -> Floats:
    """Rank the features, tune the trees on the best few, and return the features' gains."""
    gains = boosting.gains(0.05 * boosting.cap.seconds)
    best = np.argsort(-gains)[:_TUNING_SIZE].tolist()
    boosting.tune(_columns(boosting.problem.spec.prices, best), 0.1 * boosting.cap.seconds)
    return gains


def top_subsets(spec: ProblemSpec, gains: Floats) -> list[Subset]:
    """The top features by gain for the price and by gain, at many sizes."""
    subsets: list[Subset] = [()] if spec.prices.free.any() else []
    for per_price in (True, False):
        if order := _rank(spec.prices, gains, per_price, spec.hard_budget):
            subsets += [order[:size] for size in (*_SIZES, len(order))]
    return _distinct(subsets)


def subsets_within(spec: ProblemSpec, gains: Floats, mean_budgets: Sequence[float]) -> list[Subset]:
    """Those that fill each budget, by either ranking."""
    hard = np.inf if spec.hard_budget is None else spec.hard_budget
    subsets = [
        _rank(spec.prices, gains, per_price, min(budget, hard))
        for per_price in (True, False)
        for budget in mean_budgets
    ]
    return _distinct([subset for subset in subsets if subset])


def _distinct(subsets: Sequence[Subset]) -> list[Subset]:
    """Each set of features once, smallest first."""
    first: dict[frozenset[int], Subset] = {}
    for subset in subsets:
        first.setdefault(frozenset(subset), subset)
    return sorted(first.values(), key=len)


def _rank(prices: PriceList, gains: Floats, per_price: bool, budget: float | None) -> Subset:
    """Buy greedily, passing over what doesn't fit. A group's fee counts only until it is paid."""
    states = States.start(prices, np.zeros((1, len(prices)), bool), budget)
    order = []
    while (legal := states.legal()[0]).any():
        price = np.ravel(prices.after(states.bought)) if per_price else 1.0
        worth = gains / np.maximum(price, 1e-9 * prices.largest if per_price else 0)
        order.append(int(np.where(legal, worth, -1).argmax()))
        states.buy(np.array([0]), np.array(order[-1:]))
    return tuple(order)


def _columns(prices: PriceList, subset: Sequence[int]) -> Ints:
    known = prices.free.copy()
    known[list(subset)] = True
    return np.flatnonzero(known[prices.feature_of_column])


def _agent(boosting: Boosting, subset: Sequence[int], model: Model) -> TreeAgent:
    spec = boosting.problem.spec
    return TreeAgent(
        spec,
        Encoding([ColumnCode()] * len(spec.schema.columns), spec.prices),
        order=np.array(subset, np.int64),
        trees=export_trees(model.booster, model.columns),
        fills=boosting.fills,
        offsets=model.offsets,
        base_rates=boosting.problem.class_shares(),
    )


def play_with_lightgbm(agent: TreeAgent, model: Model, values: Floats) -> Outcomes:
    """What `play(agent, values)` gives, several times faster."""
    spec = agent.spec
    states = States.start(spec.prices, spec.unavailable(values), spec.hard_budget)
    purchases = buy_in_order(states, agent.order)
    probabilities = model.probabilities(agent.inputs(values, states.known))
    return Outcomes(least_risk(probabilities, spec.loss), probabilities, states.spent, purchases)


def buy_in_order(states: States, order: Ints, wanted: Bools | None = None) -> Ints:
    """Make each row's legal and `wanted` purchases, and return them, padded with STOP."""
    purchases = np.full((len(states), len(order)), STOP, np.int16)
    counts = np.zeros(len(states), np.int64)
    for feature in order:
        if states.hard_budget is None:
            buying = ~(states.known[:, feature] | states.unavailable[:, feature])
        else:
            buying = states.legal()[:, feature]
        rows = np.flatnonzero(buying if wanted is None else buying & wanted[:, feature])
        if states.hard_budget is None and states.prices.features[feature].group is None:
            # The same as `buy`, without reading every other feature of a wide table.
            states.spent[rows] += states.prices.costs[feature]
            states.known[rows, feature] = states.bought[rows, feature] = True
        else:
            states.buy(rows, np.full(len(rows), feature))
        purchases[rows, counts[rows]] = feature
        counts[rows] += 1
    return purchases[:, : counts.max(initial=0)]
