"""A run's folder, on a disk or in a bucket. A local one imports nothing heavy."""

import json
import os
import posixpath
import re
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path
from typing import Any
from urllib.parse import unquote, urlsplit

from cwcf_ray.core.errors import CwcfError, DamagedFile, one_line
from cwcf_ray.storage.home import restore_home
from cwcf_ray.storage.stores import PARTIAL, Bucket, Disk, GoogleBucket


class RunFolder:
    """Names are relative and use `/`. A failure is a `CwcfError` that names the file."""

    def __init__(self, location: "str | os.PathLike[str] | RunFolder") -> None:
        restore_home()
        text = location.uri if isinstance(location, RunFolder) else os.fspath(location)
        if text.startswith("file://"):
            text = unquote(urlsplit(text).path)
        self.is_local = not re.match(r"[A-Za-z][A-Za-z0-9+.-]+://", text)
        # Absolute, as trials run in other working folders. It may hold a bucket's keys.
        self.uri: str = str(Path(text).expanduser().absolute()) if self.is_local else text

    def __reduce__(self) -> tuple[type["RunFolder"], tuple[str]]:
        return RunFolder, (self.uri,)

    def __str__(self) -> str:
        return self.location()

    def __repr__(self) -> str:
        return f"RunFolder({self.location()!r})"

    def location(self, name: str = "") -> str:
        """The path or URI of a file, to show to the user. Keys in a URI are left out."""
        uri = self._joined(name)
        return uri if self.is_local else re.sub(r"://[^?]*@", "://", uri, count=1)

    def subfolder(self, name: str) -> "RunFolder":
        return RunFolder(self._joined(name))

    def read(self, name: str) -> bytes:
        with self._failing_to("read", name):
            return self._store.read(self._path(name))

    def read_own(self, name: str) -> bytes:
        """A file that the run wrote, so that its absence is damage."""
        if not self.exists(name):
            raise DamagedFile(f"{self.location(name)} is missing.")
        return self.read(name)

    def write(self, name: str, content: bytes | str) -> None:
        """Readers see the old content or the new, never a part. Parents are made."""
        with self._failing_to("write", name):
            encoded = content.encode() if isinstance(content, str) else content
            self._store.write(self._path(name), encoded)

    def exists(self, name: str = "") -> bool:
        with self._failing_to("reach", name):
            return self._store.exists(self._path(name))

    def make(self, name: str) -> None:
        """Make a subfolder for Tune to write in. `write` needs none."""
        with self._failing_to("make", name):
            self._store.make(self._path(name))

    def remove(self, name: str) -> None:
        """Remove a file, or a subfolder with all in it, if it is there."""
        with self._failing_to("remove", name):
            self._store.remove(self._path(name))

    def read_json(self, name: str) -> Any:
        try:
            return json.loads(self.read(name))
        except (json.JSONDecodeError, UnicodeDecodeError, RecursionError):
            raise DamagedFile(f"{self.location(name)} is damaged: it is not JSON.") from None

    def write_json(self, name: str, value: Any) -> None:
        self.write(name, json.dumps(value, indent=1) + "\n")

    def is_on_system_disk(self) -> bool:
        return self.is_local and Path(self.uri).stat().st_dev == Path("/").stat().st_dev

    def remove_partial_writes(self) -> None:
        """Those of a killed process. Only the folder's sole writer may do this."""
        with self._failing_to("tidy", ""):
            for path in Path(self.uri).rglob(f".{'?' * 32}{PARTIAL}") if self.is_local else ():
                path.unlink(missing_ok=True)

    def for_tune(self) -> tuple[Any, str]:
        """The pyarrow filesystem (None for a disk), and the folder's path in it."""
        return self._store.filesystem, self._store.root

    def list(self, name: str = "") -> list[str]:
        """The sorted names directly inside a subfolder; none if it is absent."""
        with self._failing_to("list", name):
            names = self._store.names(self._path(name))
        return sorted(entry for entry in names if not entry.endswith(PARTIAL))

    def _joined(self, name: str) -> str:
        if self.is_local:
            return str(Path(self.uri, name))
        base, mark, query = self.uri.partition("?")
        return f"{base.rstrip('/')}/{name}".rstrip("/") + mark + query

    def _path(self, name: str) -> str:
        return posixpath.join(self._store.root, name) if name else self._store.root

    @cached_property
    def _store(self) -> Disk | Bucket:
        if self.is_local:
            return Disk(self.uri)
        from pyarrow import ArrowException
        from pyarrow.fs import FileSystem

        try:
            filesystem, root = FileSystem.from_uri(self.uri)
        except (ArrowException, OSError, ValueError) as error:
            reason = str(error).replace(self.uri, self.location())
            raise CwcfError(f"Can't open {self}: {one_line(reason)}.") from None
        kind = GoogleBucket if filesystem.type_name == "gcs" else Bucket
        return kind(root.rstrip("/"), filesystem)

    @contextmanager
    def _failing_to(self, verb: str, name: str) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            reason = os.strerror(error.errno) if error.errno else one_line(error)
            raise CwcfError(f"Can't {verb} {self.location(name)}: {reason}.") from None
