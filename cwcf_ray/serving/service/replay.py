"""A case from a request, which keeps neither the order of its purchases nor their rounds."""

from collections.abc import Iterable, Iterator
from contextlib import suppress

import numpy as np

from cwcf_ray.agents.agent import Agent
from cwcf_ray.core.errors import CwcfError
from cwcf_ray.serving.cases.limits import Limits
from cwcf_ray.serving.cases.live import Begin, LiveCase
from cwcf_ray.serving.cases.readers import FeatureReader
from cwcf_ray.serving.service.messages import Question

# What each order brought: its values, or None if it failed.
_Ordered = dict[FeatureReader, list[float] | None]


def order_matters(agent: Agent) -> bool:
    """Whether the order of its purchases can change their cost or their rounds."""
    prices = agent.spec.prices
    fees = [(prices.costs - prices.discounted)[group > 0] for group in prices.membership.T]
    same_fees = all(np.ptp(group) <= 1e-12 * prices.largest for group in fees)
    same_costs = same_fees and not prices.forecasts
    return not (agent.buys_singly and agent.spec.limits is None and same_costs)


def replay(always: Limits, asked: Question, begin: Begin = LiveCase, *, in_order: bool) -> LiveCase:
    """Without `in_order`, the agent is asked only once, at the end, unless an order failed."""
    readers = always.policy.readers
    ordered = {
        reader: reader.read(raw)
        for reader, raw in readers.gather(asked.values, bought=True).items()
    }
    for reader in readers.several(asked.failed):
        if ordered.setdefault(reader, None) is not None:
            raise CwcfError(f"Feature {reader.name!r} has a value, so it can't have failed.")
    if (prices := always.policy.agent.spec.prices).prerequisites:
        ordered = dict(sorted(ordered.items(), key=lambda each: prices.first_rounds[each[0].index]))
    stated = asked.unavailable or (), asked.hard_budget, asked.known, asked.weight, asked.prices
    own = Limits.of(always.policy, *stated)
    limits = own.within(always)

    # A price of the case's own may be under its group's fee, which makes the fees differ.
    has_fees = bool(asked.prices and always.policy.agent.spec.prices.grouped.any())
    in_order = in_order or has_fees or None in ordered.values()
    if in_order and own.unavailable:
        if _follows(case := begin(limits), ordered):
            return case
        # They were perhaps named only once the policy had asked for them.
        late = dict.fromkeys(own.unavailable)
        case = begin(limits._replace(unavailable=always.unavailable))
        if late.keys().isdisjoint(ordered) and _follows(case, ordered | late):
            return case
    case = begin(limits)
    for reader in _as_asked(case, ordered) if in_order else ordered:
        case.give(reader, ordered[reader], charged=True)
    return case


def _follows(case: LiveCase, ordered: _Ordered) -> bool:
    """Give them all, if the policy asks for each that has a value."""
    with suppress(CwcfError):
        for reader in _as_asked(case, ordered):
            if ordered[reader] is not None and reader not in case.wanted():
                return False
            case.give(reader, ordered[reader], charged=True)
        return True
    return False


def _as_asked(case: LiveCase, readers: Iterable[FeatureReader]) -> Iterator[FeatureReader]:
    """Each when the case wants it. If it wants none of those that are left, the first of them."""
    left = dict.fromkeys(readers)
    while left:
        reader = next((each for each in case.wanted() if each in left), next(iter(left)))
        del left[reader]
        yield reader
