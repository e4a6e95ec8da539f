"""A round that is under way: which answers belong to it, and what it still waits for."""

from collections.abc import Callable
from typing import Any

import numpy as np

from cwcf_ray.agents.one_row import OneRow
from cwcf_ray.core.errors import CwcfError
from cwcf_ray.problem.episodes import STOP, within_budget
from cwcf_ray.serving.answers import FeatureReader, FetchError, names_in


class OpenRound:
    """A round begins with its first answer, and from then on the policy doesn't change its mind."""

    def __init__(self, row: OneRow) -> None:
        self._row, self._states = row, row.states
        self._latency_of = row.states.prices.latencies.item
        self._choice: list[int] | None = None
        # What the round that has begun still waits for, and how long it takes.
        self._awaited: list[int] = []
        self._latency = 0.0

    @property
    def is_open(self) -> bool:
        return bool(self._awaited)

    def choice(self) -> list[int]:
        """What the policy would ask for if no round had begun."""
        if self._choice is None:
            self._choice = self._row.choose()
        return self._choice

    def wanted(self) -> list[int]:
        return self._awaited or self.choice()

    def check(self, feature: int, name: str) -> None:
        """A purchase that wasn't asked for joins the round that has begun, or is one of its own."""
        states = self._states
        if states.limits is None or feature in self._awaited:
            return
        before = states.take(np.array([0]))
        if self._awaited:
            before.rounds -= 1
            before.waited -= self._latency
        if not before.legal()[0, feature]:
            raise CwcfError(f"Buying {name!r} would exceed the limit of {states.limits}.")

    def ordered(self, feature: int, wanted: list[int]) -> None:
        """The case had to wait for `feature`, when the policy wanted these."""
        if not self._awaited:
            self._awaited = list(wanted) if feature in wanted else [feature]
            self._latency = max(map(self._latency_of, self._awaited))
            self._states.begin_round(0, self._latency)
        elif (latency := self._latency_of(feature)) > self._latency:
            self._states.waited += latency - self._latency
            self._latency = latency

    def settled(self, feature: int) -> None:
        """The row now has `feature`, or knows that it can't."""
        self._choice = None
        if feature in self._awaited:
            self._awaited.remove(feature)
        elif self._awaited:
            # It may have used up what the rest was to be paid from.
            rest = within_budget(np.array([self._awaited]), self._states)[0].tolist()
            self._awaited = [each for each in rest if each != STOP]


def take_round(
    fetch: Callable[[], Any],
    readers: list[FeatureReader],
    take: Callable[[FeatureReader, Any], None],
    progress: Any,
) -> None:
    """Keep every answer of a round that can be read, and only then refuse the first that can't."""
    try:
        answers = fetch()
    except Exception as error:
        raise FetchError.of(error, progress, readers[0].name, None) from error
    failures = []
    for reader in readers:
        try:
            if reader.name not in names_in(answers):
                raise CwcfError(f"The round's answers lack {reader.name!r}.")
            take(reader, answers[reader.name])
        except Exception as error:
            failures.append((error, reader.name))
    for cause, name in failures:
        raise FetchError.of(cause, progress, name, answers) from cause
