"""Decisions as the columns of a CSV or Parquet file, written a batch at a time."""

import csv
import os
import re
from collections.abc import Iterator, Mapping
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
import pyarrow.parquet

from cwcf_ray.core.arrays import Ints
from cwcf_ray.core.errors import CwcfError
from cwcf_ray.core.text import for_cell
from cwcf_ray.problem.episodes import STOP
from cwcf_ray.problem.problem import ProblemSpec
from cwcf_ray.serving.cases.decision import Decisions
from cwcf_ray.serving.files.orders import Orders
from cwcf_ray.storage.folder import RunFolder
from cwcf_ray.storage.outputs import destination
from cwcf_ray.storage.stores import replacing

_SUFFIXES = (".csv", ".tsv", ".parquet")
_SEPARATOR = "; "
# How the header of every output ends, with a zero before each name. ID columns come first.
_RESULTS = re.compile(
    r"\0label((\0(probability|expected_loss)_[^\0]*)+|\0low\0high)\0cost\0bought\0flags"
    r"(\0(referred|rounds|latency|next_round|next_round_cost))*\Z"
)


def decision_columns(
    spec: ProblemSpec, decisions: Decisions, undecided: Any = None
) -> dict[str, Any]:
    """The label, and what is believed of it, are left empty on `undecided` rows."""
    labels = decisions.labels
    labels = labels.astype(str) if labels.dtype == object else labels
    flags = [
        _SEPARATOR.join(f"{column}: {flag}" for column, flag in row.items()) if row else ""
        for row in decisions.flags
    ]
    intervals = decisions.intervals
    ends = {} if intervals is None else {"low": intervals[:, 0], "high": intervals[:, 1]}
    name, beliefs = "probability", decisions.probabilities
    if decisions.expected_losses is not None:
        name, beliefs = "expected_loss", decisions.expected_losses
    # These come last, and only for the problems that have them.
    later = {}
    if spec.rule.may_refer:
        later["referred"] = pa.array(decisions.referred, mask=undecided)
    if spec.counts_rounds and decisions.rounds is not None:
        later["rounds"] = decisions.rounds
    if decisions.latencies is not None:
        later["latency"] = _tidy(decisions.latencies)
    return {
        "label": pa.array(labels, mask=undecided),
        **{
            f"{name}_{label}": pa.array(column, mask=undecided)
            for label, column in zip(decisions.classes, beliefs.T, strict=True)
        },
        **{side: pa.array(end, mask=undecided) for side, end in ends.items()},
        "cost": _tidy(decisions.costs),
        "bought": _listed(decisions.features, decisions.fetched),
        "flags": pa.array(flags, pa.string()),
        **later,
    }


def order_columns(spec: ProblemSpec, orders: Orders) -> dict[str, Any]:
    names, decided = spec.prices.names, orders.features == STOP
    columns = {
        "next": pa.array(names).take(pa.array(orders.features, mask=decided)),
        "next_cost": pa.array(_tidy(orders.prices), mask=decided),
        **decision_columns(spec, orders.decisions, ~decided),
    }
    if spec.counts_rounds:
        columns["next_round"] = pc.if_else(decided, None, _listed(names, orders.rounds))
        columns["next_round_cost"] = pa.array(_tidy(orders.round_costs), mask=decided)
    return columns


def _listed(names: list[str], features: Ints) -> Any:
    """A text for each row of `features`, with their names in order. STOP is left out."""
    is_named = features != STOP
    ends = np.append(0, is_named.sum(axis=1).cumsum())
    lists = pa.ListArray.from_arrays(ends, pa.array(names).take(features[is_named]))
    return pc.binary_join(lists, _SEPARATOR)


def with_ids(ids: Mapping[str, Any], columns: Mapping[str, Any]) -> Any:
    """A table with the ID columns first. One that shares a result's name gets `input_` before."""
    table = {}
    for name, cells in ids.items():
        heading = name
        while heading in columns or (heading != name and heading in ids):
            heading = f"input_{heading}"
        table[heading] = cells
    return pa.table({**table, **columns})


def check_destination(out: str, rows: str, overwrite: bool) -> Path:
    """`rows` is the input, which not even `overwrite` gives up."""
    path = Path(out).expanduser()
    if "://" in out or path.suffix.lower() not in _SUFFIXES:
        raise CwcfError(f"--out must be a local file that ends in {', '.join(_SUFFIXES)}.")
    source, target = (Path(os.path.realpath(RunFolder(name).uri)) for name in (rows, out))
    if target == source:
        raise CwcfError(f"--out would overwrite {out}, which is being read. Name a new file.")
    if path.suffix.lower() == ".parquet" and target.is_relative_to(source):
        raise CwcfError(f"--out would become part of {source}, which is being read.")
    return Path(destination(out, "an output of `cwcf predict`", _holds_results, overwrite).uri)


def _holds_results(file: RunFolder) -> bool:
    """One to which somebody has added a column, such as the true labels, is now theirs."""
    try:
        with Path(file.uri).open("rb") as stream:
            if stream.read(4) == b"PAR1":
                names = pyarrow.parquet.read_schema(stream).names
            else:
                stream.seek(0)
                line = stream.readline(1 << 20).decode("utf-8-sig", "replace")
                names = next(csv.reader([line], delimiter="\t" if "\t" in line else ","))
    except (OSError, csv.Error, pa.ArrowException):
        return False
    return bool(_RESULTS.search("\0".join(["", *names])))


def write_tables(path: Path, suffix: str, tables: Iterator[Any]) -> None:
    """Write tables of one schema. The file appears only when it is whole."""
    first = next(tables)
    try:
        with replacing(path) as file, _writer(file, suffix, first.schema) as writer:
            for table in chain([first], tables):
                writer.write_table(table)
    except OSError as error:
        raise CwcfError(f"Can't write {path}: {error.strerror or error}.") from None


def _writer(file: Any, suffix: str, schema: Any) -> Any:
    if suffix == ".parquet":
        return pyarrow.parquet.ParquetWriter(file, schema)
    options = pyarrow.csv.WriteOptions(delimiter="," if suffix == ".csv" else "\t")
    return pyarrow.csv.CSVWriter(file, schema, write_options=options)


def for_spreadsheet(table: Any) -> Any:
    columns = [
        _for_cells(column.combine_chunks()) if column.type == pa.string() else column
        for column in table.columns
    ]
    return pa.table(columns, names=[for_cell(name) for name in table.column_names])


def _for_cells(texts: Any) -> Any:
    """No formula starts with a letter or a digit, so most cells need no closer look."""
    doubtful = pc.match_substring_regex(texts, r"^[^\pL\pN]")
    safe = [for_cell(text) for text in texts.filter(doubtful).to_pylist()]
    return pc.replace_with_mask(texts, doubtful, pa.array(safe, pa.string()))


def _tidy(costs: Any) -> Any:
    """Twelve digits, so that prices of 0.1 and 0.2 add up to 0.3."""
    distinct, index = np.unique(costs, return_inverse=True)
    return np.array([float(f"{cost:.12g}") for cost in distinct])[index]
