"""New rows for a trained policy: matched to its schema by name, and converted as in training."""

import warnings
from collections.abc import Collection, Iterator, Sequence
from contextlib import closing, suppress
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pyarrow as pa

from cwcf_ray.core.arrays import Floats, Labels
from cwcf_ray.core.errors import CwcfError
from cwcf_ray.core.text import counted, listed
from cwcf_ray.data.cells.conversion import convert_column
from cwcf_ray.data.cells.kinds import read_numeric
from cwcf_ray.data.cells.spellings import match_name
from cwcf_ray.data.cells.table import Table, join
from cwcf_ray.data.io.reading import read_pieces, read_table
from cwcf_ray.data.prepare.charges import read_charges
from cwcf_ray.data.prepare.labels import LabelReader, is_labelled
from cwcf_ray.data.schema import Column, Schema
from cwcf_ray.settings.problem import FileSettings


@dataclass(frozen=True)
class NewRows:
    # float32, rows x the schema's columns.
    values: Floats
    # Columns passed through, as their original text.
    kept: dict[str, pa.Array]
    # Some may be blank: see `is_labelled`.
    labels: Labels | None
    weights: Floats | None
    # What the user should hear, and no earlier batch said.
    warnings: tuple[str, ...]
    # As in `Rows`.
    charges: Floats | None = None
    # By column: numbers of at least 0 that are no features, such as prices. A blank is NaN.
    amounts: dict[str, Floats] = field(default_factory=dict, kw_only=True)


def read_batches(
    source: Any,
    schema: Schema,
    *,
    settings: FileSettings | None = None,
    keep: Sequence[str] = (),
    label: tuple[str, LabelReader] | None = None,
    weight: str | None = None,
    amounts: Sequence[str] = (),
    optional: Collection[str] = (),
    batch_rows: int = 65_536,
) -> Iterator[NewRows]:
    """Stream a path or a table. An `optional` column is not read, so it need not be there."""
    expected = [column.name for column in schema.columns]
    size = batch_size(schema, batch_rows)
    said, codes = 0, {code for column in schema.columns for code in column.missing_codes}
    words = [*map(str, schema.classes), *(name for c in schema.columns for name in c.categories)]
    for table in _resized(read_pieces(source, settings, expected, codes=codes, words=words), size):
        table = _named(table, schema)
        values = conform(table, schema, optional)
        kept = {name: _kept(table, table.find(name, by_position=True)) for name in keep}
        labels = None if label is None else _labels(table, *label, schema)
        weights = None if weight is None else _labelled_weights(table, weight, labels)
        own = {name: _amounts(table, name) for name in amounts}
        charges = read_charges(table, schema.cost_columns) if schema.cost_columns else None
        _note_empty_rows(table)
        notes = table.origin.notes
        yield NewRows(values, kept, labels, weights, tuple(notes[said:]), charges, amounts=own)
        said = len(notes)


def batch_size(schema: Schema, most: int) -> int:
    """Wide tables get fewer rows, so that a batch's size is bounded too."""
    return max(1, min(most, 4_000_000 // len(schema.columns)))


def read_values(source: Any, schema: Schema) -> Floats:
    table = read_table(source, expected=[column.name for column in schema.columns])
    values = conform(_named(table, schema), schema)
    for note in table.origin.notes:
        warnings.warn(note, stacklevel=2)
    return values


def charges_in(source: Any, schema: Schema) -> Floats:
    """Beside `read_values`. New rows usually lack them, so that brings no warning."""
    table = read_table(source, expected=[column.name for column in schema.columns])
    return read_charges(_named(table, schema), schema.cost_columns)


def column_names(source: Any, settings: FileSettings | None, schema: Schema) -> list[str]:
    """The header is found and named as `read_batches` will."""
    with closing(read_pieces(source, settings, [c.name for c in schema.columns])) as pieces:
        return _named(next(pieces), schema).names


def conform(table: Table, schema: Schema, optional: Collection[str] = ()) -> Floats:
    own = {column.name for column in schema.columns}
    present = set(table.names)
    spare = [name for name in table.names if name not in own]
    found = {name: name if name in present else match_name(name, spare) for name in own}
    absent = [c.name for c in schema.columns if not found[c.name] and c.name not in optional]
    if absent:
        raise CwcfError(
            f"There is no column {listed(absent)} in {table.origin.name}.{table.hint(absent[0])}"
        )
    values = np.full((len(schema.columns), len(table)), np.nan, np.float32)
    for at, column in enumerate(schema.columns):
        if len(table) and column.name not in optional and (name := found[column.name]):
            values[at] = convert_column(table, name, column)
            percent = column.unit == "%" or table.quantity(name) == "fraction"
            if percent and 0 < np.fmax.reduce(np.abs(values[at])) <= 1 < (column.high or 0) / 2:
                table.origin.note(
                    f"Column {name!r} of {table.origin.name} has no value above 1, and training's "
                    f"reached {column.high:g}. Is one in percent and the other in fractions?"
                )
    return np.ascontiguousarray(values.T)


def with_names(table: Table, orders: Sequence[Sequence[str]]) -> Table:
    """A table without a header takes the first list of names that is as wide as it is."""
    if table.origin.has_header:
        return table
    for names in orders:
        if len(names) == len(table.names):
            return replace(table, cells=table.cells.rename_columns(names))
    wanted = f", not the {len(orders[-1])} of training" if orders else ", unlike the training file"
    raise CwcfError(
        f"There is no header in {table.origin.name}, and it has "
        f"{counted(len(table.names), 'column')}{wanted}."
    )


def read_weights(table: Table, wanted: str) -> Floats:
    name = table.find(wanted, "weight column", by_position=True)
    weights = read_numeric(table, Column(name=name), advice="")[1]
    bad = np.flatnonzero(~(weights >= 0))
    if len(bad):
        raise CwcfError(
            f"Weights can't be blank or negative, but column {name!r} of {table.origin.name} has "
            f"{table.quote(name, bad)}."
        )
    return weights


def _amounts(table: Table, wanted: str) -> Floats:
    name = table.find(wanted, by_position=True)
    amounts = read_numeric(table, Column(name=name), advice="")[1] if len(table) else np.zeros(0)
    if len(bad := np.flatnonzero(amounts < 0)):
        raise CwcfError(
            f"A price, a weight or a budget can't be negative, but column {name!r} of "
            f"{table.origin.name} has {table.quote(name, bad)}."
        )
    return amounts.astype(np.float64)


def _labelled_weights(table: Table, wanted: str, labels: Labels | None) -> Floats:
    """A row whose label is not yet known need not have one."""
    if labels is None or (labelled := is_labelled(labels)).all():
        return read_weights(table, wanted)
    weights = np.zeros(len(table))
    if labelled.any():
        weights[labelled] = read_weights(table.take(np.flatnonzero(labelled)), wanted)
    return weights


def _note_empty_rows(table: Table) -> None:
    """Those at the end of a file shift nothing, so they pass without a word."""
    first = table.origin.first_empty_row
    if first is not None and len(table) and first < table.rows[-1]:
        table.origin.note(
            f"Empty rows of {table.origin.name} were skipped, the first being row {first}, so "
            "results don't line up with its rows by position. Match them by an ID column."
        )


def _named(table: Table, schema: Schema) -> Table:
    names = [column.name for column in schema.columns]
    # pandas' 0, 1, 2 are names, not places, if training had them as names.
    if not schema.positions and table.names[0] == "0" and set(names) & set(table.names):
        table.origin.has_header = True
    unlabelled = [name for name in schema.positions if name != schema.label]
    return with_names(table, [schema.positions, unlabelled, names])


def _resized(pieces: Iterator[Table], size: int) -> Iterator[Table]:
    """Pieces of `size` rows, then the rest. There is at least one."""
    waiting: list[Table] = []
    for piece in pieces:
        if sum(map(len, waiting)) > size:
            *whole, rest = _slices(join(waiting), size)
            yield from whole
            waiting = [rest]
        waiting.append(piece)
    yield from _slices(join(waiting), size)


def _slices(table: Table, size: int) -> list[Table]:
    return [
        replace(table, cells=table.cells.slice(at, size), rows=table.rows[at : at + size])
        for at in range(0, len(table) or 1, size)
    ]


def original_text(table: Table, name: str) -> pa.Array:
    cells = table.cells[name]
    try:
        return cells.cast(pa.string()).combine_chunks()
    except pa.ArrowException:
        return pa.array([None if c is None else str(c) for c in cells.to_pylist()], pa.string())


def _kept(table: Table, name: str) -> pa.Array:
    """One blank makes pandas keep ids as floats, which Arrow would write as 1.23456789012e+11."""
    if pa.types.is_float64((cells := table.cells[name]).type):
        with suppress(pa.ArrowInvalid):
            return cells.cast(pa.int64()).cast(pa.string()).combine_chunks()
    return original_text(table, name)


def _labels(table: Table, wanted: str, reader: LabelReader, schema: Schema) -> Labels:
    return reader.read_new(table, reader.find(table, wanted), schema)
