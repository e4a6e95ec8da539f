"""From what a caller answers about a feature for many rows to the values that a policy reads."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from cwcf_ray.core.arrays import Bools, Floats
from cwcf_ray.core.errors import CwcfError
from cwcf_ray.data.cells.values import keeping_nulls
from cwcf_ray.serving.answers import UNAVAILABLE, FeatureReader, names_in


@dataclass
class BatchAnswer:
    # Rows x the feature's columns.
    values: Floats
    unavailable: Bools
    # Why the value at a position can't be read.
    refusals: dict[int, str]


def read_many(reader: FeatureReader, answer: Any, count: int) -> BatchAnswer:
    """Read an answer for each of `count` rows. A bundle's may also be a sequence by column name."""
    result = BatchAnswer(
        np.full((count, len(reader.columns)), np.nan, np.float32), np.zeros(count, bool), {}
    )
    if answer is UNAVAILABLE:
        result.unavailable[:] = True
        return result
    entries = _by_row(reader, answer, count)
    left = np.ones(count, bool)
    if _holds_plain_numbers(reader, entries):
        with np.errstate(over="ignore"):
            result.values[:] = entries.reshape(result.values.shape)
        left[:] = ~np.isfinite(result.values).all(axis=1)
    for position in np.flatnonzero(left).tolist():
        try:
            values = reader.read(entries[position])
        except CwcfError as error:
            result.refusals[position] = str(error)
            continue
        result.unavailable[position] = values is None
        result.values[position] = np.nan if values is None else values
    return result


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
    answer = keeping_nulls(answer)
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
            column.kind == "numeric" and not column.missing_codes and column.date_format is None
            for column in reader.columns
        )
    )
