"""A table as checked arrays."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Literal, NamedTuple, TypeAlias

import numpy as np

from cwcf_ray.core.arrays import Bools, Floats, Ints, Labels
from cwcf_ray.data.schema import Schema
from cwcf_ray.settings.base import Frozen

PART_NAMES = ("train", "validation", "test")
SplitBy: TypeAlias = Literal["random", "group", "time", "given"]


@dataclass(frozen=True)
class Rows:
    # float32, rows x columns: a raw number or a category's code, and NaN where missing.
    values: Floats
    labels: Labels
    # How much each row's mistake counts, with a training mean of 1. None counts them equally.
    weights: Floats | None = None
    # Rows with one number here (a patient, a customer) must stay on one side of any split.
    groups: Ints | None = None
    # Of past records: the `values` that nobody ordered, and that were drawn from like rows.
    unrecorded: Bools | None = None
    # Rows x draws x columns: the values again, with other draws for those.
    redrawn: Floats | None = None
    # Likewise, with many of the recorded values of those columns drawn too.
    hidden: Floats | None = None
    # Of a log: the blanks among the `values` that were ordered, and so are not to be drawn.
    empty: Bools | None = None
    # Rows x the schema's cost columns: what each purchase turned out to cost, or NaN.
    charges: Floats | None = None

    def __len__(self) -> int:
        return len(self.labels)

    def weighted(self, amounts: Floats) -> Floats:
        """An amount for each row, times the row's weight."""
        return amounts if self.weights is None else amounts * self.weights

    def mean_weights(self, classes: int) -> Floats:
        """The mean weight of each class's rows. It is 1 for a class that has no weight at all."""
        totals, counts = (np.bincount(self.labels, by, classes) for by in (self.weights, None))
        return np.where(totals > 0, totals / counts.clip(1), 1.0)

    def take(self, index: Ints | slice) -> "Rows":
        arrays: list[Any] = [None if a is None else a[index] for a in vars(self).values()]
        return Rows(*arrays)

    def as_recorded(self) -> "Rows":
        """With a blank again wherever a value was drawn."""
        if self.unrecorded is None:
            return self
        values = np.where(self.unrecorded, np.float32(np.nan), self.values)
        return replace(self, values=values, unrecorded=None, redrawn=None, hidden=None)


def strata(labels: Labels) -> Ints:
    """What splits and samples keep in proportion: the classes, or up to ten ranges of a number.

    Of losses, it is the best answer.
    """
    if labels.ndim == 2:
        return np.asarray(labels.argmin(axis=1))
    if labels.dtype.kind != "f":
        return labels
    count = min(10, 1 + len(labels) // 40)
    return np.searchsorted(np.quantile(labels, np.arange(1, count) / count), labels)


def join_rows(parts: Sequence[Rows]) -> Rows:
    """Values that were drawn are no longer marked so."""
    weights = [part.weights for part in parts if part.weights is not None]
    groups = [part.groups for part in parts if part.groups is not None]
    empty = [part.empty for part in parts if part.empty is not None]
    charges = None
    if (first := parts[0].charges) is not None:
        # Synthetic rows have none.
        blank = [np.full((len(part), first.shape[1]), np.nan) for part in parts]
        pairs = zip(parts, blank, strict=True)
        charges = np.concatenate([none if p.charges is None else p.charges for p, none in pairs])
    return Rows(
        np.concatenate([part.values for part in parts]),
        np.concatenate([part.labels for part in parts]),
        np.concatenate(weights) if weights else None,
        np.concatenate(groups) if groups else None,
        empty=np.concatenate(empty) if len(empty) == len(parts) else None,
        charges=charges,
    )


class Subgroups(NamedTuple):
    """One column's subgroups, and each row's position among their names."""

    column: str
    names: tuple[str, ...]
    codes: Ints


class TrainedCases(Frozen):
    """The cases of a log that a policy was made from: all in this period, but for its test rows."""

    # In microseconds since 1970.
    first: int
    last: int
    # Base64 of 8-byte hashes, one for each test row. They also tell this log from any other.
    tested: str


class Roles(Frozen):
    """How a table's rows were weighed and grouped. A policy keeps this for `cwcf evaluate`."""

    # Weights that came as an array have no column.
    is_weighted: bool = False
    weight: str | None = None
    keep_zero_weights: bool = False
    # The user's own column, or else those that were found to name a subject.
    group: str | None = None
    subjects: tuple[str, ...] = ()
    independent_rows: bool = False
    logged: TrainedCases | None = None

    @property
    def group_columns(self) -> tuple[str, ...]:
        return (self.group,) if self.group else self.subjects


@dataclass(frozen=True)
class Dataset:
    schema: Schema
    train: Rows
    validation: Rows
    test: Rows
    name: str = "table"
    # What the user should hear about how the table was read, a line each.
    warnings: tuple[str, ...] = ()
    split_by: SplitBy = "random"
    # What a weight of 1 was in the user's weight column.
    weight_unit: float = 1.0
    roles: Roles = field(default_factory=Roles)
    # The table's columns that are not features, each with what it is instead.
    left_out: dict[str, str] = field(default_factory=dict)
    # Of the test rows. They are only reported on.
    subgroups: tuple[Subgroups, ...] = ()
    # Whether groups were found, or copies, identifiers or rows of weight 0 left out.
    is_corrected: bool = False
    # With a time column: the training rows' times, for whatever splits them further.
    train_times: Floats | None = None
    # Those that set a floor's threshold. They are in none of the three parts.
    floor_rows: Rows | None = None
    # The other classes' rows that were set aside with them. Only cross-validation uses these.
    unused_rows: Rows | None = None

    @property
    def parts(self) -> dict[str, Rows]:
        """All the rows, by their fields' names."""
        names = (*PART_NAMES, "floor_rows")
        return {name: rows for name in names if (rows := getattr(self, name)) is not None}
