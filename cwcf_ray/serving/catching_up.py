"""A case from its purchases alone, for a caller that keeps neither their order nor their rounds."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from typing import Any

import numpy as np

from cwcf_ray.core.errors import CwcfError
from cwcf_ray.serving.answers import UNAVAILABLE, FeatureReader
from cwcf_ray.serving.case import Case
from cwcf_ray.serving.policy import Policy, lowest
from cwcf_ray.settings.base import check_amount


class CatchingUp:
    """`withheld` and `hard_budget` hold for every case."""

    def __init__(
        self, policy: Policy, withheld: Iterable[str] = (), hard_budget: float | None = None
    ) -> None:
        self._policy, self._hard_budget = policy, check_amount("hard budget", hard_budget)
        self._withheld = [reader.name for reader in policy.readers.several(withheld)]
        agent, prices = policy.agent, policy.agent.spec.prices
        fees = [(prices.costs - prices.discounted)[group > 0] for group in prices.membership.T]
        same_fees = all(np.ptp(group) <= 1e-12 * prices.largest for group in fees)
        # Then any order gives the same cost and rounds, and the agent is asked only once.
        self._any_order = agent.buys_singly and agent.spec.limits is None and same_fees

    def case(
        self,
        values: Mapping[str, Any],
        known: Mapping[str, Any] | None,
        unavailable: Sequence[str] = (),
        failed: Sequence[str] = (),
        hard_budget: float | None = None,
        *,
        in_order: bool = False,
    ) -> Case:
        """`failed` were asked for and never came. `in_order` is for a case to be explained."""
        readers = self._policy.readers
        bought = {reader: reader.read(answer) for reader, answer in readers.gather(values).items()}
        for reader in readers.several(failed):
            if bought.setdefault(reader, reader.read(UNAVAILABLE)) is not None:
                raise CwcfError(f"Feature {reader.name!r} has a value, so it can't have failed.")
        limits = known, lowest(hard_budget, self._hard_budget)

        if self._any_order and not in_order and None not in bought.values():
            case = self._start(unavailable, *limits)
            for reader, read in bought.items():
                case._accept(reader, read)
            return case
        if unavailable:
            if self._follows(case := self._start(unavailable, *limits), bought):
                return case
            # They were perhaps named only once the policy had asked for them.
            late = dict.fromkeys(readers.several(unavailable))
            case = self._start((), *limits)
            if late.keys().isdisjoint(bought) and self._follows(case, bought | late):
                return case
        case = self._start(unavailable, *limits)
        for reader, _ in _as_asked(case, bought):
            case._accept(reader, bought[reader])
        return case

    def _start(
        self, unavailable: Sequence[str], known: Mapping[str, Any] | None, hard_budget: float | None
    ) -> Case:
        absent = [*self._withheld, *unavailable]
        return self._policy.start(known=known, unavailable=absent, hard_budget=hard_budget)

    @staticmethod
    def _follows(case: Case, bought: dict[FeatureReader, list[float] | None]) -> bool:
        """Give them all, if the policy asks for each that has a value."""
        with suppress(CwcfError):
            for reader, was_asked in _as_asked(case, bought):
                if not was_asked and bought[reader] is not None:
                    return False
                case._accept(reader, bought[reader])
            return True
        return False


def _as_asked(case: Case, readers: Iterable[FeatureReader]) -> Iterator[tuple[FeatureReader, bool]]:
    """Each when the case wants it. If it wants none of those that are left, the first of them."""
    left = dict.fromkeys(readers)
    while left:
        asked = next((reader for reader in case._next() if reader in left), None)
        reader = asked or next(iter(left))
        del left[reader]
        yield reader, asked is not None
