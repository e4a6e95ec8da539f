"""Temporary folders. A killed process can't remove its own, so the next one does."""

import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import FileLock

# The second file appears once the first is locked, so a folder being made is never taken for dead.
_LOCK, _READY = ".cwcf-lock", ".cwcf-ready"


@contextmanager
def scratch_folder(purpose: str) -> Iterator[str]:
    _remove_abandoned()
    with (
        tempfile.TemporaryDirectory(prefix=f"cwcf-{purpose}-", ignore_cleanup_errors=True) as path,
        FileLock(Path(path, _LOCK)),
    ):
        Path(path, _READY).touch()
        yield path


def _remove_abandoned() -> None:
    for folder in Path(tempfile.gettempdir()).glob("cwcf-*"):
        # A folder may be in use, be another user's, or vanish meanwhile.
        with suppress(OSError):
            if not folder.is_symlink() and (folder / _READY).exists():
                with FileLock(folder / _LOCK, timeout=0):
                    shutil.rmtree(folder, ignore_errors=True)
