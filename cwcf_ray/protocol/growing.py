"""Grow trees of questions in several ways, and prune each to every size."""

import heapq
import itertools
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

import numpy as np

from cwcf_ray.agents.kinds.protocol import Question
from cwcf_ray.core.arrays import Bools, Ints
from cwcf_ray.protocol.examples import Examples
from cwcf_ray.protocol.purchases import Purchases
from cwcf_ray.protocol.questions import Gains, Questions

# In following the policy, a feature is open where it bought that for this share of the rows.
_FOLLOWED = 0.3
# A case ends at a question whose feature it may not buy, so nearly all must be allowed to.
_ALLOWED = 0.9


@dataclass(eq=False)
class Region:
    """The rows that some replies lead to. Trees share it, and all that is worked out for it."""

    examples: Examples
    questions: Questions
    rows: Ints
    _parts: dict[int, tuple["Region", "Region"]] = field(default_factory=dict)

    @cached_property
    def share(self) -> float:
        return float(self.examples.shares[self.rows].sum())

    @cached_property
    def error(self) -> float:
        return self.examples.error(self.rows)

    @cached_property
    def gains(self) -> Gains:
        return self.questions.gains(self.rows)

    @cached_property
    def followed(self) -> Bools:
        """Whether the policy often buys each feature here."""
        shares = self.examples.shares[self.rows] @ self.examples.bought[self.rows]
        followed: Bools = shares >= _FOLLOWED * self.share
        return followed

    def allows(self, purchases: Purchases) -> Bools | bool:
        """Which features the records can speak for here, given what has been bought."""
        prices = self.examples.spec.prices
        if not prices.support:
            return True
        known = purchases.known
        met = prices.support.met(self.examples.rows.values[self.rows])
        allowed: Bools = known | (prices.support.allows(known[None], met).mean(axis=0) >= _ALLOWED)
        return allowed

    def parts(self, place: int) -> tuple["Region", "Region"]:
        """Where no and yes to that question lead."""
        if place not in self._parts:
            question = self.questions.all[place]
            yes = question.replies(self.examples.rows.values[self.rows, question.column])
            no_part, yes_part = (
                Region(self.examples, self.questions, self.rows[at]) for at in (~yes, yes)
            )
            self._parts[place] = no_part, yes_part
        return self._parts[place]


class Tree(NamedTuple):
    region: Region
    question: Question | None = None
    # Where no leads, and where yes does.
    branches: tuple["Tree", ...] = ()
    # What asking adds to the mean cost, as judged while growing.
    cost: float = 0.0

    def walk(self) -> Iterator["Tree"]:
        """Parents come before their children."""
        yield self
        for branch in self.branches:
            yield from branch.walk()

    @property
    def size(self) -> int:
        return sum(tree.question is not None for tree in self.walk())

    @property
    def error(self) -> float:
        return sum(tree.region.error for tree in self.walk() if tree.question is None)


class Strategy(NamedTuple):
    # The gain that a unit of mean cost must bring.
    price: float
    # Whether it keeps to the policy's purchases, and gains by telling which those are. That finds
    # a question which says nothing of the answer, but says where to look next.
    follows: bool


def grow(root: Region, strategy: Strategy, most: int) -> Tree:
    """Ask the question of most gain, wherever it is, until there are `most`."""
    asked: dict[Region, tuple[int, float]] = {}
    waiting: list[tuple[float, int, Region, int, float, Purchases]] = []
    turn, features = itertools.count(), root.questions.features

    def consider(region: Region, purchases: Purchases) -> None:
        costs = np.where(region.allows(purchases), purchases.further_costs(region.share), np.inf)
        scores = region.gains.answers
        if strategy.follows:
            scores = scores + region.gains.purchases
            costs = np.where(region.followed | (costs == 0), costs, np.inf)
        own = costs[features]
        scores = np.where(own < np.inf, scores - strategy.price * np.minimum(own, 1e300), -np.inf)
        if len(scores) and scores[best := int(scores.argmax())] > -np.inf:
            after = purchases.with_feature(int(features[best]), region.share)
            heapq.heappush(waiting, (-scores[best], next(turn), region, best, own[best], after))

    def tree_of(region: Region) -> Tree:
        if region not in asked:
            return Tree(region)
        place, cost = asked[region]
        branches = tuple(map(tree_of, region.parts(place)))
        return Tree(region, root.questions.all[place], branches, cost)

    consider(root, Purchases(root.examples.spec))
    while waiting and len(asked) < most:
        *_, region, place, cost, purchases = heapq.heappop(waiting)
        asked[region] = place, cost
        for part in region.parts(place):
            consider(part, purchases)
    return tree_of(root)


def prune(tree: Tree, price: float, most: int) -> list[tuple[float, Tree]]:
    """For 0, 1, 2, ... questions at most: the least error plus `price` times cost, and its tree."""
    best = [(tree.region.error, Tree(tree.region))]
    if tree.question is None:
        return best
    no, yes = (prune(branch, price, most - 1) for branch in tree.branches)
    for size in range(min(most, len(no) + len(yes) - 1)):
        shares = range(max(0, size - len(yes) + 1), min(size, len(no) - 1) + 1)
        below, left = min((no[k][0] + yes[size - k][0], k) for k in shares)
        value, branches = below + price * tree.cost, (no[left][1], yes[size - left][1])
        is_better = value < best[-1][0] - 1e-12
        best.append((value, tree._replace(branches=branches)) if is_better else best[-1])
    return best
