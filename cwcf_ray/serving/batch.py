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
from cwcf_ray.problem.episodes import STOP
from cwcf_ray.problem.states import States
from cwcf_ray.serving.answers import FeatureReader, FetchError, Readers, read_many
from cwcf_ray.serving.decision import Decisions
from cwcf_ray.serving.guarded import Guarded
from cwcf_ray.serving.open_round import take_round

# Gets the rows that want each feature.
_Fetch: TypeAlias = Callable[[dict[FeatureReader, Ints]], None]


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
        states = States(
            spec.prices, seen, bought, absent, np.zeros(count), hard_budget, spec.limits
        )
        Guarded.__init__(self)
        Rollout.__init__(self, agent, np.zeros((count, agent.encoding.width), np.float32), states)
        self._values = np.zeros((count, len(spec.schema.columns)), np.float32)
        # The rows and features of a round that has begun. It outlasts a fetch that fails.
        self._round: tuple[Ints, Ints] | None = None
        self._mark_unavailable(unavailable)
        for reader, answer in readers.gather(known).items():
            self._receive(reader, *_known_rows(reader, answer, count), fetched=False)

    def run(self, fetch: Callable[..., Any], *, by_round: bool = False) -> Decisions:
        """Fetch whatever else the policy wants, and decide. See `Policy.classify_batch`."""
        get = partial(self._fetch_together if by_round else self._fetch_each, fetch)
        with self._lock:
            self._settle(get, dict.fromkeys(self._readers.free, np.arange(len(self.states))))
            if self._round:
                self._buy(get, *self._round)
            outcomes = self.finish(partial(self._buy, get))
            known = self.states.known
            return Decisions(self.agent.spec, outcomes, self._values, known, self._fetched_free)

    def ask(self, rows: Ints) -> Choices:
        """One row can stand for all that know nothing and have not waited, as at the start."""
        states, unavailable = self.states, self.states.unavailable[rows]
        has_begun = states.known[rows].any() or states.waited[rows].any()
        alike = not has_begun and (unavailable == unavailable[:1]).all()
        return super().ask(rows[:1] if alike and self.agent.deterministic else rows)

    def _mark_unavailable(self, unavailable: Iterable[str] | Mapping[str, ArrayLike]) -> None:
        for reader in self._readers.several(unavailable):
            mask = np.asarray(
                unavailable[reader.name] if isinstance(unavailable, Mapping) else True
            )
            if mask.dtype != bool or mask.shape not in ((), self.running.shape):
                raise CwcfError(f"unavailable[{reader.name!r}] needs True or False for each row.")
            self.states.unavailable[:, reader.index] = mask

    def _buy(self, get: _Fetch, rows: Ints, wanted: Ints) -> None:
        self._round = rows, wanted
        features = dict.fromkeys(f for place in wanted.T for f in np.unique(place) if f != STOP)
        self._settle(get, {self._readers.all[f]: rows[(wanted == f).any(axis=1)] for f in features})
        self.charge_round(rows, np.where(self.states.known[rows[:, None], wanted], wanted, STOP))
        self._round = None

    def _settle(self, get: _Fetch, orders: dict[FeatureReader, Ints]) -> None:
        known, unavailable, lacking = self.states.known, self.states.unavailable, {}
        for reader, rows in orders.items():
            settled = known[rows, reader.index] | unavailable[rows, reader.index]
            if not settled.all():
                lacking[reader] = rows[~settled]
        if lacking:
            get(lacking)

    def _fetch_each(self, fetch: Callable[..., Any], orders: dict[FeatureReader, Ints]) -> None:
        for reader, rows in orders.items():
            answer = None
            try:
                answer = fetch(reader.name, rows.copy())
                self._receive(reader, rows, answer, fetched=True)
            except Exception as error:
                raise FetchError.of(error, self, reader.name, answer) from error

    def _fetch_together(self, fetch: Callable[..., Any], orders: dict[FeatureReader, Ints]) -> None:
        def take(reader: FeatureReader, answer: Any) -> None:
            self._receive(reader, orders[reader], answer, fetched=True)

        by_name = {reader.name: rows.copy() for reader, rows in orders.items()}
        take_round(partial(fetch, by_name), list(orders), take, self)

    def _receive(self, reader: FeatureReader, rows: Ints, answer: Any, *, fetched: bool) -> None:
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
        self._fetched_free[got, reader.index] = fetched and reader.free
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
