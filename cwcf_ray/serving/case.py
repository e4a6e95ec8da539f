"""One case, taken a step at a time."""

from collections.abc import Callable
from typing import Any, Literal, TypeAlias

import numpy as np

from cwcf_ray.agents.one_row import OneRow
from cwcf_ray.core.errors import CwcfError
from cwcf_ray.problem.episodes import STOP
from cwcf_ray.serving.answers import UNAVAILABLE, FeatureReader, FetchError, Readers
from cwcf_ray.serving.decision import Decision, flags_of, is_odd
from cwcf_ray.serving.guarded import Guarded
from cwcf_ray.serving.saved_case import SavedCase, Step, from_saved, to_saved

_How: TypeAlias = Literal["bought", "known", "unavailable"]


class Case(Guarded):
    """Ask `next_feature`, `give` its value, and repeat until there is none. See `Policy.start`."""

    def __init__(self, row: OneRow, readers: Readers, fingerprint: str) -> None:
        super().__init__()
        self._row, self._states = row, row.states
        self._readers, self._fingerprint = readers, fingerprint
        self._steps: dict[int, tuple[_How, list[float]]] = {}
        self._purchase: int | None = None

    @property
    def next_feature(self) -> str | None:
        """What to get next, or None once the policy has decided."""
        with self._lock:
            reader = self._next()
            return None if reader is None else reader.name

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

    def run(self, fetch: Callable[[str], Any]) -> Decision:
        """Fetch whatever else the policy wants, and decide."""
        with self._lock:
            while (reader := self._next()) is not None:
                answer = None
                try:
                    answer = fetch(reader.name)
                    values = reader.read(answer)
                except Exception as error:
                    raise FetchError.of(error, self, reader.name, answer) from error
                self._record(reader, values, charged=True)
            return self.decision()

    def decision(self) -> Decision:
        """The answer from what is known so far. It is final once `next_feature` is None."""
        classes, readers = self._row.agent.spec.schema.classes, self._readers.all
        with self._lock:
            self._choose()
            row = self._row
            prediction, belief = row.answer()
            probabilities = row.agent.stated(belief[None], row.encoded, row.states.known)[0]
            return Decision(
                classes[prediction],
                dict(zip(classes, probabilities.astype(np.float32).tolist(), strict=True)),
                [readers[index].name for index, (how, _) in self._steps.items() if how == "bought"],
                float(self._states.spent[0]),
                flags_of(
                    column
                    for index, (_, values) in self._steps.items()
                    for column, value in zip(readers[index].columns, values, strict=False)
                    if is_odd(column, value)
                ),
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
                for index, (how, values) in self._steps.items()
            )
        budget = self._states.hard_budget
        saved = SavedCase(policy=self._fingerprint, hard_budget=budget, steps=steps)
        return saved.model_dump_json()

    def _replay(self, step: Step) -> None:
        reader = self._readers.named(step.feature)
        values = None
        if step.how != "unavailable":
            if len(step.values) != len(reader.columns):
                raise CwcfError(f"The saved case is damaged at {step.feature!r}.")
            values = list(map(from_saved, reader.columns, step.values))
        self._check(reader, charged=step.how == "bought")
        self._record(reader, values, charged=step.how == "bought")

    def _next(self) -> FeatureReader | None:
        for reader in self._readers.free:
            if reader.index not in self._steps:
                return reader
        purchase = self._choose()
        return None if purchase == STOP else self._readers.all[purchase]

    def _choose(self) -> int:
        if self._purchase is None:
            self._purchase = self._row.choose()
        return self._purchase

    def _check(self, reader: FeatureReader, *, charged: bool) -> None:
        if self._states.known[0, reader.index]:
            raise CwcfError(f"Feature {reader.name!r} already has a value in this case.")
        if charged and not self._states.legal()[0, reader.index]:
            if self._states.unavailable[0, reader.index]:
                raise CwcfError(f"Feature {reader.name!r} was marked as one that can't be had.")
            budget = self._states.hard_budget
            raise CwcfError(f"Buying {reader.name!r} would exceed the hard budget of {budget:g}.")

    def _record(self, reader: FeatureReader, values: list[float] | None, *, charged: bool) -> None:
        self._purchase = None
        if values is None:
            self._row.rule_out(reader.index)
            self._steps[reader.index] = ("unavailable", [])
        else:
            self._row.learn(reader.index, values, paid=charged and not reader.free)
            self._steps[reader.index] = ("bought" if charged else "known", values)
