"""Parquet and Arrow files, whose columns have types."""

import base64
import itertools
from collections.abc import Iterable, Iterator
from pathlib import PurePosixPath
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet
from pyarrow import fs

from cwcf_ray.core.errors import CwcfError
from cwcf_ray.core.text import listed
from cwcf_ray.data.cells.table import Origin, Table, name_columns
from cwcf_ray.data.io.location import Location, check_growth

_BATCH_ROWS = 65_536
# Arrow knows pandas' periods and intervals in a file only once it has met one.
pa.array(pd.PeriodIndex([], freq="D"))


def read_parquet(location: Location, origin: Origin) -> Iterator[Table]:
    with location.seekable() as raw, pyarrow.parquet.ParquetFile(raw, pre_buffer=False) as file:
        groups = map(file.metadata.row_group, range(file.num_row_groups))
        # A repeated value takes no room in the file, but each row takes some here.
        size = sum(group.total_byte_size + 8 * group.num_rows for group in groups)
        check_growth(origin.name, raw.size(), size)
        batches = _with_categories(file.iter_batches(_BATCH_ROWS), file.metadata)
        yield from typed_pieces(file.schema_arrow, batches, origin)


def read_arrow(location: Location, origin: Origin, is_stream: bool) -> Iterator[Table]:
    with location.stream(origin.name) if is_stream else location.seekable() as file:
        try:
            reader = (pa.ipc.open_stream if is_stream else pa.ipc.open_file)(file)
        except TypeError:
            raise OSError("pyarrow can't open a category of intervals. Save it as text") from None
        batches = reader if is_stream else map(reader.get_batch, range(reader.num_record_batches))
        yield from typed_pieces(reader.schema, batches, origin)


def read_parquet_folder(location: Location, origin: Origin) -> Iterator[Table]:
    schema, fragments = open_parquet_folder(location, origin)
    yield from typed_pieces(schema, read_fragments(schema, fragments, fragments[0]), origin)


def open_parquet_folder(location: Location, origin: Origin) -> tuple[pa.Schema, list[Any]]:
    """The files in name order. A subfolder named key=value adds a column."""
    from pyarrow import dataset

    entries = location.filesystem.get_file_info(fs.FileSelector(location.path, recursive=True))
    inner = {e.path: PurePosixPath(e.path).relative_to(location.path) for e in entries if e.is_file}
    visible = sorted(p for p in inner if not any(part[0] in "._" for part in inner[p].parts))
    files = [p for p in visible if inner[p].suffix.lower() in (".parquet", ".parq", ".pq")]
    if not files:
        raise CwcfError(f"{origin.name} is a folder with no .parquet file in it.")
    if others := sorted(str(inner[path]) for path in set(visible) - set(files)):
        origin.note(f"Only Parquet files in {origin.name} were read, not {listed(others, 3)}.")
    whole = dataset.dataset(
        files, filesystem=location.filesystem, partitioning="hive", partition_base_dir=location.path
    )
    fragments = list(whole.get_fragments())
    schemas = [fragment.physical_schema for fragment in fragments]
    for path, schema in zip(files, schemas, strict=True):
        odd = (set(schema.names) ^ set(schemas[0].names)) - {"__index_level_0__"}
        if odd:
            raise CwcfError(
                f"In {origin.name}, only one of {str(inner[files[0]])!r} and {str(inner[path])!r} "
                f"has {listed(sorted(odd))}. All the files need the same columns."
            )
    return pa.unify_schemas([whole.schema, *schemas], promote_options="permissive"), fragments


def read_fragments(
    schema: pa.Schema, fragments: Iterable[Any], first_file: Any
) -> Iterator[pa.RecordBatch]:
    # The whole dataset's scanner reads far ahead, so its memory would grow with the folder.
    options = {"batch_size": _BATCH_ROWS, "batch_readahead": 0, "use_threads": False}
    parts = (fragment.to_batches(schema, **options) for fragment in fragments)
    return _with_categories(itertools.chain.from_iterable(parts), first_file.metadata)


def _with_categories(batches: Iterable[pa.RecordBatch], metadata: Any) -> Iterator[pa.RecordBatch]:
    """pyarrow gives back only the categories of text, though the file's schema has them all."""
    stored = base64.b64decode((metadata.metadata or {}).get(b"ARROW:schema", b""))
    fields = pa.ipc.read_schema(pa.py_buffer(stored)) if stored else []
    kinds = {f.name: f.type.value_type for f in fields if pa.types.is_dictionary(f.type)}
    for batch in batches:
        for at, name in enumerate(batch.schema.names):
            if name in kinds and not pa.types.is_dictionary(batch[at].type):
                batch = batch.set_column(at, name, batch[at].cast(kinds[name]).dictionary_encode())
        yield batch


def typed_pieces(
    schema: pa.Schema, batches: Iterable[pa.RecordBatch], origin: Origin, before: int = 0
) -> Iterator[Table]:
    """`before` counts the table's rows that come before these."""
    # pandas saves its row numbers under such a name.
    kept = [at for at, name in enumerate(schema.names) if not name.startswith("__index_level_")]
    names = name_columns([schema.names[at] for at in kept], origin)

    def piece(cells: pa.Table, first: int) -> Table:
        rows = np.arange(first, first + len(cells))
        return Table(origin, cells.select(kept).rename_columns(names), rows)

    first = before + 1
    for batch in batches:
        if len(batch):
            yield piece(pa.Table.from_batches([batch]), first)
            first += len(batch)
    if first == before + 1:
        yield piece(pa.Table.from_batches([], schema), first)
