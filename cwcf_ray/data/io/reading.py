"""Any table, whole or in pieces. A file's kind is told by its content, not its name."""

import os
from collections.abc import Collection, Generator, Iterator
from typing import Any

import pyarrow as pa

from cwcf_ray.core.errors import CwcfError, one_line
from cwcf_ray.core.text import shorten
from cwcf_ray.data.cells.table import Origin, Table, join
from cwcf_ray.data.io.location import locate
from cwcf_ray.settings.problem import FileSettings


def read_table(
    source: Any, settings: FileSettings | None = None, expected: Collection[str] = ()
) -> Table:
    return join(read_pieces(source, settings, expected))


def read_pieces(
    source: Any,
    settings: FileSettings | None = None,
    expected: Collection[str] = (),
    code_page: str | None = None,
) -> Generator[Table, None, None]:
    """At least one piece of a path or a table in memory. `expected` names help find the header."""
    settings = settings or FileSettings()
    if not isinstance(source, str | os.PathLike):
        from cwcf_ray.data.io.in_memory import from_memory

        yield from_memory(source, Origin("the table", decimal=settings.decimal))
        return
    origin = Origin(repr(os.fspath(source)), decimal=settings.decimal, code_page=code_page)
    try:
        yield from _read_file(os.fspath(source), settings, expected, origin)
    except (OSError, pa.ArrowException) as error:
        code = getattr(error, "errno", None)
        reason = os.strerror(code) if code else shorten(one_line(error), 200)
        raise CwcfError(f"Can't read {origin.name}: {reason}.") from None


def _read_file(
    path: str, settings: FileSettings, expected: Collection[str], origin: Origin
) -> Iterator[Table]:
    from cwcf_ray.data.io import columnar, delimited, workbook

    location = locate(path)
    if location.is_folder:
        return columnar.read_parquet_folder(location, origin)
    with location.stream() as stream:
        start = stream.read(8)
    if start.startswith(b"PAR1") and not start[4:].decode("latin-1").isprintable():
        return columnar.read_parquet(location, origin)
    if start.startswith(b"ARROW1\0"):
        return columnar.read_arrow_file(location, origin)
    if start.startswith(b"\xff\xff\xff\xff"):
        return columnar.read_arrow_stream(location, origin)
    if start.startswith((b"PK\x03\x04", b"\xd0\xcf\x11\xe0")):
        return workbook.read_workbook(location, settings, expected, origin)
    return delimited.read_delimited(location, settings, expected, origin)
