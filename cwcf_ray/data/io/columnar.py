"""Parquet and Arrow files, whose columns have types."""

import base64
import itertools
from collections.abc import Iterable, Iterator
from pathlib import PurePosixPath
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet
from pyarrow import fs

from cwcf_ray.core.errors import CwcfError
from cwcf_ray.core.text import listed
from cwcf_ray.data.cells.table import Origin, Table, name_columns
from cwcf_ray.data.io.location import UNCHECKED, Location, check_growth

_BATCH_ROWS = 65_536
# Arrow knows pandas' periods and intervals in a file only once it has met one.
pa.array(pd.PeriodIndex([], freq="D"))


def read_parquet(location: Location, origin: Origin) -> Iterator[Table]:
    with location.seekable() as raw, pyarrow.parquet.ParquetFile(raw, pre_buffer=False) as file:
        check_growth(origin.name, raw.size(), _least_size(file.schema_arrow, file.metadata))
        batches = _with_categories(
            file.iter_batches(_batch_rows(raw, file.metadata)), file.metadata
        )
        yield from typed_pieces(file.schema_arrow, _limited(batches, raw.size(), origin), origin)


def read_arrow(location: Location, origin: Origin, is_stream: bool) -> Iterator[Table]:
    with location.seekable() as raw:
        size = raw.size()
    with location.stream(origin.name) if is_stream else location.seekable() as file:
        try:
            reader = (pa.ipc.open_stream if is_stream else pa.ipc.open_file)(file)
        except TypeError:
            raise OSError("pyarrow can't open a category of intervals. Save it as text") from None
        batches = reader if is_stream else map(reader.get_batch, range(reader.num_record_batches))
        yield from typed_pieces(reader.schema, _limited(batches, size, origin), origin)


def read_parquet_folder(location: Location, origin: Origin) -> Iterator[Table]:
    schema, fragments, size = open_parquet_folder(location, origin)
    yield from typed_pieces(
        schema, read_fragments(schema, fragments, fragments[0], size, origin), origin
    )


def open_parquet_folder(location: Location, origin: Origin) -> tuple[pa.Schema, list[Any], int]:
    """The files in name order, and their size. A subfolder named key=value adds a column."""
    from pyarrow import dataset

    entries = location.filesystem.get_file_info(fs.FileSelector(location.path, recursive=True))
    inner = {e.path: PurePosixPath(e.path).relative_to(location.path) for e in entries if e.is_file}
    visible = sorted(p for p in inner if not any(part[0] in "._" for part in inner[p].parts))
    files = [p for p in visible if inner[p].suffix.lower() in (".parquet", ".parq", ".pq")]
    if not files:
        raise CwcfError(f"{origin.name} is a folder with no .parquet file in it.")
    if others := sorted(str(inner[path]) for path in set(visible) - set(files)):
        origin.note(
            f"Only Parquet files in {origin.name} were read, not {listed(others, 3)}. "
            "If those hold rows, save them as Parquet."
        )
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
    sizes = {entry.path: entry.size for entry in entries}
    size = sum(sizes[path] for path in files)
    least = sum(_least_size(fragment.physical_schema, fragment.metadata) for fragment in fragments)
    check_growth(origin.name, size, least)
    return pa.unify_schemas([whole.schema, *schemas], promote_options="permissive"), fragments, size


def read_fragments(
    schema: pa.Schema, fragments: Iterable[Any], first_file: Any, size: int, origin: Origin
) -> Iterator[pa.RecordBatch]:
    # The whole dataset's scanner reads far ahead, so its memory would grow with the folder.
    options = {"batch_size": _BATCH_ROWS, "batch_readahead": 0, "use_threads": False}
    parts = (fragment.to_batches(schema, **options) for fragment in fragments)
    batches = _with_categories(itertools.chain.from_iterable(parts), first_file.metadata)
    return _limited(batches, size, origin)


def _least_size(schema: pa.Schema, metadata: Any) -> int:
    """What a Parquet file unpacks to, but for repeats of text, which only reading can count."""
    stored = sum(metadata.row_group(at).total_byte_size for at in range(metadata.num_row_groups))
    widths = (kind.bit_width // 8 if pa.types.is_primitive(kind) else 0 for kind in schema.types)
    return int(max(stored, metadata.num_rows * sum(max(width, 1) for width in widths)))


def _batch_rows(raw: pa.NativeFile, metadata: Any) -> int:
    """Few, if the largest row group repeats texts so long that one batch could fill the memory."""
    groups = [metadata.row_group(at) for at in range(metadata.num_row_groups)]
    if not metadata.num_rows:
        return _BATCH_ROWS
    at = max(range(len(groups)), key=lambda at: groups[at].total_byte_size)
    chunks = map(groups[at].column, range(metadata.num_columns))
    texts = (c for c in chunks if c.physical_type == "BYTE_ARRAY" and c.has_dictionary_page)
    coded = [*{c.path_in_schema for c in texts} & {*metadata.schema.to_arrow_schema().names}]
    file = pyarrow.parquet.ParquetFile(
        raw, metadata=metadata, read_dictionary=coded, buffer_size=1 << 16, pre_buffer=False
    )
    # The first row comes with the whole of each dictionary.
    first = next(file.iter_batches(1, [at], coded), ())
    width = sum(pc.max(_lengths(cells)).as_py() or 0 for cells in first)
    return min(_BATCH_ROWS, UNCHECKED // max(width, 1) + 1)


def _limited(
    batches: Iterable[pa.RecordBatch], size: int, origin: Origin
) -> Iterator[pa.RecordBatch]:
    """Refuses a file of `size` bytes as soon as it has unpacked to too many."""
    unpacked = 0
    for batch in batches:
        unpacked += max(batch.nbytes, batch.num_rows * batch.num_columns)
        for at, kind in enumerate(batch.schema.types):
            # A category is spelt out in each row later on.
            if pa.types.is_dictionary(kind) and len(lengths := _lengths(batch[at])):
                unpacked += pc.sum(lengths.take(batch[at].indices)).as_py() or 0
        check_growth(origin.name, size, unpacked)
        yield batch


def _lengths(cells: pa.Array) -> pa.Array:
    """Of each category, if they are text."""
    try:
        return pc.binary_length(cells.dictionary)
    except (AttributeError, pa.ArrowNotImplementedError):
        return pa.array([], pa.int32())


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
