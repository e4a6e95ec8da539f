"""A `fetch` for values that the caller holds in a row or a table."""

from collections.abc import Callable, Mapping, Sized
from functools import cache
from typing import Any

import numpy as np

from cwcf_ray.core.arrays import Ints
from cwcf_ray.core.errors import CwcfError
from cwcf_ray.core.text import listed, suggestion
from cwcf_ray.data.cells.spellings import match_name
from cwcf_ray.serving.cases.charges import Billed
from cwcf_ray.serving.cases.limits import LoadedPolicy
from cwcf_ray.serving.cases.named import Named, by_name, by_position, find_names, one_row
from cwcf_ray.serving.cases.readers import UNAVAILABLE, FeatureReader, billed, by_row

_ABSENT: Any = object()


def source_of(fetch: Any) -> Any:
    """A row's own `get` stands for the row, as its None for an absent name would be a blank."""
    if getattr(fetch, "__name__", None) != "get":
        return fetch
    owner = getattr(fetch, "__self__", None)
    # A database's client may have `keys` and `get` too, but it has no length.
    is_row = isinstance(owner, Sized) and hasattr(owner, "keys") and hasattr(owner, "__getitem__")
    return owner if is_row else fetch


def from_row(policy: LoadedPolicy, source: Any) -> Callable[[str], Any]:
    is_bare = isinstance(source, list | tuple | np.ndarray) and find_names(source) is None
    row = _placed(policy, source) if is_bare else one_row(source)
    return lambda feature: _answer(policy, policy.readers.named(feature), row)


def from_table(policy: LoadedPolicy, source: Any, count: int) -> Callable[[str, Ints], Any]:
    if count_rows(source) not in (None, count):
        raise CwcfError(f"The table has {count_rows(source):,} rows, not {count:,}.")
    if isinstance(source, list | tuple):
        return lambda feature, rows: [_in_row(policy, source, at, feature) for at in rows.tolist()]
    is_bare = isinstance(source, np.ndarray) and source.ndim == 2
    table = _placed(policy, source.T) if is_bare else by_name(source)

    @cache
    def entries(feature: str) -> Any:
        reader = policy.readers.named(feature)
        whole, columns = _look_up(policy, reader, table)
        if whole is UNAVAILABLE:
            return [whole] * count
        forms = [by_row(reader, form, count) for form in (whole, columns) if form is not _ABSENT]
        if len(forms) == 1:
            return billed(reader, forms[0], table)
        return billed(reader, [_either(reader, *pair) for pair in zip(*forms, strict=True)], table)

    def fetch(feature: str, rows: Ints) -> Any:
        every = entries(feature)
        return every[rows] if isinstance(every, np.ndarray) else [every[at] for at in rows.tolist()]

    return fetch


def count_rows(source: Any) -> int | None:
    """None for a function, and for a mapping with no column to go by."""
    if isinstance(source, Mapping):
        first = by_position(next(iter(source.values()), None))
        return len(first) if isinstance(first, list | tuple | np.ndarray) else None
    return len(source) if isinstance(source, Sized) and not callable(source) else None


def _in_row(policy: LoadedPolicy, rows: Any, at: int, feature: str) -> Any:
    try:
        return from_row(policy, rows[at])(feature)
    except CwcfError as error:
        raise CwcfError(f"Row {at}: {error}") from None


def _answer(policy: LoadedPolicy, reader: FeatureReader, row: Named) -> Any:
    whole, columns = _look_up(policy, reader, row)
    if whole is _ABSENT or columns is _ABSENT:
        answer = whole if columns is _ABSENT else columns
    else:
        answer = _either(reader, whole, columns)
    column = reader.cost_column
    return Billed(answer, row[column]) if column and column in row else answer


def _look_up(policy: LoadedPolicy, reader: FeatureReader, source: Named) -> tuple[Any, Any]:
    """What is there under the feature's own name, and under its columns' names."""
    wanted, is_named = reader.column_names, reader.name in source
    if is_named and wanted == [reader.name]:
        return source[reader.name], _ABSENT
    found = {name: name for name in wanted if name in source}
    if len(found) < len(wanted):
        # As in a file, case and spacing may differ.
        spare = [name for name in source if name not in policy.readers]
        close = {name: match_name(name, spare) for name in wanted if name not in found}
        found |= {name: spelt for name, spelt in close.items() if spelt is not None}
        if absent := [name for name in wanted if name not in found]:
            if is_named:
                return source[reader.name], _ABSENT
            bundle = "" if wanted == [reader.name] else f", which {reader.name!r} needs"
            raise CwcfError(
                f"There is no value named {listed(absent)}{bundle}.{suggestion(absent[0], spare)} "
                "Give None for a blank, or name the feature in `unavailable`."
            )
    columns = {name: source[spelt] for name, spelt in found.items()}
    return source[reader.name] if is_named else _ABSENT, columns


def _either(reader: FeatureReader, whole: Any, columns: Any) -> Any:
    """Of a feature that is there in both forms."""
    if whole is UNAVAILABLE:
        return whole
    try:
        values = reader.read(whole)
    except CwcfError:
        # Some other column has the bundle's name.
        return columns
    if not np.array_equal(values or [], reader.read(columns) or [], equal_nan=True):
        raise CwcfError(f"Feature {reader.name!r} has one value whole, and another by column.")
    return columns


def _placed(policy: LoadedPolicy, values: Any) -> Named:
    """Values go by position only if training's had no names either."""
    schema = policy.agent.spec.schema
    if not schema.positions:
        return by_name(values)
    names = [name for name in schema.positions if name != schema.label]
    names = list(schema.positions) if len(values) == len(schema.positions) else names
    if len(values) != len(names):
        raise CwcfError(f"A row needs training's {len(names):,} values, not {len(values):,}.")
    return Named(names, lambda name: values[names.index(name)])
