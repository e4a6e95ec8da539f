"""Parquet and Arrow files, whose columns have types."""

from collections.abc import Iterable, Iterator
from pathlib import PurePosixPath
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet
from pyarrow import fs

from cwcf_ray.core.errors import CwcfError
from cwcf_ray.data.cells.table import Origin, Table, listed, name_columns
from cwcf_ray.data.io.location import Location

_BATCH_ROWS = 65_536


def read_parquet(location: Location, origin: Origin) -> Iterator[Table]:
    with pyarrow.parquet.ParquetFile(location.seekable(), pre_buffer=False) as file:
        yield from typed_pieces(file.schema_arrow, file.iter_batches(_BATCH_ROWS), origin)


def read_arrow_file(location: Location, origin: Origin) -> Iterator[Table]:
    with location.seekable() as file:
        reader = pa.ipc.open_file(file)
        batches = map(reader.get_batch, range(reader.num_record_batches))
        yield from typed_pieces(reader.schema, batches, origin)


def read_arrow_stream(location: Location, origin: Origin) -> Iterator[Table]:
    with location.stream() as stream:
        reader = pa.ipc.open_stream(stream)
        yield from typed_pieces(reader.schema, reader, origin)


def read_parquet_folder(location: Location, origin: Origin) -> Iterator[Table]:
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
    schemas = [fragment.physical_schema for fragment in whole.get_fragments()]
    for path, schema in zip(files, schemas, strict=True):
        odd = (set(schema.names) ^ set(schemas[0].names)) - {"__index_level_0__"}
        if odd:
            raise CwcfError(
                f"In {origin.name}, only one of {str(inner[files[0]])!r} and {str(inner[path])!r} "
                f"has {listed(sorted(odd))}. All the files need the same columns."
            )
    schema = pa.unify_schemas([whole.schema, *schemas], promote_options="permissive")

    # The dataset's own scanner reads far ahead, so its memory grows with the folder.
    def batches() -> Iterator[pa.RecordBatch]:
        for fragment in whole.get_fragments():
            keys = dataset.get_partition_keys(fragment.partition_expression)
            with pyarrow.parquet.ParquetFile(fragment.open(), pre_buffer=False) as file:
                yield from (_widen(b, schema, keys) for b in file.iter_batches(_BATCH_ROWS))

    yield from typed_pieces(schema, batches(), origin)


def _widen(batch: pa.RecordBatch, schema: pa.Schema, keys: dict[str, Any]) -> pa.RecordBatch:
    own = set(batch.schema.names)
    columns = [
        batch[field.name].cast(field.type)
        if field.name in own
        else pa.repeat(pa.scalar(keys.get(field.name), field.type), len(batch))
        for field in schema
    ]
    return pa.RecordBatch.from_arrays(columns, schema=schema)


def typed_pieces(
    schema: pa.Schema, batches: Iterable[pa.RecordBatch], origin: Origin
) -> Iterator[Table]:
    # pandas saves its row numbers under such a name.
    kept = [at for at, name in enumerate(schema.names) if not name.startswith("__index_level_")]
    names = name_columns([schema.names[at] for at in kept], origin)

    def piece(cells: pa.Table, first: int) -> Table:
        rows = np.arange(first, first + len(cells))
        return Table(origin, cells.select(kept).rename_columns(names), rows)

    first = 1
    for batch in batches:
        if len(batch):
            yield piece(pa.Table.from_batches([batch]), first)
            first += len(batch)
    if first == 1:
        yield piece(pa.Table.from_batches([], schema), first)
