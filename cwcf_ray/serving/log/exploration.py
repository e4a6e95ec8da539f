"""Order everything for a random share of cases, so that a log can speak for other policies."""

from dataclasses import replace
from hashlib import blake2b

import numpy as np

from cwcf_ray.agents.one_row import OneRow
from cwcf_ray.core.arrays import Bools, Ints
from cwcf_ray.problem.episodes import STOP, Episodes, within_budget
from cwcf_ray.serving.cases.decision import Decision
from cwcf_ray.serving.cases.limits import Limits
from cwcf_ray.serving.cases.live import CHARGED, Event, LiveCase
from cwcf_ray.serving.cases.readers import FeatureReader


def is_drawn(case_id: str | None, share: float) -> bool:
    """By the id alone, so every request, replica and policy agrees."""
    return bool(share) and case_id is not None and _hash(case_id) < share * 2**64


def _hash(case_id: str) -> int:
    return int.from_bytes(blake2b(case_id.encode(), digest_size=8).digest())


class _Unread(OneRow):
    """A row that no agent reads, so its values need no encoding."""

    def learn(self, feature: int, values: list[float]) -> None:
        self._know(feature, values)


class ExploredCase(LiveCase):
    """It pays and waits for all that is ordered. The policy sees only what it asks for.

    So the answer is the one that the case would have got anyway, and a floor on recall still holds.
    """

    _follows_agent = False
    _start_row = _Unread

    def __init__(self, limits: Limits, case_id: str) -> None:
        self._own, self._id = LiveCase(limits._replace(unavailable={}, known={})), case_id
        # What has come, and the policy hasn't asked for.
        self._extra: dict[FeatureReader, Event] = {}
        super().__init__(limits)

    @property
    def own(self) -> LiveCase:
        return self._own

    @property
    def extra(self) -> list[str]:
        return [reader.name for reader in self._extra]

    def record(self, reader: FeatureReader, values: list[float] | None, *, charged: bool) -> None:
        is_ordered, before = charged and reader in self.wanted(), len(self.events)
        super().record(reader, values, charged=charged)
        if is_ordered and len(self.events) > before and self.events[-1].how in CHARGED:
            self._extra[reader] = self.events[-1]
        else:
            self._extra.pop(reader, None)
            self._own.record(reader, values, charged=charged)
        while come := [each for each in self._own.wanted() if each in self._extra]:
            self._own.record(come[0], self._extra.pop(come[0]).values, charged=True)

    def decision(self) -> Decision:
        return replace(self._own.decision(), **self._bill())

    def _next_round(self) -> list[int]:
        """Everything at once, which takes the least time, unless the policy may need the money."""
        states, prices = self.states, self.states.prices
        left = ~(states.known | states.unavailable | prices.gone)
        if states.hard_budget is not None:
            left &= states.fits(states.quoted.discounted)
        rest = np.flatnonzero(states.in_time(left) & prices.prerequisites.unlocked(states.known))
        if len(rest) and self._fits(rest) and self._leaves_room(rest, left):
            return rest.tolist()
        while wanted := [reader.index for reader in self._own.wanted()]:
            if not self._extra or (np.isin(wanted, rest).all() and self._fits(np.array(wanted))):
                return wanted
            # A late value changed the policy's mind, after exploring had used up what was left.
            self._own.record(self.readers.all[wanted[-1]], None, charged=False)
        # In a fixed order, the last features would never be seen.
        chosen: list[int] = []
        for feature in np.random.default_rng(_hash(self._id)).permutation(rest).tolist():
            chosen += [feature] * self._fits(np.array([*chosen, feature]))
        return chosen

    def _fits(self, features: Ints) -> bool:
        return bool((within_budget(features[None], self.states) != STOP).all())

    def _leaves_room(self, features: Ints, left: Bools) -> bool:
        """Whether there is money and time, after this round, for all that it unlocks in turn."""
        states, prerequisites = self.states, self.states.prices.prerequisites
        if not prerequisites or (states.limits is None and states.hard_budget is None):
            return True
        states, left = states.take(np.array([0])), left & ~prerequisites.unlocked(states.known)
        last_round = states.limits and states.limits.max_rounds
        while True:
            Episodes(states).step(features[None])
            unlocked = left & prerequisites.unlocked(states.known)
            if not unlocked.any() or states.rounds.item() == last_round:
                return True
            left, features = left & ~unlocked, np.flatnonzero(unlocked)
            is_late = (unlocked & ~states.in_time(unlocked)).any()
            if is_late or (within_budget(features[None], states) == STOP).any():
                return False
