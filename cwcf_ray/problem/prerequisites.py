"""What must be had before a feature can be bought. The export traces this code.

A feature is locked until all that it requires is known, whether bought, free or given. A goal is
a feature that may still be locked, and its path is the goal with all that it still waits for.
"""

import graphlib
from collections.abc import Mapping, Sequence

import numpy as np

from cwcf_ray.core.arrays import Bools, Floats, Ints, look_up
from cwcf_ray.core.errors import CwcfError


class Prerequisites:
    def __init__(self, requires: Mapping[str, Sequence[str]]) -> None:
        """From every feature's name, in order, to the names that it requires."""
        place = {name: at for at, name in enumerate(requires)}
        # The features that some other requires.
        self.required = np.unique(np.array([place[n] for r in requires.values() for n in r], int))
        self.is_required = np.isin(np.arange(len(place)), self.required)
        column = {feature: at for at, feature in enumerate(self.required.tolist())}
        # Features x the required: what each names itself, and what it waits for at any remove.
        self.direct, self.earlier = np.zeros((2, len(place), len(column)), bool)
        for name in _in_order(requires):
            for before in map(place.__getitem__, requires[name]):
                at = place[name]
                self.direct[at, column[before]] = self.earlier[at, column[before]] = True
                self.earlier[at] |= self.earlier[before]
        # The most prerequisites that follow one another.
        self.depth = int(self.longest(np.ones(len(place))).max(initial=1)) - 1

    def __bool__(self) -> bool:
        return self.depth > 0

    def unlocked(self, known: Bools) -> Bools:
        """Rows x features: those that require only what is `known`."""
        lacking = (~known.take(self.required, axis=1)).astype(np.float32)
        unlocked: Bools = lacking @ self.direct.T.astype(np.float32) == 0
        return unlocked

    def reachable(self, known: Bools, offered: Bools) -> Bools:
        """Those of the `offered` features that wait only for others of them."""
        for _ in range(self.depth):
            offered = offered & self.unlocked(known | offered)
        return offered

    def first_steps(self, goals: Ints, known: Bools) -> Ints:
        """What each row must buy next on the way to its goal."""
        for _ in range(self.depth):
            lacking = look_up(goals, self.direct) & ~known.take(self.required, axis=1)
            first = look_up(lacking.astype(np.float32).argmax(axis=1), self.required)
            goals = np.where(lacking.any(axis=1), first, goals)
        return goals

    def longest(self, amounts: Floats | Bools) -> Floats:
        """For each feature, the greatest sum of `amounts` along any chain that ends in it."""
        totals = amounts.astype(np.float64)
        # Whatever a feature waits for has fewer to wait for itself.
        waits = self.earlier.sum(axis=1)
        for at in sorted(np.flatnonzero(waits), key=waits.__getitem__):
            totals[at] += totals[self.required[self.direct[at]]].max()
        return totals

    def with_earlier(self, features: Bools) -> Bools:
        """These features, along the last axis, and all that they wait for."""
        whole = features.copy()
        whole[..., self.required] |= features @ self.earlier
        return whole

    def path(self, goal: int, known: Bools) -> list[int]:
        """For one row: what the goal still waits for, each after its own prerequisites, and it."""
        known, path = known[None].copy(), list[int]()
        while goal not in path:
            path += self.first_steps(np.array([goal]), known).tolist()
            known[0, path[-1]] = True
        return path


def _in_order(requires: Mapping[str, Sequence[str]]) -> list[str]:
    """Each name after all that it requires."""
    try:
        return list(graphlib.TopologicalSorter(requires).static_order())
    except graphlib.CycleError as error:
        first, *rest = map(repr, reversed(error.args[1]))
        circle = "itself" if len(rest) == 1 else ", which requires ".join(rest)
        raise CwcfError(f"{first} requires {circle}, so it could never be bought.") from None
