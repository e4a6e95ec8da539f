"""One writer at a time for a run's folder. A writer that was killed holds nothing."""

import os
import signal
import socket
import threading
import time
import uuid
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from pathlib import Path
from typing import Any

import psutil
from filelock import FileLock, Timeout

from cwcf_ray.core.errors import CwcfError
from cwcf_ray.storage.folder import RunFolder

LOCK = ".lock"
# A bucket has no locks, so its writer renews a lease this often.
RENEWAL_SECONDS = 3.0
_RENEWALS_TO_EXPIRE = 5


def sole_writer(folder: RunFolder) -> AbstractContextManager[None]:
    return _file_lock(folder) if folder.is_local else lease(folder)


@contextmanager
def _file_lock(folder: RunFolder) -> Iterator[None]:
    lock = FileLock(Path(folder.uri, LOCK), timeout=0)
    try:
        Path(folder.uri).mkdir(parents=True, exist_ok=True)
        lock.acquire()
    except Timeout:
        raise _in_use(folder) from None
    except OSError as error:
        raise CwcfError(f"Can't write to {folder}: {error.strerror}.") from None
    try:
        yield
    finally:
        lock.release()


@contextmanager
def lease(folder: RunFolder) -> Iterator[None]:
    """Raises if another run holds the folder, or takes it while this one is cut off."""
    _outwait_holder(folder)
    mine = {"id": uuid.uuid4().hex, "machine": _machine(), "pid": os.getpid()}
    folder.write_json(LOCK, mine)
    # Of two runs that both found the folder free, only the later one reads its own lease back.
    time.sleep(RENEWAL_SECONDS / 3)
    if not _is_held_by(folder, mine):
        raise _in_use(folder)
    released, lost = threading.Event(), threading.Event()

    def renew() -> None:
        while not released.wait(RENEWAL_SECONDS):
            with suppress(CwcfError):
                if not _is_held_by(folder, mine):
                    lost.set()
                    os.kill(os.getpid(), signal.SIGINT)
                    return
                folder.write_json(LOCK, {**mine, "renewed": time.time()})

    renewer = threading.Thread(target=renew, daemon=True)
    renewer.start()
    try:
        with _interruptible():
            yield
    finally:
        released.set()
        renewer.join()
        if lost.is_set():
            raise CwcfError(f"Another run took over {folder}, so this one stopped.") from None
        with suppress(CwcfError):
            folder.remove(LOCK)


@contextmanager
def _interruptible() -> Iterator[None]:
    """A script's background job starts with SIGINT ignored, and would outlive its lease."""
    on_main_thread = threading.current_thread() is threading.main_thread()
    if not on_main_thread or signal.getsignal(signal.SIGINT) != signal.SIG_IGN:
        yield
        return
    signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, signal.SIG_IGN)


def _outwait_holder(folder: RunFolder) -> None:
    """Watches for a renewal rather than reading its time, as machines' clocks may differ."""
    held = _holder(folder)
    if held is None or (held["machine"] == _machine() and not is_running(held["pid"])):
        return
    for _ in range(_RENEWALS_TO_EXPIRE):
        time.sleep(RENEWAL_SECONDS)
        now = _holder(folder)
        if now is None:
            return
        if now != held:
            raise _in_use(folder)


def _holder(folder: RunFolder) -> Any:
    return folder.read_json(LOCK) if folder.exists(LOCK) else None


def _is_held_by(folder: RunFolder, claim: dict[str, Any]) -> bool:
    return bool((_holder(folder) or {}).get("id") == claim["id"])


def _machine() -> str:
    """Containers can share a host's name, so the start of their first process is part of it."""
    with suppress(psutil.Error):
        return f"{socket.gethostname()} {psutil.Process(1).create_time()}"
    return uuid.uuid4().hex


def is_running(pid: int) -> bool:
    try:
        return bool(psutil.Process(pid).status() != psutil.STATUS_ZOMBIE)
    except psutil.NoSuchProcess:
        return False


def _in_use(folder: RunFolder) -> CwcfError:
    return CwcfError(f"Another run is writing to {folder}. Wait for it, or choose another --out.")
