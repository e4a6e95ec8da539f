"""Independent pieces of a trial's work, on cores that would otherwise stand idle."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from contextlib import contextmanager
from contextvars import ContextVar
from typing import TypeVar

from cwcf_ray.core.threads import one_blas_thread

Item = TypeVar("Item")
Result = TypeVar("Result")
# Python's lock leaves little for more threads to gain, and other trials borrow too.
_MOST_THREADS = 4
_LOOK_AGAIN_SECONDS = 0.5
_spare: ContextVar[Callable[[], int] | None] = ContextVar("spare", default=None)


@contextmanager
def borrowing(spare: Callable[[], int]) -> Iterator[None]:
    """Within it, `side_by_side` may use as many more cores as `spare` gives at that moment."""
    token = _spare.set(spare)
    try:
        yield
    finally:
        _spare.reset(token)


def side_by_side(work: Callable[[Item], Result], items: Iterable[Item]) -> Iterator[Result]:
    """`map`, for work whose results don't depend on one another or on their timing."""
    if (spare := _spare.get()) is None:
        yield from map(work, items)
        return
    begun: deque[Future[Result]] = deque()
    with one_blas_thread(), ThreadPoolExecutor(_MOST_THREADS) as pool:
        for item in items:
            begun.append(pool.submit(work, item))
            while len(running := [each for each in begun if not each.done()]) > min(
                spare(), _MOST_THREADS - 1
            ):
                wait(running, _LOOK_AGAIN_SECONDS, FIRST_COMPLETED)
            while begun and begun[0].done():
                yield begun.popleft().result()
        while begun:
            yield begun.popleft().result()
