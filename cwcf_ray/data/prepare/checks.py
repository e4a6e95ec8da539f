"""Warnings about tables that will train, but mislead."""

import math
import re
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from cwcf_ray.core.arrays import Floats, Ints
from cwcf_ray.core.text import listed
from cwcf_ray.data.dataset import Dataset, Rows, strata
from cwcf_ray.data.prepare.features import DATE
from cwcf_ray.data.prepare.labels import near_duplicates
from cwcf_ray.data.schema import Column

_SAMPLE = 4_000
# Fewer rows than this show nothing.
_ENOUGH = 20
# Nor does a class with fewer than this.
_FEW = 5
_SENTINELS = {sign * (10**digits - 1) for digits in range(2, 8) for sign in (1, -1)}
_DATE_NAME = re.compile(r"(?i:(^|[\W_])(date|datetime|timestamp)($|[\W_]))|[a-z]Date($|[^a-z])")


def warnings(data: Dataset, truth: str) -> list[str]:
    sample = _balanced_sample(replace(data.train, labels=strata(data.train.labels)))
    return [
        *_dates(data),
        *_useless_columns(data, sample, truth),
        *_sentinels(data),
        *_alike_categories(data),
    ]


def _balanced_sample(rows: Rows) -> Rows:
    """Shuffled rows, with common classes thinned so that rare ones count."""
    random = np.random.default_rng(0)
    order = random.permutation(len(rows))
    labels = rows.labels[order]
    classes = np.flatnonzero(np.bincount(labels))
    most = max(_SAMPLE // len(classes), _ENOUGH)
    kept = np.concatenate([np.flatnonzero(labels == label)[:most] for label in classes])
    # In their first order, a rare class's rows would come last, and so lie together in any tie.
    return rows.take(random.permutation(order[kept]))


def _dates(data: Dataset) -> Iterator[str]:
    unused = [name for name, reason in data.left_out.items() if reason == DATE]
    if unused:
        yield f"Dates are not features unless named by --numeric, so left out: {listed(unused)}."
    used = [c.name for c in data.schema.columns if c.date_format or _DATE_NAME.search(c.name)]
    if (unused or used) and data.split_by in ("random", "group"):
        yield (
            f"The rows are dated by {listed(unused + used)} but split at random, so the policy is "
            "tested on a time that it has seen. --time-column splits in time order."
        )


def _useless_columns(data: Dataset, sample: Rows, truth: str) -> Iterator[str]:
    constant, identifiers, leaks = [], [], []
    # In few rows, one of many columns sorts the classes by chance.
    orders = math.lgamma(len(sample) + 1) - sum(map(math.lgamma, np.bincount(sample.labels) + 1))
    telling = orders > math.log(1000 * len(sample) * len(data.schema.columns))
    by_column = np.ascontiguousarray(sample.values.T)
    for at, (column, values) in enumerate(zip(data.schema.columns, by_column, strict=True)):
        if _is_constant(column, data.train.values[:, at]):
            constant.append(column.name)
        elif len(sample) >= _ENOUGH:
            if _is_identifier(column, values, len(data.train)):
                identifiers.append(column.name)
            if telling and _gives_label_away(values, sample.labels):
                leaks.append(column.name)
    if constant:
        yield (
            f"The same in every training row, so of no use: {listed(constant)}. "
            "Check the table, or pass --ignore."
        )
    if identifiers:
        yield (
            f"Different in almost every row, like an identifier: {listed(identifiers)}. "
            "Pass --ignore to leave such a column out."
        )
    if leaks:
        yield (
            f"Gives the {truth} away, almost without error: {listed(leaks)}. "
            f"If such a column is only known after the {truth}, pass --ignore."
        )


def _is_constant(column: Column, values: Floats) -> bool:
    if column.low != column.high:
        return False
    return bool(np.isnan(values).all() or (values == values[0]).all())


def _is_identifier(column: Column, values: Floats, rows: int) -> bool:
    present = values[~np.isnan(values)]
    if len(present) < _ENOUGH or column.date_format:
        return False
    if column.kind == "categorical":
        return len(column.categories) > 0.9 * rows * len(present) / len(values)
    if (present != np.round(present)).any():
        return False
    # Row numbers never repeat, though they fill their range.
    distinct = len(np.unique(present))
    return bool(distinct == len(values) and np.ptp(present.astype(np.float64)) < 3 * rows)


def _gives_label_away(values: Floats, labels: Ints) -> bool:
    """Blanks alone don't, if they are a test that some of each class were spared."""
    if not _sorts_classes(values, labels):
        return False
    present = ~np.isnan(values)
    several = (np.bincount(labels[present]) >= _FEW).sum() > 1
    return not several or _sorts_classes(values[present], labels[present])


def _sorts_classes(values: Floats, labels: Ints) -> bool:
    """Whether, sorted by this column, nearly every row of each class lies beside its own kind."""
    ordered = labels[np.argsort(values, kind="stable")]
    counts = np.bincount(ordered)
    agreeing = np.bincount(ordered[1:], ordered[1:] == ordered[:-1], len(counts))
    large = counts >= _FEW
    return bool(large.sum() > 1 and (agreeing[large] / (counts[large] - 1)).mean() >= 0.95)


def _sentinels(data: Dataset) -> Iterator[str]:
    found: dict[int, list[str]] = {}
    for at, column in enumerate(data.schema.columns):
        for code in _SENTINELS.intersection(() if column.offset else (column.low, column.high)):
            values = data.train.values[:, at]
            rest = values[(values != code) & ~np.isnan(values)].astype(np.float64)
            if len(rest) and np.abs(rest - code).min() > min(np.ptp(rest), abs(code)) / 2:
                found.setdefault(int(code), []).append(column.name)
    for code, names in sorted(found.items()):
        yield (
            f"{code} stands far from the other values of {listed(names)}. "
            f"If it means missing, pass --missing={code}"
        )


def _alike_categories(data: Dataset) -> Iterator[str]:
    for column in data.schema.columns:
        if alike := near_duplicates(column.categories):
            yield (
                f"Column {column.name!r} has nearly identical categories: {listed(alike[0])}. "
                "If they are one, spell them alike."
            )
