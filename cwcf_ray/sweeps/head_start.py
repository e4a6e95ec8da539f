"""Start a sweep's Ray early, so that its workers load their libraries while the driver prepares."""

from contextlib import ExitStack, suppress
from pathlib import Path

from cwcf_ray.storage.folder import RunFolder
from cwcf_ray.sweeps.settings import SweepSettings

# A table of so many bytes takes about as long to read as Ray does to start.
_LARGE_TABLE = 20 << 20


class HeadStart(ExitStack):
    """A Ray that it has started ends with its block."""

    def __init__(self, settings: SweepSettings) -> None:
        super().__init__()
        self._settings, self._has_begun = settings, False

    def if_table_is_large(self) -> None:
        """A mistake in a small one should show without the wait for Ray."""
        size = 0
        with suppress(OSError, ValueError):
            size = Path(self._settings.data).stat().st_size
        if size >= _LARGE_TABLE:
            self.if_run_is_new()

    def if_run_is_new(self) -> None:
        """An old one may have nothing left to train."""
        from cwcf_ray.cluster.local_ray import is_private

        settings = self._settings
        is_new = not (settings.out and RunFolder(settings.out).exists())
        if is_new and is_private(settings.cluster.address):
            self.connect()

    def connect(self) -> None:
        from cwcf_ray.cluster.local_ray import trial_session

        if not self._has_begun:
            self._has_begun = True
            self.enter_context(trial_session(self._settings.cluster.address))
