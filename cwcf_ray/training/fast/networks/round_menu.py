"""Which sets of features a round planner may choose from."""

import itertools
from dataclasses import replace

import numpy as np

from cwcf_ray.agents.kinds.fast import FastAgent
from cwcf_ray.agents.kinds.rounds import Menu
from cwcf_ray.agents.rollout import play
from cwcf_ray.core.arrays import Floats, Ints
from cwcf_ray.problem.episodes import STOP

# With no more features than this, every set is on the menu.
_FEW = 6
# Otherwise: every set of the most bought few, and each of the next alone.
_COMBINED, _ALONE = 4, 14
_SIZES = (2, 3, 4, 5, 6, 8, 10, 13, 17, 22, 30, 45, 70, 100, 150)
_LEADING = (1, 2, 3, 4, 6, 9, 14, 20)
_SPEEDS = 3


def make_menu(agent: FastAgent, values: Floats) -> Menu:
    """From what the agent buys for these rows, one feature at a time."""
    spec = agent.spec
    start = spec.start(np.zeros_like(values[:1]))
    # A group's discount may bring within the hard budget what is beyond it at the start.
    possible = start.in_time(replace(start, hard_budget=None).goals())[0]
    # And other features' values may allow one that has unexplored regions.
    possible |= spec.prices.support.asks_about.any(axis=1)
    if spec.limits and spec.prices.prerequisites:
        possible &= spec.limits.allow(spec.prices)
    order = np.flatnonzero(possible & agent.readable).tolist()
    if len(order) <= _FEW:
        chosen, leading = _all_sets(order), []
    else:
        order.sort(key=(-_purchases(agent, values)).__getitem__)
        chosen = _all_sets(order[:_COMBINED]) + [(feature,) for feature in order[:_ALONE]]
        latencies = spec.prices.latencies
        for slowest in _speeds(latencies[order], start.limits and start.limits.max_latency):
            quick = [feature for feature in order if latencies[feature] <= slowest]
            chosen += [tuple(quick[:size]) for size in (*_SIZES, len(quick))]
        leading = [count for count in _LEADING if count < len(order)]
    distinct = sorted(
        {tuple(sorted(features)) for features in chosen or [()]}, key=lambda s: (len(s), s)
    )
    sets = [np.isin(np.flatnonzero(agent.readable), features) for features in distinct]
    return Menu(np.array(sets), np.array(leading, np.int64))


def _all_sets(features: list[int]) -> list[tuple[int, ...]]:
    sizes = range(1, len(features) + 1)
    return [chosen for size in sizes for chosen in itertools.combinations(features, size)]


def _purchases(agent: FastAgent, values: Floats) -> Ints:
    """How often each feature is bought, over all the trained λ."""
    unlimited = replace(agent, spec=replace(agent.spec, limits=None))
    totals = np.zeros(len(agent.readable), np.int64)
    for lam in agent.trained_lambdas:
        bought = play(replace(unlimited, stop_lambda=lam), values).purchases
        totals += np.bincount(bought[bought != STOP], minlength=len(totals))
    return totals


def _speeds(latencies: Floats, max_latency: float | None) -> Floats:
    """A round of quick features leaves time for another. These are its slowest's latencies."""
    shares = [1] if max_latency is None else np.arange(1, _SPEEDS + 1) / _SPEEDS
    return np.unique(np.quantile(latencies, shares, method="lower"))
