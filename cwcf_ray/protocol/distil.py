"""Distil a policy into a protocol. Training rows grow many, and validation rows choose one."""

import itertools
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from cwcf_ray.agents.agent import Agent
from cwcf_ray.agents.kinds.protocol import ProtocolAgent
from cwcf_ray.agents.operating_point import OperatingPoint
from cwcf_ray.problem.problem import Problem
from cwcf_ray.problem.states import most_within
from cwcf_ray.protocol.assembly import Schedule, assemble, schedule
from cwcf_ray.protocol.examples import Examples
from cwcf_ray.protocol.growing import Region, Strategy, Tree, grow, prune
from cwcf_ray.protocol.purchases import Purchases
from cwcf_ray.protocol.questions import Questions

# Prices of cost against error to try, as shares of what the policy's spending gains on average.
_PRICES = (0.0, 0.01, 0.03, 0.1, 0.3, 1.0)
# Trees are grown to this many times their size, as a question may pay only through later ones.
_OVERGROWTH = 2.5
# A shorter protocol is chosen if it gives up no more than this share of all that the best gains.
_SLACK = 0.01
_MOST_JUDGED = 20_000


class Aim(NamedTuple):
    """The least objective at `lam`, within a mean cost and a number of questions."""

    lam: float
    most_cost: float
    most_questions: int


def distil(problem: Problem, policy: Agent, aim: Aim) -> ProtocolAgent | None:
    """None if no question is worth asking."""
    spec, rows = problem.spec, problem.data.validation.take(slice(_MOST_JUDGED))
    judged = []
    for tree, plan in _shortlist(Examples.of(problem, policy), aim):
        agent = assemble(tree, plan, rows)
        ends = OperatingPoint(agent).with_fitted_rule(problem).validate(rows.values)
        ends = ends.charged(spec, rows)
        error, cost = float(ends.losses(spec, rows).mean()), float(ends.costs.mean())
        if cost <= most_within(aim.most_cost):
            judged.append((tree.size, spec.objective(error, cost, aim.lam), agent))
    judged.sort(key=lambda entry: entry[:2])
    blind, best = judged[0][1], min(value for _, value, _ in judged)
    size, _, chosen = next(e for e in judged if e[1] <= best + _SLACK * (blind - best))
    return chosen if size else None


def _shortlist(examples: Examples, aim: Aim) -> list[tuple[Tree, Schedule]]:
    """The best of each size on training rows, and the best that leaves some of the cost spare."""
    spec = examples.spec
    root = Region(examples, Questions(examples), np.arange(len(examples.rows)))
    options = [(Tree(root), Schedule(0.0, {}))]
    for tree in dict.fromkeys(_trees(root, aim)):
        if plan := schedule(tree, Purchases(spec)):
            options.append((tree, plan))
    options.sort(key=lambda o: spec.objective(o[0].error, o[1].mean_cost, aim.lam))
    best: dict[tuple[int, float], tuple[Tree, Schedule]] = {}
    for (tree, plan), share in itertools.product(options, (1.0, 0.9)):
        if plan.mean_cost <= most_within(share * aim.most_cost):
            best.setdefault((tree.size, share), (tree, plan))
    return list(dict(best.values()).items())


def _trees(root: Region, aim: Aim) -> Iterator[Tree]:
    examples = root.examples
    least = aim.lam / examples.spec.prices.largest
    usual = root.error / examples.cost if examples.cost else 0.0
    prices = sorted({max(least, share * usual) for share in _PRICES})
    for strategy in itertools.starmap(Strategy, itertools.product(prices, (False, True))):
        grown = grow(root, strategy, round(_OVERGROWTH * aim.most_questions))
        for price in prices:
            yield from (tree for _, tree in prune(grown, price, aim.most_questions))
