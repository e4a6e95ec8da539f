"""What a policy will spend on new rows, and the stopping λ that spends a given amount."""

from collections.abc import Callable, Sequence
from typing import NamedTuple, TypeAlias

import numpy as np

from cwcf_ray.agents.kinds.fast import FastAgent
from cwcf_ray.agents.stakes import NEVER
from cwcf_ray.core.arrays import Floats
from cwcf_ray.results.selection.choice import ROUNDING
from cwcf_ray.training.fast.stopping.curve import HeldOut, spending
from cwcf_ray.training.fast.stopping.grid import COMPARED_ROWS, spaced_lambdas

# Training rows make the validation rows up to so many.
MEASURED_ROWS = 10_000
# A search cuts the gap between two λ into so many parts, at most so many times.
_PARTS, _SEARCHES = 8, 3
# Costs within this share are alike.
_ALIKE = 0.003
# A member spends as the policy does, to within this share.
_MATCH = 0.02
# And by a λ that is at most so many times smaller. Smaller ones take longer to try.
_APART = 4
# Members' costs are pooled over stopping λ within this factor.
_POOLED = 1.3

# The mean cost under each of some stopping λ.
Spend: TypeAlias = Callable[[Floats], Floats]


class NewRowCosts:
    """What new rows are expected to cost, and never less than the validation rows do."""

    def __init__(self, parts: Sequence[HeldOut], training: HeldOut | None, lambdas: Floats) -> None:
        self._parts, self._logs = [parts[0]], np.log(lambdas)
        if training and len(parts[0].rows) < MEASURED_ROWS:
            self._parts.append(training.sample(MEASURED_ROWS - len(parts[0].rows)))
        self._factors = _on_new_rows(parts, lambdas)

    def of(self, policy: FastAgent, lambdas: Floats) -> Floats:
        spent = np.array([spending(part._replace(agent=policy), lambdas) for part in self._parts])
        means, most = spent[:, 0], spent[:, 1].max(axis=0)
        pooled = np.average(means, axis=0, weights=[len(part.rows) for part in self._parts])
        expected = pooled * np.interp(np.log(lambdas), self._logs, self._factors)
        # Where all rows cost the same, so will new ones.
        costs: Floats = np.maximum(means[0], np.minimum(expected, most))
        return costs


def _on_new_rows(parts: Sequence[HeldOut], lambdas: Floats) -> Floats:
    """For each λ, how many times as much members spend on a row that they never learned from.

    A network is surer of the rows that it knows, and so stops sooner.
    """
    some = [part.sample(COMPARED_ROWS) for part in parts if len(part.rows)]
    if len(some) == 1:
        return np.ones(len(lambdas))
    swapped = [part._replace(agent=some[at - 1].agent) for at, part in enumerate(some)]
    near = np.abs(np.log(lambdas[:, None] / lambdas)) <= np.log(_POOLED)
    new, known = (near @ sum(spending(p, lambdas).mean for p in each) for each in (some, swapped))
    factors: Floats = np.divide(new, known, out=np.ones(len(new)), where=known > 0)
    return factors.clip(1)


class Tried(NamedTuple):
    """Stopping λ, ascending, and their mean costs."""

    lambdas: Floats
    costs: Floats

    def fullest(self, budget: float) -> int:
        """The first of those that spend most within it, or else the first of all."""
        return int(np.where(self.costs <= budget * ROUNDING, self.costs, -1).argmax())

    def closest(self, cost: float) -> int:
        return int(np.abs(self.costs - cost).argmin())

    def middle_of_its_like(self, at: int) -> int:
        """Of those that spend hardly less. A search may end by a cliff, where rounding decides."""
        cost = self.costs[at]
        alike = np.flatnonzero((self.costs <= cost) & (self.costs >= (1 - _ALIKE) * cost))
        logs = np.log(self.lambdas[alike])
        is_never = self.lambdas[alike[-1]] == NEVER
        return int(alike[-1 if is_never else np.abs(2 * logs - logs[0] - logs[-1]).argmin()])

    def finer(self, cost: float, tolerance: float) -> Floats:
        """The λ to try next in search of that cost, unless one is within this share of it."""
        at = self.fullest(cost)
        if not at or self.costs[at] >= (1 - tolerance) * cost:
            return np.zeros(0)
        return np.geomspace(self.lambdas[at - 1], self.lambdas[at], _PARTS + 1)[1:-1]

    def plus(self, lambdas: Floats, costs: Floats) -> "Tried":
        lambdas, costs = np.append(self.lambdas, lambdas), np.append(self.costs, costs)
        return Tried(lambdas[order := lambdas.argsort()], costs[order])


def search(spend: Spend, spaced: Tried, costs: Sequence[float], tolerance: float) -> list[Tried]:
    """For each cost, those λ and more where they come near it. One pass serves all the costs."""
    found = [spaced] * len(costs)
    for _ in range(_SEARCHES):
        finer = [tried.finer(cost, tolerance) for tried, cost in zip(found, costs, strict=True)]
        if not len(distinct := np.unique(np.concatenate([[], *finer]))):
            break
        spent = spend(distinct)
        pairs = zip(found, finer, strict=True)
        found = [tried.plus(own, spent[distinct.searchsorted(own)]) for tried, own in pairs]
    return found


def matched(part: HeldOut, policy: FastAgent, lambdas: Floats) -> HeldOut:
    """With the λ by which its member spends as the policy does by these `lambdas`."""
    if part.agent.predictor is policy.predictor:
        return part._replace(stop_lambdas=lambdas)
    some, spaced = part.sample(COMPARED_ROWS), spaced_lambdas(part)
    spaced = spaced[spaced >= min(lambdas.min(), spaced[-2]) / _APART]
    spaced = spaced[:-1] if part.agent.least_known else spaced

    def spend(own: Floats) -> Floats:
        return spending(some, own).mean

    costs = spending(some._replace(agent=policy), lambdas).mean.tolist()
    pairs = zip(search(spend, Tried(spaced, spend(spaced)), costs, _MATCH), costs, strict=True)
    own = [each.lambdas[each.middle_of_its_like(each.closest(cost))] for each, cost in pairs]
    return part._replace(stop_lambdas=np.array(own))
