"""A policy whose finished cases are written down."""

import logging
import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from decimal import Decimal
from functools import partial
from typing import Any, Self
from uuid import UUID

import numpy as np
from numpy.typing import ArrayLike

from cwcf_ray.core.errors import CwcfError
from cwcf_ray.core.text import shorten
from cwcf_ray.data.cells.spellings import clean
from cwcf_ray.data.log.format import Record
from cwcf_ray.data.log.writing import LogWriter
from cwcf_ray.serving import pickles
from cwcf_ray.serving.cases.case import Case
from cwcf_ray.serving.cases.decision import Decision
from cwcf_ray.serving.cases.limits import Limits
from cwcf_ray.serving.cases.live import LiveCase
from cwcf_ray.serving.cases.lockstep import Lockstep
from cwcf_ray.serving.cases.named import by_position, one_row
from cwcf_ray.serving.cases.saved import from_json
from cwcf_ray.serving.log.exploration import ExploredCase, is_drawn
from cwcf_ray.serving.log.records import record_of
from cwcf_ray.serving.policy import Policy

LONGEST_ID = 200
Id = str | int | UUID | None
_log = logging.getLogger("cwcf_ray")


class LoggedCase(Case):
    def __init__(self, live: LiveCase, add: Callable[[LiveCase, Decision], None]) -> None:
        super().__init__(live)
        self._add = add
        # How many events it had when it was last logged.
        self._logged = -1

    def _result(self) -> Decision:
        live, decision = self._live, super()._result()
        if not live.wanted() and self._logged != len(live.events):
            self._logged = len(live.events)
            self._add(live, decision)
        return decision


# A log doesn't travel with its case.
pickles.register_case(LoggedCase)


class DecisionLog:
    """Decides as its `policy` does, and keeps a record of each finished case in `folder`.

    For the share `explore` of the cases, chosen by their ids, it orders every feature.
    Threads may share it, and other processes may write to the same folder.
    """

    def __init__(
        self, policy: Policy, folder: str | os.PathLike[str], *, explore: float = 0.0
    ) -> None:
        if not isinstance(policy, Policy):
            raise CwcfError(f"A log needs a Policy, not {policy!r}. Policy.load gives one.")
        if not isinstance(folder, str | os.PathLike):
            raise CwcfError(f"A log needs the path of a folder, not {folder!r}.")
        if not isinstance(explore, int | float | np.floating) or not 0 <= explore <= 1:
            raise CwcfError(f"The share to explore is from 0 to 1, such as 0.03, not {explore!r}.")
        if policy.refusal:
            raise CwcfError(policy.refusal)
        self.policy, self.explore = policy, float(explore)
        self._writer = LogWriter(folder, policy.fingerprint, policy.content, policy.columns)
        self._has_asked_for_ids = False

    @property
    def lost(self) -> int:
        """How many records could not be written, as on a full disk."""
        return self._writer.lost

    def classify(self, fetch: Any, *, by_round: bool = False, **case: Any) -> Decision:
        """`Policy.classify`, with the case's `id`."""
        return self.start(**case).run(fetch, by_round=by_round)

    async def classify_async(self, fetch: Any, *, by_round: bool = False, **case: Any) -> Decision:
        return await self.start(**case).run_async(fetch, by_round=by_round)

    def start(
        self,
        *,
        id: Id = None,
        known: Mapping[str, Any] | None = None,
        unavailable: Iterable[str] = (),
        hard_budget: float | None = None,
        weight: float | None = None,
        prices: Mapping[str, float | None] | None = None,
    ) -> Case:
        """`Policy.start`. The case is logged when its final decision is asked for."""
        known = None if known is None else one_row(known)
        limits = Limits.of(self.policy, unavailable, hard_budget, known, weight, prices)
        return self._start(id_text(id), limits)

    def resume(self, text: str | bytes, *, id: Id = None) -> Case:
        """`Policy.resume`, with the `id` that the case was started with."""
        case_id = id_text(id)
        live = from_json(self.policy, text, partial(self.begin, case_id))
        return LoggedCase(live, partial(self.add, case_id))

    def classify_batch(
        self,
        fetch: Any,
        ids: Sequence[Id],
        *,
        known: Mapping[str, Any] | None = None,
        unavailable: Iterable[str] | Mapping[str, ArrayLike] = (),
        hard_budget: ArrayLike | None = None,
        weight: ArrayLike | None = None,
        prices: Any = None,
        by_round: bool = False,
    ) -> list[Decision]:
        """`Policy.classify_batch`, with an id for each row in place of their count."""
        if isinstance(ids, str) or not isinstance(ids, Iterable):
            raise CwcfError(f"ids must hold an id for each row, not {ids!r}.")
        texts = list(map(id_text, by_position(ids)))
        limits = Limits.of(self.policy, unavailable, hard_budget, known, weight, prices, len(texts))
        cases = list(map(self._start, texts, limits.by_row(len(texts))))
        return Lockstep(self.policy, cases).run(fetch, by_round=by_round)

    def _start(self, case_id: str | None, limits: Limits) -> Case:
        return LoggedCase(self.begin(case_id, limits), partial(self.add, case_id))

    def begin(self, case_id: str | None, limits: Limits) -> LiveCase:
        if case_id is not None and is_drawn(case_id, self.explore):
            return ExploredCase(limits, case_id)
        return LiveCase(limits)

    def add(self, case_id: str | None, case: LiveCase, decision: Decision) -> None:
        """Write down a case from `begin` that has finished."""
        record = record_of(case_id, case.limits, case.events, decision)
        if isinstance(case, ExploredCase):
            record["explored"], record["extra"] = True, case.extra
            record["explore_cost"] = case.explore_cost
        self.write(record)

    def write(self, record: Record) -> None:
        if record["id"] is not None:
            record["explore_chance"] = self.explore
        elif not self._has_asked_for_ids:
            self._has_asked_for_ids = True
            _log.warning(
                "A case has no id. Such cases are logged, but never explored, and no label can be "
                "joined to them."
            )
        self._writer.write(record)

    def close(self) -> None:
        self._writer.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __reduce__(self) -> tuple[Any, ...]:
        # Another process writes to the same folder, in a file of its own.
        return type(self), (self.policy, self._writer.folder), {"explore": self.explore}


def id_text(given: object) -> str | None:
    """17, "17" and " 17" are one id, as they are in a file of labels."""
    if given is None:
        return None
    text = ""
    if isinstance(given, str | UUID):
        text = clean(str(given))
    elif isinstance(given, int | np.integer | Decimal) and str(given).lstrip("-").isdigit():
        text = str(given)
    # A pandas row of numbers holds its id as a float, which is exact only so far.
    elif isinstance(given, float) and abs(given) < 2**53 and given.is_integer():
        text = str(int(given))
    if not text or len(text) > LONGEST_ID or not text.isprintable():
        raise CwcfError(
            f"An id is a whole number, or printable text of at most {LONGEST_ID} characters, "
            f"not {shorten(repr(given))}."
        )
    return text
