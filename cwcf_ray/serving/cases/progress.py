"""Fetching what a case or a batch wants: a feature or a round at a time, awaited or not."""

import inspect
import threading
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from typing import Any, Generic, TypeAlias, TypeVar

from cwcf_ray.core.errors import CwcfError
from cwcf_ray.serving.cases.readers import FeatureReader, names_in

Fetch: TypeAlias = Callable[..., Any]
# The features to fetch. In a batch, each has the rows that want it.
Orders: TypeAlias = Mapping[FeatureReader, Any]
Result = TypeVar("Result")


class FetchError(CwcfError):
    """`fetch` raised, or gave a value that can't be read. `progress.run(fetch)` carries on."""

    # The `Case` or `Batch`, with all that was paid for.
    progress: Any
    feature: str
    # What `fetch` returned, if it did.
    answer: Any


class Progress(ABC, Generic[Result]):
    """One case or many, under way. Threads may share it."""

    def __init__(self) -> None:
        self._lock = threading.RLock()

    @abstractmethod
    def _orders(self) -> Orders:
        """All that the round still waits for. It is empty once the policy has decided."""

    @abstractmethod
    def _call(self, fetch: Fetch, orders: Orders, by_round: bool) -> Any:
        """Without `by_round`, there is one order."""

    @abstractmethod
    def _take(self, reader: FeatureReader, rows: Any, answer: Any) -> None:
        """No lock is held across an await, so the answer may have been given meanwhile."""

    @abstractmethod
    def _result(self) -> Result: ...

    def run(self, fetch: Fetch, *, by_round: bool = False) -> Result:
        """Fetch whatever else the policy wants, and decide. See `Policy.classify`."""
        with self._lock:
            while orders := self._orders():
                if not by_round and len(orders) > 1:
                    orders = dict([next(iter(orders.items()))])
                try:
                    reply = self._call(fetch, orders, by_round)
                except Exception as error:
                    raise self._failure(error, next(iter(orders)), None) from error
                for failure in self._keep(orders, reply, by_round):
                    raise failure
            return self._result()

    async def run_async(self, fetch: Fetch, *, by_round: bool = False) -> Result:
        """`run` for a `fetch` that is async. A round's fetches are awaited together."""
        # It is slow to import, and a policy should load quickly.
        import asyncio

        async def call(orders: Orders) -> Any:
            reply = self._call(fetch, orders, by_round)
            return await reply if inspect.isawaitable(reply) else reply

        while True:
            with self._lock:
                if not (orders := dict(self._orders())):
                    return self._result()
            parts = [orders] if by_round else [dict([order]) for order in orders.items()]
            tasks, failures = [asyncio.create_task(call(part)) for part in parts], []
            try:
                await asyncio.gather(*tasks, return_exceptions=True)
            finally:
                # What came is kept even if the whole is cancelled. It is taken in the round's
                # order, so that the bill doesn't depend on which vendor was quickest.
                for part, task in zip(parts, tasks, strict=True):
                    try:
                        with self._lock:
                            failures += self._keep(part, task.result(), by_round)
                    except (Exception, asyncio.CancelledError) as error:
                        failures.append(self._failure(error, next(iter(part)), None))
            for failure in failures:
                raise failure

    def _keep(self, orders: Orders, reply: Any, by_round: bool) -> list[FetchError]:
        """Keep every answer that can be read, and give an error for each that can't."""
        failures = []
        for reader, rows in list(orders.items()):
            try:
                if by_round and reader.name not in names_in(reply):
                    raise CwcfError(f"The round's answers lack {reader.name!r}.")
                self._take(reader, rows, reply[reader.name] if by_round else reply)
            except Exception as error:
                failures.append(self._failure(error, reader, reply))
        return failures

    def _failure(self, cause: BaseException, reader: FeatureReader, answer: Any) -> FetchError:
        error = FetchError(f"Fetching {reader.name!r} failed: {type(cause).__name__}: {cause}")
        if answer is not None and isinstance(cause, CwcfError):
            error.args = cause.args
        if inspect.isawaitable(answer):
            error.args = (
                f"Fetching {reader.name!r} gave something to await. For a fetch that is async, "
                "use `await policy.classify_async(fetch)` or `await case.run_async(fetch)`.",
            )
            if inspect.iscoroutine(answer):
                answer.close()
        error.progress, error.feature, error.answer = self, reader.name, answer
        error.__cause__ = cause
        return error
