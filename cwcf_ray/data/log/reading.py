"""A log's folder as a table, with one row for each case."""

import json
import os
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import islice
from pathlib import Path
from typing import Annotated, Any, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pydantic import AwareDatetime, Field, TypeAdapter, ValidationError

from cwcf_ray.core.arrays import Bools, Floats, Ints
from cwcf_ray.core.errors import CwcfError
from cwcf_ray.core.formats import LOG
from cwcf_ray.core.text import counted, listed
from cwcf_ray.data.io.in_memory import as_cells
from cwcf_ray.data.log import format
from cwcf_ray.data.log.format import Features, Record
from cwcf_ray.data.log.format import is_log as is_log

_MARKS = ("known", "bought", "extra", "empty", "failed", "unavailable")
_CASES = {
    "id": pa.string(),
    "time": pa.timestamp("us", "UTC"),
    "policy": pa.string(),
    # As the policy's answers are: text, truth values or numbers.
    "label": None,
    "referred": pa.bool_(),
    "cost": pa.float64(),
    "explore_cost": pa.float64(),
    "explored": pa.bool_(),
    "explore_chance": pa.float64(),
    "hard_budget": pa.float64(),
    "weight": pa.float64(),
    "prices": pa.map_(pa.string(), pa.float64()),
    "charges": pa.map_(pa.string(), pa.float64()),
    "rounds": pa.int64(),
    "latency": pa.float64(),
}
_CHUNK = 10_000


class _Line(Record):
    version: Annotated[int, Field(le=LOG.version)]
    time: AwareDatetime


_LINE = TypeAdapter(_Line)


@dataclass(frozen=True)
class Log:
    """In order of time. The masks are rows x features, and named as a record's lists are."""

    folder: Path
    # How messages name it.
    name: str
    features: dict[str, tuple[str, ...]]
    # Each case's id, time, policy, answer, cost and exploration.
    cases: pa.Table
    # By column. Null is either not ordered or empty, which the masks tell apart.
    values: pa.Table
    known: Bools
    bought: Bools
    extra: Bools
    empty: Bools
    failed: Bools
    unavailable: Bools
    notes: list[str]

    def __len__(self) -> int:
        return len(self.cases)

    def take(self, rows: Ints | Bools) -> Self:
        rows = np.arange(len(self))[rows]
        masks = {mark: getattr(self, mark)[rows] for mark in _MARKS}
        return replace(self, cases=self.cases.take(rows), values=self.values.take(rows), **masks)

    def for_features(self, features: Features) -> Self:
        """With just a policy's features, in its order. One that the log lacks was never ordered."""
        advice = "Use a policy that was trained on the log's features."
        format.check_features(self.name, self.features, features, advice)
        places = {name: at for at, name in enumerate(self.features)}
        order = [places.get(name, -1) for name in features]
        masks: dict[str, Any] = {
            m: np.pad(getattr(self, m), ((0, 0), (0, 1)))[:, order] for m in _MARKS
        }
        own = {name: tuple(columns) for name, columns in features.items()}
        cells = dict(zip(self.values.column_names, self.values.columns, strict=True))
        return replace(self, features=own, values=_values(own, cells, len(self)), **masks)

    def prices(self) -> Floats:
        """Rows x features: each case's own prices, and NaN for the list's."""
        prices, own = np.full(self.known.shape, np.nan), self.cases["prices"].combine_chunks()
        places = pc.index_in(own.keys, pa.array(list(self.features), pa.string()))
        rows = np.repeat(np.arange(len(self)), np.diff(own.offsets))
        kept = places.is_valid().to_numpy(zero_copy_only=False)
        prices[rows[kept], places.drop_null().to_numpy()] = own.items.to_numpy()[kept]
        return prices

    def charges(self) -> dict[str, pa.Array]:
        """By cost column: the real charges, and null where none was reported."""
        own = self.cases["charges"].combine_chunks()
        return {name: pc.map_lookup(own, name, "first") for name in own.keys.unique().to_pylist()}

    def policy_file(self, fingerprint: str) -> Path | None:
        files = (self.folder / format.POLICIES).glob("*.safetensors")
        return next((file for file in files if file.stem == fingerprint), None)


def read_log(source: str | os.PathLike[str]) -> Log:
    """Of records with one id, the last counts. What can't be read is left out, with a note."""
    folder, name, notes = format.local_folder(source), repr(os.fspath(source)), list[str]()
    try:
        features = format.described_features(folder)
        records = (r for path in sorted(folder.glob(format.RECORDS)) for r in _records(path, notes))
        chunks = [_Chunk(part, features) for part in iter(lambda: [*islice(records, _CHUNK)], [])]
    except OSError as error:
        raise CwcfError(f"Can't read the log {name}: {error.strerror}.") from None
    if not chunks:
        raise CwcfError(" ".join([f"The log {name} has no finished case yet.", *notes[:1]]))
    cases = pa.table({field: _joined([c.cases[field] for c in chunks]) for field in _CASES})
    cells = {
        column: _joined([chunk.cells.get(column, pa.nulls(chunk.rows)) for chunk in chunks])
        for columns in features.values()
        for column in columns
    }
    masks = {m: np.vstack([chunk.mask(m, len(features)) for chunk in chunks]) for m in _MARKS}
    values = _values(features, cells, len(cases))
    log = Log(folder, name, features, cases, values, notes=notes, **masks)
    contents = np.concatenate([chunk.contents for chunk in chunks])
    return log.take(_last_of_each(log, contents))


def _records(path: Path, notes: list[str]) -> Iterator[_Line]:
    damaged = []
    with path.open("rb") as file:
        for number, line in enumerate(file, 1):
            try:
                yield _LINE.validate_json(line)
            except ValidationError:
                _refuse_if_newer(path, line)
                if not line.endswith(b"\n"):
                    notes.append(
                        f"The last record of {str(path)!r} is half written, and was left out. "
                        "The records before it are whole. "
                        "If the log is still being written, read it again later."
                    )
                elif line.strip():
                    damaged.append(number)
    if damaged:
        notes.append(
            f"Left out {counted(len(damaged), 'line')} of {str(path)!r} that can't be read as a "
            f"record: {listed(damaged)}. "
            "To count those cases, restore the file from a copy."
        )


def _refuse_if_newer(path: Path, line: bytes) -> None:
    version = 0
    with suppress(ValueError, LookupError, TypeError, OverflowError, RecursionError):
        version = int(json.loads(line)["version"])
    with LOG.reading(repr(str(path))) as checked:
        checked({"version": version})


class _Chunk:
    """Some records as columns, which take far less memory. It adds to `features` as it reads."""

    def __init__(self, records: Sequence[Any], features: dict[str, tuple[str, ...]]) -> None:
        self.rows = len(records)
        self.cases = {f: _array([r.get(f) for r in records], kind) for f, kind in _CASES.items()}
        self.contents = np.array([hash(frozenset(_cells(r))) for r in records], np.int64)
        cells: dict[str, list[Any]] = defaultdict(lambda: [None] * self.rows)
        for row, record in enumerate(records):
            for column, cell in _cells(record):
                cells[column][row] = cell
            for name in record["values"].keys() - features.keys():
                value = record["values"][name]
                features[name] = tuple(value) if isinstance(value, dict) else (name,)
        self.cells = {column: as_cells(own) for column, own in cells.items()}
        places = {name: at for at, name in enumerate(features)}
        self._masks = {mark: np.zeros((self.rows, len(places)), bool) for mark in _MARKS}
        for mark, mask in self._masks.items():
            pairs = [
                (at, places[f]) for at, r in enumerate(records) for f in r[mark] if f in places
            ]
            mask[tuple(np.array(pairs, np.int64).reshape(-1, 2).T)] = True

    def mask(self, mark: str, width: int) -> Bools:
        own = self._masks[mark]
        return np.pad(own, ((0, 0), (0, width - own.shape[1])))


def _cells(record: _Line) -> Iterator[tuple[str, format.Cell]]:
    for name, value in record["values"].items():
        yield from value.items() if isinstance(value, dict) else [(name, value)]


def _array(cells: list[Any], kind: pa.DataType | None) -> Any:
    return as_cells(cells) if kind is None else pa.array(cells, kind)


def _joined(parts: list[pa.Array]) -> pa.ChunkedArray:
    """Where two policies took a column for different kinds, it becomes text."""
    kinds = {part.type for part in parts} - {pa.null()}
    kind = pa.string() if len(kinds) > 1 else kinds.pop() if kinds else pa.float64()
    return pa.chunked_array([part.cast(kind) for part in parts], kind)


def _values(features: Features, cells: dict[str, Any], rows: int) -> pa.Table:
    blank = pa.nulls(rows, pa.float64())
    return pa.table({c: cells.get(c, blank) for columns in features.values() for c in columns})


def _last_of_each(log: Log, contents: Ints) -> Ints:
    """The rows to keep, in order of time. It notes the ids whose records differ in their values."""
    order = pc.sort_indices(log.cases["time"]).to_numpy().astype(np.int64)
    ids = log.cases["id"].take(order).combine_chunks().dictionary_encode()
    codes = ids.indices.fill_null(-1).to_numpy()
    last = np.full(len(ids.dictionary) + 1, -1)
    np.maximum.at(last, codes, np.arange(len(codes)))
    differs = (codes >= 0) & (contents[order] != contents[order[last[codes]]])
    if reused := ids.dictionary.take(np.unique(codes[differs])).to_pylist():
        log.notes.append(
            f"The log has records with different values under {counted(len(reused), 'id')}: "
            f"{listed(reused, 3)}. Only the last of each counts, so give each case its own id."
        )
    kept: Ints = order[(codes < 0) | (last[codes] == np.arange(len(codes)))]
    return kept
