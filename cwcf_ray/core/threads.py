"""One BLAS thread for prediction.

Its matrices are small, so more gain little on a quiet machine, and on a busy one they stall.
"""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any

_OWNER = threading.Lock()


@cache
def blas_libraries() -> Any:
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController().select(user_api="blas")


@contextmanager
def one_blas_thread() -> Iterator[None]:
    """The limit is the whole process's, and only the thread that set it can lift it.

    So one thread at a time sets it, and any others run under that thread's limit.
    """
    if not _OWNER.acquire(blocking=False):
        yield
        return
    try:
        with blas_libraries().limit(limits=1):
            yield
    finally:
        _OWNER.release()
