"""Many live cases in step, so that each feature is fetched once for all that want it.

A `Batch` is quicker, but its rows are arrays, which can't be explored or logged one by one.
"""

from collections import defaultdict
from typing import Any

import numpy as np

from cwcf_ray.core.arrays import Ints
from cwcf_ray.core.errors import CwcfError
from cwcf_ray.serving.cases.case import Case
from cwcf_ray.serving.cases.charges import charge_of, with_charge
from cwcf_ray.serving.cases.decision import Decision
from cwcf_ray.serving.cases.limits import LoadedPolicy
from cwcf_ray.serving.cases.many_rows import ManyRows, RowsOrder
from cwcf_ray.serving.cases.readers import UNAVAILABLE, FeatureReader, by_row

# For each row, by feature: what has come of its round. None is what can't be had.
Came = list[dict[str, list[float] | None]]


class Lockstep(ManyRows[list[Decision]]):
    def __init__(self, policy: LoadedPolicy, cases: list[Case], came: Came | None = None) -> None:
        super().__init__(policy, len(cases))
        self._cases = cases
        self._came = came or [{} for _ in cases]
        self._running = list(range(len(cases)))

    def fields(self) -> dict[str, Any]:
        """What it takes to make it again."""
        with self._lock:
            came = [
                {f: own and with_charge(map(float, own), charge_of(own)) for f, own in row.items()}
                for row in self._came
            ]
            return {"policy": self.policy, "cases": self._cases, "came": came}

    def _orders(self) -> list[RowsOrder]:
        if not self._awaited:
            wanted = {row: self._cases[row].catch_up(self._came[row]) for row in self._running}
            self._running, rows = [row for row in wanted if wanted[row]], defaultdict(list)
            for row, features in wanted.items():
                for feature in features:
                    rows[feature].append(row)
            self._awaited = {name: RowsOrder(name, np.array(own)) for name, own in rows.items()}
        return list(self._awaited.values())

    def _receive(self, reader: FeatureReader, rows: Ints, answer: Any) -> dict[int, str]:
        count, refusals = len(rows), {}
        entries = [answer] * count if answer is UNAVAILABLE else by_row(reader, answer, count)
        for row, entry in zip(rows.tolist(), entries, strict=True):
            try:
                self._came[row][reader.name] = reader.read(entry)
            except CwcfError as error:
                refusals[row] = str(error)
        return refusals

    def _result(self) -> list[Decision]:
        return [case.decision() for case in self._cases]
