"""From what a caller answers about a feature to the values that a policy reads."""

import enum
import math
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from cwcf_ray.core.errors import CwcfError
from cwcf_ray.data.cells.values import convert
from cwcf_ray.data.schema import Column
from cwcf_ray.problem.problem import ProblemSpec
from cwcf_ray.settings.base import suggestion


class _Unavailable(enum.Enum):
    UNAVAILABLE = enum.auto()


# The answer for a feature that can't be had. It costs nothing, and the policy goes on without it.
UNAVAILABLE = _Unavailable.UNAVAILABLE


class FetchError(CwcfError):
    """`fetch` raised, or gave a value that can't be read. `progress.run(fetch)` carries on."""

    # The `Case` or `Batch`, with all that was paid for.
    progress: Any
    feature: str
    # What `fetch` returned, if it did.
    answer: Any

    @classmethod
    def of(cls, cause: Exception, progress: Any, feature: str, answer: Any) -> "FetchError":
        error = cls(f"Fetching {feature!r} failed: {type(cause).__name__}: {cause}")
        if answer is not None and isinstance(cause, CwcfError):
            error.args = cause.args
        error.progress, error.feature, error.answer = progress, feature, answer
        return error


class FeatureReader:
    """Reads answers about one feature by the rules that training stored."""

    def __init__(self, spec: ProblemSpec, index: int) -> None:
        feature = spec.prices.features[index]
        self.index = index
        self.name = feature.name
        self.free = feature.cost == 0
        self.positions = list(feature.columns)
        self.columns = [spec.schema.columns[position] for position in self.positions]
        self.column_names = [column.name for column in self.columns]
        self.missing_is_unavailable = all(c.missing_is_unavailable for c in self.columns)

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
        self.all = [FeatureReader(spec, index) for index in range(len(spec.prices))]
        self.free = [reader for reader in self.all if reader.free]
        self._by_name = {reader.name: reader for reader in self.all}
        self._by_column = {name: reader for reader in self.all for name in reader.column_names}

    def named(self, name: str) -> FeatureReader:
        if name in self._by_name:
            return self._by_name[name]
        if name in self._by_column:
            bundle = self._by_column[name].name
            raise CwcfError(f"{name!r} is bought as part of {bundle!r}. Name that instead.")
        hint = suggestion(str(name), list(self._by_name))
        raise CwcfError(f"This policy has no feature {name!r}.{hint}")

    def several(self, names: Iterable[str] | None) -> list[FeatureReader]:
        if names is None:
            return []
        return [self.named(name) for name in ([names] if isinstance(names, str) else names)]

    def gather(self, known: Mapping[str, Any]) -> dict[FeatureReader, Any]:
        """Answers by feature. A bundle's columns may come under their own names."""
        answers: dict[FeatureReader, Any] = {}
        for name in names_in(known):
            if name in self._by_name or name not in self._by_column:
                answers[self.named(name)] = known[name]
            else:
                answers.setdefault(self._by_column[name], {})[name] = known[name]
        return answers


def names_in(named: Any) -> list[str]:
    """The names in a mapping, a pandas row, or a pandas, Polars or Arrow table."""
    if hasattr(named, "keys"):
        return list(named.keys())
    if not hasattr(named, "columns"):
        raise CwcfError(f"Values must come by name, not as a {type(named).__name__}.")
    return list(getattr(named, "column_names", named.columns))
