"""One live case: what has happened in it, what it may buy, what it wants, and what it concludes.

`Case`, a saved case, an explanation and the service all drive this object, and hold no rule of
their own. A `Batch` steps the same `States` on arrays.
"""

from collections.abc import Callable
from operator import attrgetter
from typing import Any, Literal, NamedTuple, TypeAlias

import numpy as np

from cwcf_ray.agents.agent import Agent
from cwcf_ray.agents.one_row import OneRow, start_row
from cwcf_ray.core.errors import CwcfError
from cwcf_ray.problem.episodes import STOP, within_budget
from cwcf_ray.problem.terms import Terms
from cwcf_ray.serving.cases.charges import charge_of
from cwcf_ray.serving.cases.decision import EMPTY, FLAGS, Decision, is_odd
from cwcf_ray.serving.cases.limits import Limits
from cwcf_ray.serving.cases.readers import FeatureReader

# What "failed" was asked for in a round, and then could not be had.
How: TypeAlias = Literal["bought", "known", "unavailable", "failed"]
# These two were ordered at the case's expense.
CHARGED = ("bought", "failed")
_LATENCY = attrgetter("latency")


class Event(NamedTuple):
    reader: FeatureReader
    how: How
    # One for each of its columns, or None if it can't be had.
    values: list[float] | None

    @property
    def is_empty(self) -> bool:
        return self.values is not None and self.reader.is_empty(self.values)


class LiveCase:
    """A round begins with its first answer, and from then on the policy doesn't change its mind."""

    # Whether its rounds are the agent's own.
    _follows_agent = True
    _start_row: Callable[[Agent, float | None, Terms | None], OneRow] = staticmethod(start_row)

    def __init__(self, limits: Limits) -> None:
        self.limits, self.readers = limits, limits.policy.readers
        self.row = self._start_row(limits.policy.agent, limits.hard_budget, limits.terms)
        self.states = self.row.states
        # A feature can come twice: one that failed took its time, whatever is said of it later.
        self.events: list[Event] = []
        # The free features that are still to be asked for. They come before any round.
        self._free = list(self.readers.free)
        # What the policy would ask for if no round had begun, once it has been asked.
        self._choice: list[FeatureReader] | None = None
        # What the round that has begun still waits for, and how long it takes.
        self.awaited: list[FeatureReader] = []
        self._latency = 0.0
        # What has been ordered in it so far.
        self._round: list[FeatureReader] = []
        for reader, marked in limits.unavailable.items():
            if marked is not False and marked is not np.False_:
                self.record(reader, None, charged=False)
        for reader, answer in limits.known.items():
            self.record(reader, reader.read(answer), charged=False)

    @property
    def own(self) -> "LiveCase":
        """The case as the policy has seen it, without what was ordered only to explore."""
        return self

    @property
    def explore_cost(self) -> float:
        return max(float(self.states.spent.item() - self.own.states.spent.item()), 0.0)

    def blank(self) -> "LiveCase":
        """This case before its first event, to play them again."""
        return LiveCase(self.limits._replace(unavailable={}, known={}))

    def wanted(self) -> list[FeatureReader]:
        """What to fetch next, together. It is empty once the policy has decided."""
        return self._free or self.awaited or self._choose()

    def is_open(self, reader: FeatureReader) -> bool:
        states = self.states
        return not (states.known.item(reader.index) or states.unavailable.item(reader.index))

    def give(self, reader: FeatureReader, values: list[float] | None, *, charged: bool) -> None:
        """`record` for what the policy may not have asked for. A refusal changes nothing."""
        if self.states.known.item(reader.index):
            raise CwcfError(f"Feature {reader.name!r} already has a value in this case.")
        if not self.is_open(reader) and any(e.reader is reader and e.is_empty for e in self.events):
            raise CwcfError(f"Feature {reader.name!r} already came back empty in this case.")
        if charged and values is not None:
            self._check_purchase(reader)
        self.record(reader, values, charged=charged)

    def record(self, reader: FeatureReader, values: list[float] | None, *, charged: bool) -> None:
        """The case now has these values or, with None, knows that it can't have them."""
        paid, asked_for = charged and not reader.free, False
        if paid:
            # A single purchase is a round whether or not it was asked for.
            alone = values is not None and self._follows_agent and self.row.agent.buys_singly
            wanted = [] if alone or self._free else self.wanted()
            asked_for = reader in wanted
            # What was asked for has taken its time, even if it never came.
            if asked_for or values is not None:
                self._wait_for(reader, wanted if asked_for else [reader])
        if values is not None:
            if paid:
                self.row.pay(reader.index, charge_of(values))
            if reader.is_empty(values):
                self.row.rule_out(reader.index)
            else:
                self.row.learn(reader.index, values)
            self.events.append(Event(reader, "bought" if charged else "known", values))
        elif self.is_open(reader):
            self.row.rule_out(reader.index)
            self.events.append(Event(reader, "failed" if asked_for else "unavailable", None))
        self._settle(reader)

    def decision(self) -> Decision:
        """The answer from what is known so far."""
        self._choose()
        row, states = self.row, self.states
        prediction, belief = row.answer()
        last = np.array([prediction]), belief[None], row.encoded, states
        answers, beliefs, referred = row.agent.end(*last)
        return Decision(
            **row.agent.spec.task.told(answers.item(), np.asarray(beliefs[0], np.float32)),
            **self._bill(),
            flags={
                column.name: EMPTY if empty else FLAGS[column.kind]
                for reader, _, values in self.events
                if values
                for column, value in zip(reader.columns, values, strict=True)
                if (empty := reader.is_empty(values)) or is_odd(column, value)
            },
            referred=referred is not None and bool(referred[0]),
        )

    def _bill(self) -> dict[str, Any]:
        states = self.states
        return {
            "bought": [reader.name for reader, how, _ in self.events if how == "bought"],
            "cost": states.spent.item(),
            "rounds": states.rounds.item(),
            "latency": states.waited.item() if states.prices.has_latencies else None,
        }

    def _choose(self) -> list[FeatureReader]:
        if self._choice is None:
            self._choice = [self.readers.all[at] for at in self._next_round()]
        return self._choice

    def _next_round(self) -> list[int]:
        return self.row.choose()

    def _check_purchase(self, reader: FeatureReader) -> None:
        states, at, name = self.states, reader.index, reader.name
        if states.unavailable[0, at] or states.prices.gone[at]:
            raise CwcfError(f"Feature {name!r} was marked as one that can't be had.")
        self._check_prerequisites(reader)
        budget = self.limits.hard_budget
        if budget is not None and not states.on_sale()[0, at]:
            raise CwcfError(f"Buying {name!r} would exceed the hard budget of {budget:g}.")
        if states.limits is None or reader.free or reader in self.awaited:
            return
        # A purchase that wasn't asked for joins the round that has begun, or is one of its own.
        before = states.take(np.array([0]))
        if self.awaited:
            before.rounds -= 1
            before.waited -= self._latency
        if not before.in_time(before.on_sale())[0, at]:
            raise CwcfError(f"Buying {name!r} would exceed the limit of {states.limits}.")

    def _check_prerequisites(self, reader: FeatureReader) -> None:
        for name in self.states.prices.features[reader.index].requires:
            start, earlier = f"Feature {reader.name!r} requires {name!r}", self.readers.named(name)
            if not self.states.known.item(earlier.index):
                raise CwcfError(
                    f"{start}, which this case doesn't have. A value that is at hand without a "
                    "purchase can be given as known."
                )
            if self.awaited and earlier in self._round:
                raise CwcfError(f"{start}, whose round still waits for {self.awaited[0].name!r}.")

    def _wait_for(self, reader: FeatureReader, its_round: list[FeatureReader]) -> None:
        if not self.awaited:
            self.awaited, self._latency = its_round, max(map(_LATENCY, its_round))
            self.states.begin_round(0, self._latency)
            self._round = []
        elif reader.latency > self._latency:
            self.states.waited += reader.latency - self._latency
            self._latency = reader.latency
        self._round.append(reader)

    def _settle(self, reader: FeatureReader) -> None:
        self._choice = None
        if reader in self._free:
            self._free.remove(reader)
        if reader in self.awaited:
            self.awaited.remove(reader)
        elif self.awaited:
            # It may have used up what the rest was to be paid from.
            rest = np.array([[each.index for each in self.awaited]])
            self.awaited = self.awaited[: (within_budget(rest, self.states) != STOP).sum()]


Begin: TypeAlias = Callable[[Limits], LiveCase]
