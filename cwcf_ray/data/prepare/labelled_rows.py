"""What comes with each row: its label, weight and group, from a column or from the caller."""

from collections.abc import Collection
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa

from cwcf_ray.core.arrays import Bools, Floats, Ints, Labels
from cwcf_ray.core.errors import CwcfError
from cwcf_ray.core.text import counted
from cwcf_ray.data.cells.table import Table
from cwcf_ray.data.cells.values import safe_for_numpy
from cwcf_ray.data.prepare import partition
from cwcf_ray.data.prepare.features import missing_codes
from cwcf_ray.data.prepare.labels import LabelReader, Meaning, is_labelled, label_array
from cwcf_ray.data.prepare.logged import Logged
from cwcf_ray.data.prepare.new_rows import read_weights
from cwcf_ray.data.schema import Column
from cwcf_ray.settings.problem import TableSettings


@dataclass(frozen=True)
class Given:
    """What a Python caller passes in place of paths and column names."""

    data: Any = None
    labels: Any = None
    weights: Any = None
    groups: Any = None
    # Columns that stay features though they are identifiers, or None for all.
    features: Collection[str] | None = ()
    logged: Logged | None = None
    # The columns that the prices name as holding real charges.
    cost_columns: tuple[str, ...] = ()


def counted_rows(
    tables: dict[int, Table],
    roles: dict[str, str],
    settings: TableSettings,
    given: Given,
    reader: LabelReader,
    notes: list[str],
) -> tuple[Meaning, Labels, Floats | None, Bools, bool]:
    """The rows that have a label and a weight. Last, whether any were left out for weighing 0."""
    meaning, labels = _labels([*tables.values()], roles, settings, given, reader, notes)
    kept = is_labelled(labels)
    labels, weights = (
        labels[kept],
        _weights(take_rows(tables, kept), roles.get("weight"), given, kept),
    )
    if weights is None or weights.all() or settings.keep_zero_weights:
        return meaning, labels, weights, kept, False
    kept[kept.copy()] = weighty = _have_weight(weights, labels, notes)
    labels, weights = labels[weighty], weights[weighty]
    # Such rows add no class either. An estimator keeps all of `y`'s, as scikit-learn's do.
    if "label" in roles:
        again: list[str] = []
        meaning, labels = _labels(take_rows(tables, kept), roles, settings, given, reader, again)
        # They may also have hidden a code for a missing label.
        if not (labelled := is_labelled(labels)).all():
            kept[kept.copy()], labels, weights = labelled, labels[labelled], weights[labelled]
            notes += again
    return meaning, labels, weights, kept, True


def own_groups(
    tables: list[Table],
    name: str | None,
    settings: TableSettings,
    given: Given,
    kept: Bools,
    notes: list[str],
) -> Ints | None:
    """The user's own."""
    if name is not None:
        cells = [table.column(table.find(name)) for table in tables]
    elif given.groups is not None:
        cells = [pa.chunked_array([_beside(given.groups, kept, "groups").astype(str)])]
    else:
        return None
    return partition.read_groups(cells, name or "groups", settings, notes)


def take_rows(tables: dict[int, Table], kept: Bools) -> list[Table]:
    if kept.all():
        return list(tables.values())
    own = np.split(kept, np.cumsum([len(table) for table in tables.values()])[:-1])
    return [t.take(np.flatnonzero(rows)) for t, rows in zip(tables.values(), own, strict=True)]


def _labels(
    tables: list[Table],
    roles: dict[str, str],
    settings: TableSettings,
    given: Given,
    reader: LabelReader,
    notes: list[str],
) -> tuple[Meaning, Labels]:
    if (name := roles.get("label")) is None:
        every = np.ones(len(tables[0]), bool)
        array = _beside(label_array(given.labels), every, "labels")
        return reader.read_array(array, settings, notes)
    codes = missing_codes(tables[0], settings)[1].get(name, ())
    return reader.read(tables, Column(name=name, missing_codes=tuple(codes)), settings, notes)


def _weights(tables: list[Table], name: str | None, given: Given, kept: Any) -> Floats | None:
    if name is not None:
        return np.concatenate([read_weights(table, name) for table in tables])
    if given.weights is None:
        return None
    weights: Floats = _beside(given.weights, kept, "weights")
    if weights.dtype.kind not in "biuf" or not (np.isfinite(weights) & (weights >= 0)).all():
        raise CwcfError("Weights must be finite numbers, and none negative.")
    return weights.astype(np.float64)


def _have_weight(weights: Floats, labels: Labels, notes: list[str]) -> Bools:
    weighty = weights > 0
    if not weighty.any():
        raise CwcfError("The weights are all zero.")
    if len(np.unique(labels[weighty])) < 2:
        raise CwcfError("Only one class or label value has rows whose weight is above zero.")
    notes.append(
        f"Left out {counted(int((~weighty).sum()), 'row')} of weight 0. To count their purchases, "
        "pass --keep-zero-weights."
    )
    return weighty


def _beside(values: Any, kept: Any, what: str) -> Any:
    """An array that was passed beside the table, at the rows `kept`."""
    array = np.asarray(safe_for_numpy(values))
    if array.shape != kept.shape:
        raise CwcfError(
            f"The table has {counted(len(kept), 'row')}, but the {what} have shape {array.shape}."
        )
    return array[kept]
