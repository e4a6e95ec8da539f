"""One case, taken a step at a time."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from cwcf_ray.agents.one_row import OneRow, start_row
from cwcf_ray.core.errors import CwcfError
from cwcf_ray.serving.answers import UNAVAILABLE, FeatureReader, FetchError, Readers
from cwcf_ray.serving.decision import Decision, flags_of, is_odd
from cwcf_ray.serving.explaining import explain
from cwcf_ray.serving.explanation import Explanation
from cwcf_ray.serving.guarded import Guarded
from cwcf_ray.serving.open_round import OpenRound, take_round
from cwcf_ray.serving.saved_case import PAID, How, SavedCase, Step, from_saved, to_saved


class Case(Guarded):
    """Ask `next_feature`, `give` its value, and repeat until there is none. See `Policy.start`."""

    def __init__(self, row: OneRow, readers: Readers, fingerprint: str) -> None:
        super().__init__()
        self._row, self._states = row, row.states
        self._readers, self._fingerprint = readers, fingerprint
        # A feature can come twice: one that failed took its time, whatever is said of it later.
        self._steps: list[tuple[int, How, list[float]]] = []
        self._round = OpenRound(row)

    @property
    def next_feature(self) -> str | None:
        """What to get next, or None once the policy has decided."""
        with self._lock:
            return next((reader.name for reader in self._next()), None)

    @property
    def next_features(self) -> list[str]:
        """All that the round still waits for, to be fetched together. Empty once it has decided."""
        with self._lock:
            return [reader.name for reader in self._next()]

    def price(self, feature: str) -> float:
        """What `feature` would cost now, after any group discount."""
        with self._lock:
            return self._row.price(self._readers.named(feature).index)

    def give(self, feature: str, value: Any, *, free: bool = False) -> None:
        """Record a feature's value and charge for it. A refusal leaves the case as it was.

        It need not be the feature that the policy asked for.
        """
        reader = self._readers.named(feature)
        values = reader.read(value)
        with self._lock:
            self._check(reader, charged=values is not None and not free)
            self._record(reader, values, charged=not free)

    def skip(self, feature: str) -> None:
        """Go on without a feature that can't be had."""
        self.give(feature, UNAVAILABLE)

    def run(self, fetch: Callable[[Any], Any], *, by_round: bool = False) -> Decision:
        """Fetch whatever else the policy wants, and decide. See `Policy.classify`."""
        with self._lock:
            while readers := self._next():
                if by_round:
                    names = [reader.name for reader in readers]
                    take_round(partial(fetch, names), readers, self._take, self)
                    continue
                answer = None
                try:
                    answer = fetch(readers[0].name)
                    values = readers[0].read(answer)
                except Exception as error:
                    raise FetchError.of(error, self, readers[0].name, answer) from error
                self._record(readers[0], values, charged=True)
            return self.decision()

    async def run_async(self, fetch: Callable[[Any], Any], *, by_round: bool = False) -> Decision:
        """`run` for a `fetch` that is async. See `Policy.classify_async`."""
        from cwcf_ray.serving.awaiting import await_each, await_together

        def take(reader: FeatureReader, answer: Any) -> None:
            # No lock is held across an await, so the answer may have been given meanwhile.
            with self._lock:
                if self._is_open(reader):
                    self._take(reader, answer)

        while readers := self._readers.several(self.next_features):
            await (await_together if by_round else await_each)(fetch, readers, take, self)
        return self.decision()

    def explain(self) -> Explanation:
        """Each step so far: what was bought, the runners-up, the belief, and why it stopped."""
        with self._lock:
            records = [(self._readers.all[at], how, values) for at, how, values in self._steps]
        row = start_row(self._row.agent, self._states.hard_budget)
        return explain(Case(row, self._readers, self._fingerprint), records)

    def decision(self) -> Decision:
        """The answer from what is known so far. It is final once `next_feature` is None."""
        readers = self._readers.all
        with self._lock:
            self._round.choice()
            row = self._row
            prediction, belief = row.answer()
            last = np.array([prediction]), belief[None], row.encoded, row.states.known
            answers, beliefs, referred = row.agent.conclude(*last)
            return Decision(
                **row.agent.spec.task.told(answers.item(), np.asarray(beliefs[0], np.float32)),
                bought=[readers[index].name for index, how, _ in self._steps if how == "bought"],
                cost=self._states.spent.item(),
                flags=flags_of(
                    column
                    for index, _, values in self._steps
                    for column, value in zip(readers[index].columns, values, strict=False)
                    if is_odd(column, value)
                ),
                referred=referred is not None and bool(referred[0]),
                rounds=self._states.rounds.item(),
                latency=self._states.waited.item() if self._states.prices.has_latencies else None,
            )

    def to_json(self) -> str:
        """The case so far, for `Policy.resume`."""
        readers = self._readers.all
        with self._lock:
            steps = tuple(
                Step(
                    feature=readers[index].name,
                    how=how,
                    values=tuple(map(to_saved, readers[index].columns, values)),
                )
                for index, how, values in self._steps
            )
        budget = self._states.hard_budget
        saved = SavedCase(policy=self._fingerprint, hard_budget=budget, steps=steps)
        return saved.model_dump_json()

    def _replay(self, step: Step) -> None:
        reader = self._readers.named(step.feature)
        values = None
        if step.how in ("bought", "known"):
            if len(step.values) != len(reader.columns):
                raise CwcfError(f"The saved case is damaged at {step.feature!r}.")
            values = list(map(from_saved, reader.columns, step.values))
        self._check(reader, charged=step.how == "bought")
        self._record(reader, values, charged=step.how in PAID)

    def _take(self, reader: FeatureReader, answer: Any) -> None:
        self._record(reader, reader.read(answer), charged=True)

    def _accept(self, reader: FeatureReader, values: list[float] | None) -> None:
        """`give` for a purchase that has been read."""
        self._check(reader, charged=values is not None)
        self._record(reader, values, charged=True)

    def _next(self) -> list[FeatureReader]:
        return self._free_to_ask() or [self._readers.all[at] for at in self._round.wanted()]

    def _free_to_ask(self) -> list[FeatureReader]:
        return list(filter(self._is_open, self._readers.free))

    def _is_open(self, reader: FeatureReader) -> bool:
        states = self._states
        return not (states.known.item(reader.index) or states.unavailable.item(reader.index))

    def _check(self, reader: FeatureReader, *, charged: bool) -> None:
        if self._states.known[0, reader.index]:
            raise CwcfError(f"Feature {reader.name!r} already has a value in this case.")
        if not charged:
            return
        if self._states.unavailable[0, reader.index] or self._states.prices.gone[reader.index]:
            raise CwcfError(f"Feature {reader.name!r} was marked as one that can't be had.")
        budget = self._states.hard_budget
        if budget is not None and not self._states.affordable()[0, reader.index]:
            raise CwcfError(f"Buying {reader.name!r} would exceed the hard budget of {budget:g}.")
        if not reader.free:
            self._round.check(reader.index, reader.name)

    def _record(self, reader: FeatureReader, values: list[float] | None, *, charged: bool) -> None:
        at, paid, asked_for = reader.index, charged and not reader.free, False
        if paid:
            # A single purchase is a round whether or not it was asked for.
            alone = values is not None and self._row.agent.buys_singly
            wanted = [] if alone or self._free_to_ask() else self._round.wanted()
            asked_for = at in wanted
            # What was asked for has taken its time, even if it never came.
            if asked_for or values is not None:
                self._round.ordered(at, wanted)
        if values is not None:
            self._row.learn(at, values, paid=paid)
            self._steps.append((at, "bought" if charged else "known", values))
        elif self._is_open(reader):
            self._row.rule_out(at)
            self._steps.append((at, "failed" if asked_for else "unavailable", []))
        self._round.settled(at)
