"""A base for progress that threads share and processes pass on."""

import threading
from typing import Any


class Guarded:
    """Has a lock, which a copy or a pickle gets afresh."""

    def __init__(self) -> None:
        self._lock = threading.RLock()

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "_lock"}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state, _lock=threading.RLock())
