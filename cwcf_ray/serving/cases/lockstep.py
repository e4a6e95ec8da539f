"""Many live cases in step, so that each feature is fetched once for all that want it.

A `Batch` is quicker, but its rows are arrays, which can't be explored or logged one by one.
"""

from collections import defaultdict
from typing import Any

import numpy as np

from cwcf_ray.core.errors import CwcfError
from cwcf_ray.serving.cases.batch import RowsOrder, call_for_rows, known_rows, unavailable_rows
from cwcf_ray.serving.cases.case import Case
from cwcf_ray.serving.cases.decision import Decision
from cwcf_ray.serving.cases.limits import Limits, LoadedPolicy
from cwcf_ray.serving.cases.progress import Fetch, Progress
from cwcf_ray.serving.cases.readers import UNAVAILABLE, by_row
from cwcf_ray.serving.cases.sources import from_table

# For each row, by feature: what has come of its round. None is what can't be had.
Came = list[dict[str, list[float] | None]]


class Lockstep(Progress[RowsOrder, list[Decision]]):
    def __init__(self, policy: LoadedPolicy, cases: list[Case], came: Came | None = None) -> None:
        super().__init__()
        self.policy, self._cases = policy, cases
        self._came = came or [{} for _ in cases]
        self._running = list(range(len(cases)))
        self._awaited: dict[str, RowsOrder] = {}

    def fields(self) -> dict[str, Any]:
        """What it takes to make it again."""
        with self._lock:
            came = [{f: own and [*map(float, own)] for f, own in row.items()} for row in self._came]
            return {"policy": self.policy, "cases": self._cases, "came": came}

    def _orders(self) -> list[RowsOrder]:
        if not self._awaited:
            wanted = {row: self._catch_up(row) for row in self._running}
            self._running, rows = [row for row in wanted if wanted[row]], defaultdict(list)
            for row, features in wanted.items():
                for feature in features:
                    rows[feature].append(row)
            self._awaited = {name: RowsOrder(name, np.array(own)) for name, own in rows.items()}
        return list(self._awaited.values())

    def _catch_up(self, row: int) -> list[str]:
        """Give a case what has come, and say what it lacks.

        It takes a round in its own order, as the first of a group pays the fee.
        """
        live, came = self._cases[row]._live, self._came[row]
        while (wanted := live.wanted()) and wanted[0].name in came:
            live.record(wanted[0], came.pop(wanted[0].name), charged=True)
        return [reader.name for reader in wanted if reader.name not in came]

    def _call(self, fetch: Fetch, orders: list[RowsOrder], by_round: bool) -> Any:
        return call_for_rows(fetch, orders, by_round)

    def _fetch_from(self, source: Any) -> Fetch:
        return from_table(self.policy, source, len(self._cases))

    def _take(self, order: RowsOrder, answer: Any) -> None:
        """Keep every value that can be read, and only then refuse the first that can't."""
        if self._awaited.get(order.name) is not order:
            return
        reader, count = self.policy.readers.named(order.name), len(order.rows)
        entries = [answer] * count if answer is UNAVAILABLE else by_row(reader, answer, count)
        refusals = {}
        for row, entry in zip(order.rows.tolist(), entries, strict=True):
            try:
                self._came[row][order.name] = reader.read(entry)
            except CwcfError as error:
                refusals[row] = error
        for row, reason in refusals.items():
            self._awaited[order.name] = order._replace(rows=np.array(list(refusals)))
            raise CwcfError(f"Row {row}: {reason}")
        del self._awaited[order.name]

    def _result(self) -> list[Decision]:
        return [case.decision() for case in self._cases]


def limits_by_row(limits: Limits, count: int) -> list[Limits]:
    masks = {r: unavailable_rows(r, marked, count) for r, marked in limits.unavailable.items()}
    known: list[dict[Any, Any]] = [{} for _ in range(count)]
    for reader, given in limits.known.items():
        rows, answer = known_rows(reader, given, count)
        for row, entry in zip(rows, by_row(reader, answer, len(rows)), strict=True):
            known[row][reader] = entry
    return [
        limits._replace(unavailable={r: mask[row] for r, mask in masks.items()}, known=known[row])
        for row in range(count)
    ]
