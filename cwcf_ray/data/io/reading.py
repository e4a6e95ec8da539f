"""Any table, whole or in pieces. A file's kind is told by its content, not its name."""

import os
import re
from collections.abc import Collection, Generator, Iterator
from contextlib import contextmanager
from typing import Any

import pyarrow as pa

from cwcf_ray.core.errors import CwcfError, one_line
from cwcf_ray.core.text import shorten
from cwcf_ray.data.cells.spellings import name_key
from cwcf_ray.data.cells.table import Origin, Table, join
from cwcf_ray.data.io.location import locate
from cwcf_ray.data.io.spans import RowSpan, split
from cwcf_ray.settings.problem import FileSettings

# Files that are taken for tables, by how they start.
_NOT_READ = {
    "an ARFF file": rb"(?i)(\xef\xbb\xbf)?(\s|%[^\r\n]*+)*+@relation\s",
    "a SAS file": rb"\0{12}\xc2\xea\x81\x60|HEADER RECORD\*{7}",
    "an SPSS file": rb"\$FL[23]@",
    "a Stata file": rb"<stata_dta>|[\x71-\x73][\x01\x02]\x01\0",
    "an R data file": rb"(RDX[23]\n)?X\n\0\0\0",
    "an SQLite, HDF5, numpy or pickle file": rb"SQLite format 3|\x89HDF|\x93NUMPY|\x80[\x02-\x05]",
    "an xz, 7z or RAR archive": rb"\xfd7zXZ|7z\xbc\xaf|Rar!\x1a",
}


def read_table(
    source: Any,
    settings: FileSettings | None = None,
    expected: Collection[str] = (),
    code_page: str | None = None,
) -> Table:
    return join(read_pieces(source, settings, expected, code_page))


def read_pieces(
    source: Any,
    settings: FileSettings | None = None,
    expected: Collection[str] = (),
    code_page: str | None = None,
    codes: Collection[str] = (),
    words: Collection[str] = (),
) -> Generator[Table, None, None]:
    """At least one piece of a path or a table in memory.

    `expected` names help find the header. They and other likely `words` help find the encoding.
    """
    settings = settings or FileSettings()
    if isinstance(source, Table):
        yield source
        return
    if isinstance(source, RowSpan):
        with _failing_to_read(source.origin):
            yield from source.pieces()
        return
    if not isinstance(source, str | os.PathLike):
        from cwcf_ray.data.io.in_memory import from_memory

        yield from_memory(source, Origin("the table", decimal=settings.decimal))
        return
    origin = Origin(repr(os.fspath(source)), decimal=settings.decimal, code_page=code_page)
    origin.words = [*expected, *words]
    codes = [*codes, *(entry.split("=")[-1] for entry in getattr(settings, "missing", ()))]
    origin.codes = frozenset(map(name_key, codes)) - {""}
    with _failing_to_read(origin):
        yield from _read_file(os.fspath(source), settings, expected, origin)


def split_parquet(source: str, settings: FileSettings, rows: int) -> list[RowSpan]:
    """A folder of Parquet files, in spans that are each a multiple of so many `rows`."""
    origin = Origin(repr(source), decimal=settings.decimal)
    with _failing_to_read(origin):
        return split(locate(source), origin, rows)


@contextmanager
def _failing_to_read(origin: Origin) -> Iterator[None]:
    try:
        yield
    except (OSError, MemoryError, pa.ArrowException) as error:
        code = getattr(error, "errno", None)
        reason = os.strerror(code) if code else shorten(one_line(error), 200)
        raise CwcfError(f"Can't read {origin.name}: {reason or 'out of memory'}.") from None


def _read_file(
    path: str, settings: FileSettings, expected: Collection[str], origin: Origin
) -> Iterator[Table]:
    from cwcf_ray.data.io import columnar, delimited

    location = locate(path)
    if location.is_folder:
        return columnar.read_parquet_folder(location, origin)
    with location.stream(origin.name) as stream:
        start = stream.read(1 << 18)
    if start.startswith(b"PAR1") and not start[4:8].decode("latin-1").isprintable():
        return columnar.read_parquet(location, origin)
    if start.startswith((b"ARROW1\0", b"\xff\xff\xff\xff")):
        return columnar.read_arrow(location, origin, is_stream=start[0] == 0xFF)
    if start.startswith((b"PK\x03\x04", b"\xd0\xcf\x11\xe0")):
        from cwcf_ray.data.io.workbook import read_workbook

        return read_workbook(location, settings, expected, origin)
    for kind, pattern in _NOT_READ.items():
        if re.match(pattern, start) and not settings.skip_rows:
            raise CwcfError(f"{origin.name} is {kind}, which can't be read. Save it as CSV.")
    return delimited.read_delimited(location, settings, expected, origin)
