"""Append records to a log's folder.

Each writer has files of its own, so replicas need no lock between them. A record goes to the
system in one write before its answer is given, so a process that is killed has nothing to lose.
"""

import errno
import io
import logging
import os
import secrets
import threading
import time
from collections.abc import Hashable
from contextlib import suppress
from pathlib import Path

from pydantic_core import to_json

from cwcf_ray.core.errors import CwcfError
from cwcf_ray.core.formats import LOG
from cwcf_ray.core.text import counted
from cwcf_ray.data.log import format
from cwcf_ray.data.log.format import Features, Record

_log = logging.getLogger("cwcf_ray")
_NO_ROOM = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)


class Recent:
    """The last 10,000 to 20,000 things, by their hashes, so that memory stays flat."""

    def __init__(self) -> None:
        self._new: set[int] = set()
        self._old: set[int] = set()

    def __contains__(self, thing: Hashable) -> bool:
        return hash(thing) in self._new or hash(thing) in self._old

    def add(self, thing: Hashable) -> None:
        if len(self._new) >= 10_000:
            self._old, self._new = self._new, set()
        self._new.add(hash(thing))


class LogWriter:
    """Threads may share it. Once it is made, no trouble with the disk raises."""

    def __init__(
        self, folder: str | os.PathLike[str], fingerprint: str, policy: bytes, features: Features
    ) -> None:
        self.name = repr(os.fspath(folder))
        if "://" in os.fspath(folder) or not os.fspath(folder):
            raise CwcfError(f"A log needs a local or mounted folder, not {self.name}.")
        self.folder = format.local_folder(folder).absolute()
        self._about = {
            f"{fingerprint}.json": format.description(features),
            f"{fingerprint}.safetensors": policy,
        }
        self._lock, self._recent = threading.Lock(), Recent()
        self._file: io.FileIO | None = None
        # The process and the day that the file is for, and the second of the last record.
        self._pid, self._day, self._second, self._start = 0, "", 0, b""
        # The records that could not be written: in all, and since the last that could.
        self.lost = self._lost_lately = 0
        try:
            logged = format.described_features(self.folder)
            format.check_features(self.name, logged, features, "Name a new folder.")
            self._describe()
            if not os.access(self.folder, os.W_OK):
                raise OSError(errno.EACCES, os.strerror(errno.EACCES))
        except OSError as error:
            if error.errno not in _NO_ROOM:
                cause = "it is a file" if self.folder.is_file() else error.strerror
                raise CwcfError(f"Can't keep a log in {self.name}: {cause}.") from None

    def write(self, record: Record) -> None:
        body = to_json(record, inf_nan_mode="null")
        with self._lock:
            if record["id"] is not None and body in self._recent:
                return
            try:
                self._append(body)
            except OSError as error:
                if not self._lost_lately:
                    trouble = "Can't write to the log %s: %s. Decisions go on, unlogged."
                    _log.warning(trouble, self.name, error.strerror)
                self.lost += 1
                self._lost_lately += 1
                return
            self._recent.add(body)
            self._tell_losses()

    def close(self) -> None:
        """Put the file on the disk itself. A later record begins another."""
        with self._lock:
            self._tell_losses()
            if self._file is not None:
                with suppress(OSError):
                    os.fsync(self._file.fileno())
            self._leave_file()

    def _append(self, body: bytes) -> None:
        second, fraction = divmod(time.time_ns() // 1000, 1_000_000)
        if second != self._second or self._file is None or self._pid != os.getpid():
            self._look_around(second)
        assert self._file is not None
        line = b'%b.%06dZ",%b\n' % (self._start, fraction, body[1:])
        written = 0
        try:
            while written < len(line):
                written += self._file.write(line[written:])
        except OSError:
            self._take_back(self._file, written)
            raise

    def _look_around(self, second: int) -> None:
        """Once a second: a new day, a fork or a file that was removed begins another file."""
        moment = time.strftime("%Y-%m-%dT%H:%M:%S", time.gmtime(second))
        day, pid = moment[:10], os.getpid()
        if self._file and (
            (day, pid) != (self._day, self._pid) or not Path(self._file.name).exists()
        ):
            self._leave_file()
        with suppress(OSError):
            self._describe()
        if self._file is None:
            path = self.folder / f"{moment.replace(':', '')}-{secrets.token_hex(6)}.jsonl"
            self._file, self._day, self._pid = io.FileIO(path, "x", opener=_private), day, pid
        self._second, self._start = second, f'{{"version":{LOG.version},"time":"{moment}'.encode()

    def _take_back(self, file: io.FileIO, written: int) -> None:
        """Leave no part of a record for the next one to be joined to."""
        try:
            file.truncate(file.seek(-written, os.SEEK_CUR))
        except OSError:
            self._leave_file()

    def _leave_file(self) -> None:
        file, self._file = self._file, None
        if file is not None:
            with suppress(OSError):
                file.close()

    def _describe(self) -> None:
        policies = self.folder / format.POLICIES
        self.folder.mkdir(0o700, parents=True, exist_ok=True)
        policies.mkdir(0o700, exist_ok=True)
        for name, content in self._about.items():
            if not (policies / name).exists():
                partial = policies / f".{secrets.token_hex(6)}"
                try:
                    with open(partial, "xb", opener=_private) as file:
                        file.write(content)
                        file.flush()
                        os.fsync(file.fileno())
                    partial.replace(policies / name)
                finally:
                    partial.unlink(missing_ok=True)

    def _tell_losses(self) -> None:
        if self._lost_lately:
            lost, self._lost_lately = counted(self._lost_lately, "case"), 0
            _log.warning("The log %s lacks %s that could not be written.", self.name, lost)


def _private(path: str, flags: int) -> int:
    return os.open(path, flags, 0o600)
