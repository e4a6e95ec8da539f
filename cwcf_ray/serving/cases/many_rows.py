"""Rows under way together, so that each feature is fetched once for all that want it."""

from abc import abstractmethod
from typing import Any, NamedTuple

import numpy as np

from cwcf_ray.core.arrays import Ints
from cwcf_ray.core.errors import CwcfError
from cwcf_ray.serving.cases.limits import LoadedPolicy
from cwcf_ray.serving.cases.progress import Fetch, Progress, Result
from cwcf_ray.serving.cases.readers import FeatureReader
from cwcf_ray.serving.cases.sources import from_table


class RowsOrder(NamedTuple):
    name: str
    rows: Ints


class ManyRows(Progress[RowsOrder, Result]):
    def __init__(self, policy: LoadedPolicy, count: int) -> None:
        Progress.__init__(self)
        self.policy, self._count = policy, count
        # What the round that has begun still waits for, by feature.
        self._awaited: dict[str, RowsOrder] = {}

    @abstractmethod
    def _receive(self, reader: FeatureReader, rows: Ints, answer: Any) -> dict[int, str]:
        """Keep every value that can be read, and say by row why each other can't."""

    def _call(self, fetch: Fetch, orders: list[RowsOrder], by_round: bool) -> Any:
        by_name = {name: rows.copy() for name, rows in orders}
        return fetch(by_name) if by_round else fetch(*by_name.popitem())

    def _fetch_from(self, source: Any) -> Fetch:
        return from_table(self.policy, source, self._count)

    def _take(self, order: RowsOrder, answer: Any) -> None:
        if self._awaited.get(order.name) is not order:
            return
        if refusals := self._receive(self.policy.readers.named(order.name), order.rows, answer):
            self._awaited[order.name] = order._replace(rows=np.array(list(refusals)))
            raise first_of(refusals)
        del self._awaited[order.name]


def first_of(refusals: dict[int, str]) -> CwcfError:
    return CwcfError("Row {}: {}".format(*next(iter(refusals.items()))))
