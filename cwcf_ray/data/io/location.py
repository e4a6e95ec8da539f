"""A file or folder, on this machine or in a bucket."""

import os
from dataclasses import dataclass
from pathlib import Path

import pyarrow as pa
from pyarrow import fs

from cwcf_ray.core.errors import CwcfError
from cwcf_ray.core.text import suggestion

_COMPRESSIONS = {
    b"\x1f\x8b": "gzip",
    **{b"BZh%d1AY" % level: "bz2" for level in range(1, 10)},
    b"\x28\xb5\x2f\xfd": "zstd",
}


@dataclass(frozen=True)
class Location:
    filesystem: fs.FileSystem
    path: str
    is_folder: bool

    def seekable(self) -> pa.NativeFile:
        if isinstance(self.filesystem, fs.LocalFileSystem):
            # Unlike the filesystem's own method, this opens any name in any locale.
            return pa.OSFile(os.fsencode(self.path))
        return self.filesystem.open_input_file(self.path)

    def stream(self) -> pa.NativeFile:
        """The bytes, unpacked if they are compressed, whatever the file is called."""
        file = self.seekable()
        start = file.read(8)
        file.seek(0)
        packed = [name for magic, name in _COMPRESSIONS.items() if start.startswith(magic)]
        return pa.CompressedInputStream(file, packed[0]) if packed else file


def locate(text: str) -> Location:
    if text.startswith(("http://", "https://")):
        raise CwcfError(f"{text!r} is a web address. Download the file and give its path.")
    if "://" in text:
        filesystem, inner = fs.FileSystem.from_uri(text)
        kind = filesystem.get_file_info(inner).type
        if kind == fs.FileType.NotFound:
            raise CwcfError(f"There is no file {text!r}.")
        return Location(filesystem, inner, kind == fs.FileType.Directory)
    path = Path(os.path.expanduser(text))  # noqa: PTH111 (Path's raises on an unknown user)
    if not text or not path.exists():
        beside = [entry.name for entry in path.parent.glob("*")]
        raise CwcfError(f"There is no file {text!r}.{suggestion(path.name, beside)}")
    if not path.is_file() and not path.is_dir():
        raise CwcfError(f"{text!r} is a pipe or a device. Save the table to a file first.")
    return Location(fs.LocalFileSystem(), str(path.absolute()), path.is_dir())
