"""A table's remaining columns as features."""

import re
from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from cwcf_ray.core.arrays import Floats, Ints
from cwcf_ray.core.errors import CwcfError
from cwcf_ray.core.text import joined, listed
from cwcf_ray.data.cells import kinds
from cwcf_ray.data.cells.codes import code_text, find_codes
from cwcf_ray.data.cells.spellings import as_text, split_names, split_pair
from cwcf_ray.data.cells.table import Table
from cwcf_ray.data.cells.values import takes_numbers
from cwcf_ray.data.prepare.partition import PARTS
from cwcf_ray.data.schema import MOST_COLUMNS, Column
from cwcf_ray.settings.problem import TableSettings

DATE, IGNORED = "a date", "ignored"


def read_features(
    table: Table, train: Ints, settings: TableSettings, left_out: dict[str, str]
) -> tuple[list[Column], Floats]:
    """The columns, and their values as columns x rows. Other columns are added to `left_out`."""
    for name in find_all(table, settings.ignore):
        left_out.setdefault(name, IGNORED)
    numeric, categorical = find_all(table, settings.numeric), find_all(table, settings.categorical)
    if both := [name for name in numeric if name in categorical]:
        raise CwcfError(f"Column {both[0]!r} can't be both --numeric and --categorical.")
    names = [name for name in table.names if name not in left_out]
    if len(names) > MOST_COLUMNS:
        raise CwcfError(
            f"There are {len(names):,} feature columns, and the limit is {MOST_COLUMNS:,}."
        )
    everywhere, by_column = missing_codes(table, settings)
    columns: list[Column] = []
    coded: dict[str, list[str]] = {}
    values = np.empty((len(names), len(table)), np.float32)
    for name in names:
        codes = (*everywhere, *by_column.get(name, ()))
        column = Column(
            name=name, missing_codes=codes, stray_text=settings.stray_text, quantity="plain"
        )
        kind = kinds.detect_kind(table, column, settings.date_format)
        if name not in numeric and name not in categorical:
            reason = DATE if kind == "date" else _why_not_a_feature(table, name)
            if reason:
                left_out[name] = reason
                continue
        if name in categorical or (kind == "categorical" and name not in numeric):
            stated = name in categorical
            column, numbers = kinds.read_categorical(
                table, column, train, settings.not_missing, stated
            )
        elif kind == "date":
            column, numbers = kinds.read_dates(table, column, settings.date_format)
        else:
            column, numbers = kinds.read_numeric(table, column)
        found = find_codes(numbers, settings.not_missing) if takes_numbers(column) else []
        for code in found:
            coded.setdefault(code_text(code), []).append(name)
        if found and not np.isnan(numbers).any():
            every = (*column.missing_codes, *map(code_text, found))
            column = column.model_copy(update={"missing_codes": every, "blank_is_result": True})
            numbers, found = np.where(np.isin(numbers, found), np.nan, numbers), []
        if column.kind == "numeric":
            column = _with_range(table, column, numbers[train], found)
        values[len(columns)] = numbers - column.offset if column.offset else numbers
        columns.append(column)
    for text, own in coded.items():
        table.origin.note(
            f"{text} can't be a value of {listed(own)}, so it was read as missing: a result that "
            f"a purchase can return. If it is real, pass --not-missing={text}"
        )
    if not columns:
        others = joined([f"{name!r} is {what}" for name, what in left_out.items()], 6)
        why = f": {others}." if len(left_out) > 1 else f".{table.hint('')}"
        raise CwcfError(f"There is no feature in {table.origin.name}{why}")
    return columns, values[: len(columns)]


def find_all(table: Table, wanted: Sequence[str]) -> list[str]:
    return [table.find(name, by_position=True) for name in split_names(wanted, table.names)]


def missing_codes(table: Table, settings: TableSettings) -> tuple[list[str], dict[str, list[str]]]:
    """The codes for every feature, and those for one column."""
    everywhere: list[str] = []
    by_column: dict[str, list[str]] = {}
    for entry in settings.missing:
        name, code = split_pair(entry, table.names)
        if name.strip("<>"):
            by_column.setdefault(table.find(name, by_position=True), []).append(as_text(code))
        else:
            everywhere.append(as_text(entry))
    return everywhere, by_column


def _why_not_a_feature(table: Table, name: str) -> str | None:
    origin, cells = table.origin, table.column(name)
    is_margin = name in origin.nameless and (origin.has_header or name == table.names[-1])
    if is_margin and not table.is_filled(name):
        return "empty"
    unnamed = origin.has_header and (name in origin.nameless or name == "Unnamed: 0")
    if unnamed and name == table.names[0] and len(pc.unique(cells)) == len(cells):
        origin.note(
            "The first column has no name and no repeats, so it was left out as an index. "
            "If it is a feature, name it."
        )
        return "an index"
    if pa.types.is_string(cells.type) and re.match(r"\s*[tvd]", cells[0].as_py() or "", re.I):
        parts = {PARTS.get(as_text(text).lower()) for text in pc.unique(cells)[:20].to_pylist()}
        if None not in parts and len(parts) > 1 and 0 in parts:
            origin.note(
                f"Column {name!r} names splits, so it is not a feature. "
                f"To split by it, pass --split-column {name}"
            )
            return "a split column that is not used"
    return None


def _offset(table: Table, name: str, numbers: Floats) -> float:
    """A middle value, if float32 would round different numbers alike unless it is taken away."""
    numbers = numbers[~blank] if (blank := np.isnan(numbers)).any() else numbers
    sample = np.unique(numbers[:: len(numbers) // 1000 + 1])
    middle = float(sample[len(sample) // 2]) if len(sample) else 0.0
    step = float(np.spacing(np.float32(abs(middle))))
    is_coarse = middle and np.median(np.abs(sample - middle)) < 1000 * step
    if not is_coarse and step <= 1:
        return 0.0
    distinct = np.unique(numbers)
    # 0.1 + 0.2 is not another number than 0.3.
    count = 1 + (np.diff(distinct) >= min(1, 1e-12 * abs(middle))).sum()
    before, after = (len(np.unique((distinct - at).astype(np.float32))) for at in (0, middle))
    helps = before < min(count, after) and (is_coarse or after == len(distinct))
    too_long = abs(middle) > 2**53 and np.ptp(distinct) < 1000 * np.spacing(abs(middle))
    if too_long or (after if helps else before) < min(0.9 * count, 1000):
        table.origin.note(
            f"Some numbers in column {name!r} have too many digits to be told apart. "
            "Take away what they share, or if they are codes, pass --categorical."
        )
    return middle if helps else 0.0


def _with_range(table: Table, column: Column, train: Floats, codes: list[float]) -> Column:
    """With the offset and the range of the training rows' numbers, codes aside."""
    train = train[~np.isin(train, codes)] if codes else train
    offset = _offset(table, column.name, train)
    rules: dict[str, Any] = {"offset": offset, "result_codes": tuple(c - offset for c in codes)}
    ends = (end.reduce(train, initial=np.nan) for end in (np.fmin, np.fmax))
    low, high = (float(np.float32(end - offset)) for end in ends)
    if not np.isnan(low):
        has_fractions = (low, high) == (0, 1) and bool(((train > 0) & (train < 1)).any())
        rules |= {"low": low, "high": high, "has_fractions": has_fractions}
    return column.model_copy(update=rules)
