"""From what a caller answers about a feature to the values that a policy reads."""

import enum
import math
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, Self

import numpy as np

from cwcf_ray.core.arrays import Bools, Floats
from cwcf_ray.core.errors import CwcfError
from cwcf_ray.core.text import shorten, suggestion
from cwcf_ray.data.cells.spellings import clean_text
from cwcf_ray.data.cells.values import convert, takes_numbers
from cwcf_ray.data.schema import UNSEEN, Column
from cwcf_ray.problem.problem import ProblemSpec
from cwcf_ray.serving.cases.charges import Billed, charge_of, read_charge, with_charge
from cwcf_ray.serving.cases.named import by_name, by_position, find_names, one_row


class _Unavailable(enum.Enum):
    UNAVAILABLE = enum.auto()


# The answer for a feature that can't be had. It costs nothing, and the policy goes on without it.
UNAVAILABLE = _Unavailable.UNAVAILABLE
# The usual answers, which need no search for names.
_NAMELESS = {float, int, bool, str, type(None), list, tuple, np.float32, np.float64, np.int64}


class Unseen(float):
    """The code of a category that training never saw. It keeps the name, for a log."""

    text: str

    def __new__(cls, raw: Any) -> Self:
        code = super().__new__(cls, UNSEEN)
        code.text = clean_text(raw)
        return code


class FeatureReader:
    """Reads answers about one feature by the rules that training stored."""

    def __init__(self, spec: ProblemSpec, index: int, is_marked: bool, may_be_empty: bool) -> None:
        feature = spec.prices.features[index]
        self.index = index
        self.name = feature.name
        self.free = feature.is_free
        self.cost_column = feature.cost_column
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
        if self.cost_column:
            return self._read_with_charge(answer, self.cost_column)
        return self._read(answer)

    def _read(self, answer: Any) -> list[float] | None:
        if answer is UNAVAILABLE:
            return None
        values = list(map(self._convert, self.columns, self.split(answer)))
        if self.missing_is_unavailable and all(map(math.isnan, values)):
            return None
        return values

    def _read_with_charge(self, answer: Any, column: str) -> list[float] | None:
        if isinstance(answer, Billed):
            charge, answer = answer.charge, answer.answer
        else:
            charge = one_row(answer)[column] if column in (find_names(answer) or ()) else None
        values = self._read(answer)
        return values and with_charge(values, read_charge(column, charge))

    def split(self, answer: Any) -> Sequence[Any]:
        """A bundle's answer is a row by column name, or a sequence in the columns' order."""
        if type(answer) not in _NAMELESS and (named := find_names(answer)) is not None:
            absent = [name for name in self.column_names if name not in named]
            if not absent:
                return list(map(one_row(answer).__getitem__, self.column_names))
            # A named tuple whose names are all its own is only a sequence.
            if not isinstance(answer, tuple) or len(absent) < len(self.columns):
                raise CwcfError(f"The answer for {self.name!r} lacks its column {absent[0]!r}.")
        if len(self.columns) == 1 or answer is None:
            return [answer] * len(self.columns)
        if isinstance(answer, list | tuple | np.ndarray) and len(answer) == len(self.columns):
            return list(answer)
        names = ", ".join(map(repr, self.column_names))
        raise CwcfError(f"Feature {self.name!r} needs a value for each of {names}.")

    def _convert(self, column: Column, raw: Any) -> float:
        try:
            value = convert(column, raw)
        except CwcfError as error:
            if column.name == self.name:
                raise
            raise CwcfError(f"Feature {self.name!r}: {error}") from None
        return Unseen(raw) if value == UNSEEN and column.kind == "categorical" else value


class Readers:
    """A policy's features, by position and by name."""

    def __init__(self, spec: ProblemSpec) -> None:
        blank = np.full((1, len(spec.schema.columns)), np.nan)
        readings = np.vstack([spec.unavailable(blank), spec.empty(blank)]).T.tolist()
        self.all = [FeatureReader(spec, at, *own) for at, own in enumerate(readings)]
        self.free = [reader for reader in self.all if reader.free]
        self._by_name = {reader.name: reader for reader in self.all}
        self._by_cost_column = {r.cost_column: r for r in self.all if r.cost_column}
        self._by_column = {name: reader for reader in self.all for name in reader.column_names}

    def __contains__(self, name: str) -> bool:
        """Whether a feature or a column has this name."""
        return name in self._by_name or name in self._by_column

    def named(self, name: str) -> FeatureReader:
        # A frame's columns may be named by numbers.
        name = str(name)
        if name in self._by_name:
            return self._by_name[name]
        if name in self._by_column:
            bundle = self._by_column[name].name
            raise CwcfError(f"{name!r} is bought as part of {bundle!r}. Name that instead.")
        name = shorten(name, 200)
        hint = suggestion(name, list(self._by_name))
        raise CwcfError(f"This policy has no feature {name!r}.{hint}")

    def several(self, names: Iterable[str] | None) -> list[FeatureReader]:
        if names is None:
            return []
        return [self.named(name) for name in ([names] if isinstance(names, str) else names)]

    def gather(self, known: Mapping[str, Any], *, bought: bool = False) -> dict[FeatureReader, Any]:
        """Answers by feature. A bundle's columns may come under their own names.

        Charges count only for what was `bought`.
        """
        charges: dict[FeatureReader, Any] = {}
        answers: dict[FeatureReader, Any] = {}
        bundles: dict[FeatureReader, dict[str, Any]] = {}
        for name, given in by_name(known).items():
            if name in self._by_cost_column and name not in self._by_name:
                charges[self._by_cost_column[name]] = given
                continue
            if name in self._by_name or name not in self._by_column:
                reader, answer = self.named(name), given
            else:
                reader = self._by_column[name]
                answer = bundles.setdefault(reader, {})
                answer[name] = given
            if answers.setdefault(reader, answer) is not answer:
                raise CwcfError(f"Feature {reader.name!r} is given both whole and by column.")
        for reader, charge in charges.items() if bought else ():
            if reader in answers:
                answers[reader] = Billed(answers[reader], charge)
            elif charge is not None:
                raise CwcfError(f"There is a charge for {reader.name!r}, but no value.")
        return answers


def read_many(
    reader: FeatureReader, answer: Any, count: int
) -> tuple[Floats, Floats, Bools, dict[int, str]]:
    """Read an answer for each of `count` rows. A bundle's may also be a sequence by column name.

    Returns rows x the feature's columns, any charges, where it is unavailable, and why any row
    can't be read.
    """
    values = np.full((count, len(reader.columns)), np.nan, np.float32)
    charges = np.full(count, np.nan)
    unavailable, refusals = np.full(count, answer is UNAVAILABLE), dict[int, str]()
    if answer is UNAVAILABLE:
        return values, charges, unavailable, refusals
    entries = by_row(reader, answer, count)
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
        if (charge := charge_of(read)) is not None:
            charges[position] = charge
    return values, charges, unavailable, refusals


def by_row(reader: FeatureReader, answer: Any, count: int) -> Any:
    """A list or an array of each row's answer."""
    if not (isinstance(answer, Mapping) or hasattr(answer, "columns")):
        return _sequence(reader, answer, count)
    return billed(reader, _by_columns(reader, answer, count), by_name(answer))


def billed(reader: FeatureReader, entries: Any, table: Mapping[str, Any]) -> Any:
    """Each row's answer with its charge, if the table has the feature's cost column."""
    if reader.cost_column is None or reader.cost_column not in table:
        return entries
    charges = _sequence(reader, table[reader.cost_column], len(entries))
    return list(map(Billed, entries, charges))


def _by_columns(reader: FeatureReader, answer: Any, count: int) -> Any:
    parts = [_sequence(reader, part, count) for part in reader.split(by_name(answer))]
    if len(parts) == 1:
        return parts[0]
    if all(isinstance(part, np.ndarray) and part.dtype == parts[0].dtype for part in parts):
        return np.column_stack(parts)
    return list(zip(*parts, strict=True))


def _sequence(reader: FeatureReader, answer: Any, count: int) -> Any:
    answer = by_position(answer)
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
