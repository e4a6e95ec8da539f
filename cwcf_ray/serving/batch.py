"""Many rows at once, fetching each feature once a round for all the rows that want it."""

from collections.abc import Callable, Iterable, Mapping
from functools import partial
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from cwcf_ray.agents.agent import Agent, Choices
from cwcf_ray.agents.rollout import Rollout
from cwcf_ray.core.arrays import Ints
from cwcf_ray.core.errors import CwcfError
from cwcf_ray.problem.states import States
from cwcf_ray.serving.answers import FeatureReader, FetchError, Readers, read_many
from cwcf_ray.serving.decision import Decisions
from cwcf_ray.serving.guarded import Guarded

Fetch: TypeAlias = Callable[[str, Ints], Any]


class Batch(Guarded, Rollout):
    """The progress of `Policy.classify_batch`: a rollout whose values come as they are bought."""

    def __init__(
        self,
        agent: Agent,
        readers: Readers,
        count: int,
        known: Mapping[str, Any],
        unavailable: Iterable[str] | Mapping[str, ArrayLike],
        hard_budget: float | None,
    ) -> None:
        spec, self._readers = agent.spec, readers
        seen, bought, absent, self._fetched_free = np.zeros((4, count, len(readers.all)), bool)
        states = States(spec.prices, seen, bought, absent, np.zeros(count), hard_budget)
        Guarded.__init__(self)
        Rollout.__init__(self, agent, np.zeros((count, agent.encoding.width), np.float32), states)
        self._values = np.zeros((count, len(spec.schema.columns)), np.float32)
        self._mark_unavailable(unavailable)
        for reader, answer in readers.gather(known).items():
            self._receive(reader, *_known_rows(reader, answer, count), charged=False)

    def run(self, fetch: Fetch) -> Decisions:
        """Fetch whatever else the policy wants, and decide."""
        with self._lock:
            states = self.states
            for reader in self._readers.free:
                settled = states.known[:, reader.index] | states.unavailable[:, reader.index]
                if not settled.all():
                    self._fetch(fetch, reader, np.flatnonzero(~settled))
            outcomes = self.finish(partial(self._fetch_each, fetch))
            spec = self.agent.spec
            return Decisions(spec, outcomes, self._values, states.known, self._fetched_free)

    def ask(self, rows: Ints) -> Choices:
        """One row can stand for all that know nothing, as at the start."""
        unavailable = self.states.unavailable[rows]
        alike = not self.states.known[rows].any() and (unavailable == unavailable[:1]).all()
        return super().ask(rows[:1] if alike and self.agent.deterministic else rows)

    def _mark_unavailable(self, unavailable: Iterable[str] | Mapping[str, ArrayLike]) -> None:
        for reader in self._readers.several(unavailable):
            mask = np.asarray(
                unavailable[reader.name] if isinstance(unavailable, Mapping) else True
            )
            if mask.dtype != bool or mask.shape not in ((), self.running.shape):
                raise CwcfError(f"unavailable[{reader.name!r}] needs True or False for each row.")
            self.states.unavailable[:, reader.index] = mask

    def _fetch_each(self, fetch: Fetch, rows: Ints, features: Ints) -> None:
        order = np.argsort(features, kind="stable")
        wanted, starts = np.unique(features[order], return_index=True)
        for feature, wanting in zip(wanted, np.split(rows[order], starts[1:]), strict=True):
            self._fetch(fetch, self._readers.all[feature], wanting)

    def _fetch(self, fetch: Fetch, reader: FeatureReader, rows: Ints) -> None:
        answer = None
        try:
            answer = fetch(reader.name, rows.copy())
            self._receive(reader, rows, answer, charged=True)
        except Exception as error:
            raise FetchError.of(error, self, reader.name, answer) from error

    def _receive(self, reader: FeatureReader, rows: Ints, answer: Any, *, charged: bool) -> None:
        """Keep every value that can be read, and only then refuse the first that can't."""
        values, unavailable, refusals = read_many(reader, answer, len(rows))
        answered = np.ones(len(rows), bool)
        answered[list(refusals)] = False
        self.states.unavailable[rows[answered], reader.index] = unavailable[answered]

        arrived = answered & ~unavailable
        got, encoding = rows[arrived], self.agent.encoding
        for position, column in zip(reader.positions, values[arrived].T, strict=True):
            self._values[got, position] = column
            self.encoded[got, encoding.channels[position]] = encoding.encode_column(
                position, column
            )
        self.states.known[got, reader.index] = True
        if charged and reader.free:
            self._fetched_free[got, reader.index] = True
        elif charged:
            self.charge(got, np.full(len(got), reader.index))
        for position, reason in refusals.items():
            raise CwcfError(f"Row {rows[position]}: {reason}")


def _known_rows(reader: FeatureReader, answer: Any, count: int) -> tuple[Ints, Any]:
    """What is known is a value for every row, or a dict from row number to value."""
    if not isinstance(answer, dict) or any(isinstance(key, str) for key in answer):
        return np.arange(count), answer
    for row in answer:
        if not isinstance(row, int | np.integer) or not 0 <= row < count:
            raise CwcfError(f"known[{reader.name!r}] names row {row}, but there are {count} rows.")
    return np.array(list(answer), np.int64), list(answer.values())
