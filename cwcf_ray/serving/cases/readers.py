"""From what a caller answers about a feature to the values that a policy reads."""

import enum
import math
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from cwcf_ray.core.arrays import Bools, Floats
from cwcf_ray.core.errors import CwcfError
from cwcf_ray.core.text import suggestion
from cwcf_ray.data.cells.values import convert, decode_arrow_category, takes_numbers
from cwcf_ray.data.schema import Column
from cwcf_ray.problem.problem import ProblemSpec


class _Unavailable(enum.Enum):
    UNAVAILABLE = enum.auto()


# The answer for a feature that can't be had. It costs nothing, and the policy goes on without it.
UNAVAILABLE = _Unavailable.UNAVAILABLE


class FeatureReader:
    """Reads answers about one feature by the rules that training stored."""

    def __init__(self, spec: ProblemSpec, index: int, is_marked: bool, may_be_empty: bool) -> None:
        feature = spec.prices.features[index]
        self.index = index
        self.name = feature.name
        self.free = feature.cost == 0
        self.latency: float = spec.prices.latencies.item(index)
        self.positions = list(feature.columns)
        self.columns = [spec.schema.columns[position] for position in self.positions]
        self.column_names = [column.name for column in self.columns]
        self.missing_is_unavailable = is_marked
        self._may_be_empty = may_be_empty

    def is_empty(self, values: list[float]) -> bool:
        """Whether what was read tells nothing. See `ProblemSpec.empty`."""
        return self._may_be_empty and math.isnan(values[0]) and all(map(math.isnan, values))

    def read(self, answer: Any) -> list[float] | None:
        """A value for each column, or None if the answer says that the feature can't be had."""
        if answer is UNAVAILABLE:
            return None
        values = list(map(self._convert, self.columns, self.split(answer)))
        if self.missing_is_unavailable and all(map(math.isnan, values)):
            return None
        return values

    def split(self, answer: Any) -> Sequence[Any]:
        """A bundle's answer is a mapping by column name, or a sequence in the columns' order."""
        if hasattr(answer, "keys"):
            absent = [name for name in self.column_names if name not in answer]
            if absent:
                raise CwcfError(f"The answer for {self.name!r} lacks its column {absent[0]!r}.")
            return [answer[name] for name in self.column_names]
        if len(self.columns) == 1 or answer is None:
            return [answer] * len(self.columns)
        if isinstance(answer, list | tuple | np.ndarray) and len(answer) == len(self.columns):
            return list(answer)
        names = ", ".join(map(repr, self.column_names))
        raise CwcfError(f"Feature {self.name!r} needs a value for each of {names}.")

    def _convert(self, column: Column, raw: Any) -> float:
        try:
            return convert(column, raw)
        except CwcfError as error:
            if column.name == self.name:
                raise
            raise CwcfError(f"Feature {self.name!r}: {error}") from None


class Readers:
    """A policy's features, by position and by name."""

    def __init__(self, spec: ProblemSpec) -> None:
        blank = np.full((1, len(spec.schema.columns)), np.nan)
        readings = np.vstack([spec.unavailable(blank), spec.empty(blank)]).T.tolist()
        self.all = [FeatureReader(spec, at, *own) for at, own in enumerate(readings)]
        self.free = [reader for reader in self.all if reader.free]
        self._by_name = {reader.name: reader for reader in self.all}
        self._by_column = {name: reader for reader in self.all for name in reader.column_names}

    def named(self, name: str) -> FeatureReader:
        # A frame's columns may be named by numbers.
        name = str(name)
        if name in self._by_name:
            return self._by_name[name]
        if name in self._by_column:
            bundle = self._by_column[name].name
            raise CwcfError(f"{name!r} is bought as part of {bundle!r}. Name that instead.")
        hint = suggestion(name, list(self._by_name))
        raise CwcfError(f"This policy has no feature {name!r}.{hint}")

    def several(self, names: Iterable[str] | None) -> list[FeatureReader]:
        if names is None:
            return []
        return [self.named(name) for name in ([names] if isinstance(names, str) else names)]

    def gather(self, known: Mapping[str, Any]) -> dict[FeatureReader, Any]:
        """Answers by feature. A bundle's columns may come under their own names."""
        answers: dict[FeatureReader, Any] = {}
        bundles: dict[FeatureReader, dict[str, Any]] = {}
        for name in names_in(known):
            if (text := str(name)) in self._by_name or text not in self._by_column:
                reader, answer = self.named(text), known[name]
            else:
                reader = self._by_column[text]
                answer = bundles.setdefault(reader, {})
                answer[text] = known[name]
            if answers.setdefault(reader, answer) is not answer:
                raise CwcfError(f"Feature {reader.name!r} is given both whole and by column.")
        return answers


def names_in(named: Any) -> list[str]:
    """The names in a mapping, a pandas row, or a pandas, Polars or Arrow table."""
    if hasattr(named, "keys"):
        return list(named.keys())
    if not hasattr(named, "columns"):
        raise CwcfError(f"Values must come by name, not as a {type(named).__name__}.")
    return list(getattr(named, "column_names", named.columns))


def read_many(
    reader: FeatureReader, answer: Any, count: int
) -> tuple[Floats, Bools, dict[int, str]]:
    """Read an answer for each of `count` rows. A bundle's may also be a sequence by column name.

    Returns rows x the feature's columns, where it is unavailable, and why any row can't be read.
    """
    values = np.full((count, len(reader.columns)), np.nan, np.float32)
    unavailable, refusals = np.full(count, answer is UNAVAILABLE), dict[int, str]()
    if answer is UNAVAILABLE:
        return values, unavailable, refusals
    entries = _by_row(reader, answer, count)
    if _holds_plain_numbers(reader, entries):
        with np.errstate(over="ignore"):
            values[:] = entries.reshape(values.shape)
    for position in np.flatnonzero(~np.isfinite(values).all(axis=1)).tolist():
        try:
            read = reader.read(entries[position])
        except CwcfError as error:
            refusals[position] = str(error)
            continue
        unavailable[position], values[position] = read is None, read or np.nan
    return values, unavailable, refusals


def _by_row(reader: FeatureReader, answer: Any, count: int) -> Any:
    if not (isinstance(answer, dict) or hasattr(answer, "columns")):
        return _sequence(reader, answer, count)
    names = names_in(answer)
    by_name = {name: answer[name] for name in reader.column_names if name in names}
    parts = [_sequence(reader, part, count) for part in reader.split(by_name)]
    if len(parts) == 1:
        return parts[0]
    if all(isinstance(part, np.ndarray) and part.dtype == parts[0].dtype for part in parts):
        return np.column_stack(parts)
    return list(zip(*parts, strict=True))


def _sequence(reader: FeatureReader, answer: Any, count: int) -> Any:
    """A list or an array, so that positions are not taken for a pandas index."""
    answer = decode_arrow_category(answer)
    if isinstance(answer, np.ma.MaskedArray):
        answer = answer.tolist()
    elif hasattr(answer, "__array__"):
        answer = np.atleast_1d(np.asarray(answer))
    if not isinstance(answer, list | tuple | np.ndarray):
        kind = type(answer).__name__
        raise CwcfError(f"Feature {reader.name!r} needs a value for each row, not a {kind}.")
    if len(answer) != count:
        raise CwcfError(f"Feature {reader.name!r} needs {count} values, not {len(answer)}.")
    return answer


def _holds_plain_numbers(reader: FeatureReader, entries: Any) -> bool:
    """Whether conversion would leave each finite entry as it is."""
    return (
        isinstance(entries, np.ndarray)
        and entries.dtype.kind in "fiu"
        and entries.size == len(entries) * len(reader.columns)
        and all(
            takes_numbers(column) and not column.missing_codes and not column.offset
            for column in reader.columns
        )
    )
