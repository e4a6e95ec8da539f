"""Many rows at once, fetching each feature once a round for all the rows that want it."""

from collections.abc import Callable, Iterable, Mapping
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from cwcf_ray.agents.agent import STOP, Agent
from cwcf_ray.agents.rollout import CHUNK, Outcomes
from cwcf_ray.core.arrays import Ints
from cwcf_ray.core.errors import CwcfError
from cwcf_ray.problem.states import States
from cwcf_ray.serving.answers import FeatureReader, FetchError, Readers
from cwcf_ray.serving.batch_answers import read_many
from cwcf_ray.serving.decision import Decisions
from cwcf_ray.serving.guarded import Guarded

# In place of a wanted feature: the policy hasn't looked at the row since it last changed.
_STALE = -2


class Batch(Guarded):
    """The progress of `Policy.classify_batch`."""

    def __init__(
        self,
        agent: Agent,
        readers: Readers,
        count: int,
        known: Mapping[str, Any],
        unavailable: Iterable[str] | Mapping[str, ArrayLike],
        hard_budget: float | None,
    ) -> None:
        super().__init__()
        self._agent, self._readers = agent, readers
        spec = agent.spec
        seen, bought, absent, self._fetched_free = np.zeros((4, count, len(readers.all)), bool)
        self._states = States(spec.prices, seen, bought, absent, np.zeros(count), hard_budget)
        self._values = np.zeros((count, len(spec.schema.columns)), np.float32)
        self._encoded = np.zeros((count, agent.encoding.width), np.float32)
        self._wanted = np.full(count, _STALE)
        self._predictions = np.zeros(count, np.int64)
        self._probabilities = np.zeros((count, len(spec.loss)), np.float32)
        self._purchases = np.zeros((count, 0), np.int16)
        self._purchase_counts = np.zeros(count, np.int64)
        self._mark_unavailable(unavailable)
        for reader, answer in readers.gather(known).items():
            self._receive(reader, *_known_rows(reader, answer, count), charged=False)

    def run(self, fetch: Callable[[str, Ints], Any]) -> Decisions:
        """Fetch whatever else the policy wants, and decide."""
        with self._lock:
            states = self._states
            for reader in self._readers.free:
                settled = states.known[:, reader.index] | states.unavailable[:, reader.index]
                if not settled.all():
                    self._fetch(fetch, reader, np.flatnonzero(~settled))
            while len(rows := self._plan()):
                rows = rows[np.argsort(self._wanted[rows], kind="stable")]
                features, starts = np.unique(self._wanted[rows], return_index=True)
                for feature, wanting in zip(features, np.split(rows, starts[1:]), strict=True):
                    self._fetch(fetch, self._readers.all[feature], wanting)
            outcomes = Outcomes(
                self._predictions, self._probabilities, states.spent, self._purchases
            )
            spec = self._agent.spec
            return Decisions(spec, outcomes, self._values, states.known, self._fetched_free)

    def _mark_unavailable(self, unavailable: Iterable[str] | Mapping[str, ArrayLike]) -> None:
        for reader in self._readers.several(unavailable):
            mask = np.asarray(
                unavailable[reader.name] if isinstance(unavailable, Mapping) else True
            )
            if mask.dtype != bool or mask.shape not in ((), self._wanted.shape):
                raise CwcfError(f"unavailable[{reader.name!r}] needs True or False for each row.")
            self._states.unavailable[:, reader.index] = mask

    def _plan(self) -> Ints:
        """Let the policy look at the rows that changed, and return all that want something."""
        stale = np.flatnonzero(self._wanted == _STALE)
        chunks = [stale[start : start + CHUNK] for start in range(0, len(stale), CHUNK)]
        alike = self._all_alike()
        for rows in chunks:
            shown = rows[:1] if alike else rows
            choices = self._agent.choose(self._encoded[shown], self._states.take(shown))
            self._predictions[rows] = choices.predictions
            self._probabilities[rows] = choices.probabilities
            self._wanted[rows] = choices.purchases
        return np.flatnonzero(self._wanted != STOP)

    def _all_alike(self) -> bool:
        """Whether one row can stand for all, as at the start. A gate may draw lots for each."""
        known, unavailable = self._states.known, self._states.unavailable
        alike = not known.any() and bool((unavailable == unavailable[:1]).all())
        return alike and self._agent.kind != "gated"

    def _fetch(self, fetch: Callable[[str, Ints], Any], reader: FeatureReader, rows: Ints) -> None:
        answer = None
        try:
            answer = fetch(reader.name, rows.copy())
            self._receive(reader, rows, answer, charged=True)
        except Exception as error:
            raise FetchError.of(error, self, reader.name, answer) from error

    def _receive(self, reader: FeatureReader, rows: Ints, answer: Any, *, charged: bool) -> None:
        """Keep every value that can be read, and only then refuse the first that can't."""
        read = read_many(reader, answer, len(rows))
        answered = np.ones(len(rows), bool)
        answered[list(read.refusals)] = False
        self._wanted[rows[answered]] = _STALE
        self._states.unavailable[rows[answered], reader.index] = read.unavailable[answered]
        got = answered & ~read.unavailable
        encoding = self._agent.encoding
        for position, values in zip(reader.positions, read.values[got].T, strict=True):
            self._values[rows[got], position] = values
            channels = encoding.encode_column(position, values)
            self._encoded[rows[got], encoding.channels[position]] = channels
        self._states.known[rows[got], reader.index] = True
        if charged and got.any():
            self._charge(reader, rows[got])
        for position, reason in read.refusals.items():
            raise CwcfError(f"Row {rows[position]}: {reason}")

    def _charge(self, reader: FeatureReader, rows: Ints) -> None:
        if reader.free:
            self._fetched_free[rows, reader.index] = True
            return
        self._states.buy(rows, np.full(len(rows), reader.index))
        slots = self._purchase_counts[rows]
        if slots.max() == self._purchases.shape[1]:
            self._purchases = np.pad(self._purchases, ((0, 0), (0, 8)), constant_values=STOP)
        self._purchases[rows, slots] = reader.index
        self._purchase_counts[rows] += 1


def _known_rows(reader: FeatureReader, answer: Any, count: int) -> tuple[Ints, Any]:
    """What is known is a value for every row, or a dict from row number to value."""
    if not isinstance(answer, dict) or any(isinstance(key, str) for key in answer):
        return np.arange(count), answer
    for row in answer:
        if not isinstance(row, int | np.integer) or not 0 <= row < count:
            raise CwcfError(f"known[{reader.name!r}] names row {row}, but there are {count} rows.")
    return np.array(list(answer), np.int64), list(answer.values())
