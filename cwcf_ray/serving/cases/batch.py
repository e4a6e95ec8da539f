"""Many rows at once, fetching each feature once a round for all the rows that want it."""

from typing import Any, Self

import numpy as np

from cwcf_ray.agents.rollout import Rollout
from cwcf_ray.core.arrays import Arrays, Ints
from cwcf_ray.problem.episodes import STOP
from cwcf_ray.problem.states import States
from cwcf_ray.serving.cases.decision import Decisions
from cwcf_ray.serving.cases.limits import Limits, known_rows, unavailable_rows
from cwcf_ray.serving.cases.many_rows import ManyRows, RowsOrder, first_of
from cwcf_ray.serving.cases.readers import FeatureReader, read_many

_SAVED_STATES = ("known", "unavailable", "rounds", "waited")
NO_ROUND = np.zeros(0, np.int64), np.zeros((0, 1), np.int64)


class Batch(ManyRows[Decisions], Rollout):
    """The progress of `Policy.classify_batch`: a rollout whose values come as they are bought."""

    def __init__(self, limits: Limits, count: int) -> None:
        self.limits, agent, spec = limits, limits.policy.agent, limits.policy.agent.spec
        known, bought, absent, self._fetched_free = np.zeros((4, count, len(spec.prices)), bool)
        states = States(
            spec.prices, known, bought, absent, np.zeros(count), limits.hard_budget, spec.limits
        ).under(limits.terms)
        ManyRows.__init__(self, limits.policy, count)
        Rollout.__init__(self, agent, np.zeros((count, agent.encoding.width), np.float32), states)
        self._values = np.zeros((count, len(spec.schema.columns)), np.float32)
        states.met, states.empty = spec.prices.support.met(self._values), np.zeros_like(known)
        self._empty, states.forecasts = states.empty, spec.prices.forecast(self._values)
        if spec.prices.cost_columns:
            states.charges = np.full(known.shape, np.nan)
        for reader, marked in limits.unavailable.items():
            absent[:, reader.index] = unavailable_rows(reader, marked, count)
        for reader, answer in limits.known.items():
            if refusals := self._receive(reader, *known_rows(reader, answer, count), fetched=False):
                raise first_of(refusals)
        # The rows and features of a round that has begun.
        self._round: tuple[Ints, Ints] = NO_ROUND
        self._ask_for_free()

    def arrays(self) -> Arrays:
        """All that has happened, for `resume`."""
        with self._lock:
            own = {"values": self._values, "fetched_free": self._fetched_free}
            own["round_rows"], own["round"] = self._round
            states = {name: getattr(self.states, name) for name in _SAVED_STATES}
            if self.states.charges is not None:
                states |= {"charges": self.states.charges, "spent": self.states.spent}
            whole = {**own, **states, "purchases": self.purchases}
            return {name: array.copy() for name, array in whole.items()}

    @classmethod
    def resume(cls, limits: Limits, arrays: Arrays) -> Self:
        """Rows that had ended are asked once more, and end again."""
        batch = cls(limits, len(arrays["values"]))
        batch.charge_round(batch.running, arrays["purchases"])
        for name in arrays.keys() & {*_SAVED_STATES, "charges", "spent"}:
            getattr(batch.states, name)[:] = arrays[name]
        batch._values[:], batch._fetched_free[:] = arrays["values"], arrays["fetched_free"]
        batch.encoded[:] = batch.agent.encoding.encode(batch._values)
        batch._review(batch.running)
        batch._ask_for_free()
        batch._begin_round(arrays["round_rows"], arrays["round"])
        return batch

    def charge_round(self, rows: Ints, wanted: Ints) -> None:
        """Their values have come, but each is expected to cost what it was before it came."""
        if self.states.forecasts is not None:
            row, place = np.nonzero(wanted != STOP)
            self.states.known[rows[row], wanted[row, place]] = False
        super().charge_round(rows, wanted)

    def _orders(self) -> list[RowsOrder]:
        while not self._awaited and len(self.running):
            (rows, wanted), self._round = self._round, NO_ROUND
            at = rows[:, None], wanted
            self.charge_round(rows, np.where(self.states.known[at] | self._empty[at], wanted, STOP))
            self.step(self.choose(self.running), self._begin_round)
        return list(self._awaited.values())

    def _result(self) -> Decisions:
        seen = self.states.known | self._empty
        return Decisions.of(self.agent.spec, self.finish(), self._values, seen, self._fetched_free)

    def _ask_for_free(self) -> None:
        """Free features come before any round."""
        self._awaited.clear()
        for reader in self.policy.readers.free:
            self._wait_for(reader, self.running)

    def _begin_round(self, rows: Ints, wanted: Ints) -> None:
        self._round = rows, wanted
        for at in dict.fromkeys(f for place in wanted.T for f in np.unique(place).tolist()):
            if at != STOP:
                self._wait_for(self.policy.readers.all[at], rows[(wanted == at).any(axis=1)])

    def _wait_for(self, reader: FeatureReader, rows: Ints) -> None:
        states, at = self.states, reader.index
        lacking = rows[~(states.known[rows, at] | states.unavailable[rows, at])]
        if len(lacking):
            self._awaited[reader.name] = RowsOrder(reader.name, lacking)

    def _receive(
        self, reader: FeatureReader, rows: Ints, answer: Any, *, fetched: bool = True
    ) -> dict[int, str]:
        values, charges, unavailable, refusals = read_many(reader, answer, len(rows))
        answered = np.ones(len(rows), bool)
        if refusals:
            answered[list(refusals)] = False
        self.states.unavailable[rows[answered], reader.index] = unavailable[answered]

        arrived = answered & ~unavailable
        got, encoding = rows[arrived], self.agent.encoding
        for at, column in zip(reader.positions, values[arrived].T, strict=True):
            self._values[got, at] = column
            self.encoded[got, encoding.channels[at]] = encoding.encode_column(at, column)
        self.states.known[got, reader.index] = True
        self._fetched_free[got, reader.index] = fetched and reader.free
        if self.states.charges is not None:
            self.states.charges[got, reader.index] = charges[arrived]
        reads_values = self.states.met is not None or self.states.forecasts is not None
        self._review(got if reads_values else rows[arrived & np.isnan(values[:, 0])])
        return {rows.item(position): reason for position, reason in refusals.items()}

    def _review(self, rows: Ints) -> None:
        """Work out from these rows' values what came back empty, their regions and forecasts."""
        if not len(rows):
            return
        spec, states, values = self.agent.spec, self.states, self._values[rows]
        if states.met is not None:
            states.met[rows] = spec.prices.support.met(values)
        if states.forecasts is not None:
            states.forecasts[rows] = spec.prices.forecast(values)
        if np.isnan(values).any():
            self._empty[rows] = empty = spec.empty(values)
            states.known[rows] &= ~empty
            states.unavailable[rows] |= empty
