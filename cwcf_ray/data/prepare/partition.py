"""Which rows train, validate and test, from the user's split, group and time columns."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa

from cwcf_ray.core.arrays import Floats, Ints
from cwcf_ray.core.errors import CwcfError
from cwcf_ray.core.text import counted
from cwcf_ray.data.cells.conversion import distinct_texts
from cwcf_ray.data.cells.kinds import read_order, real_values
from cwcf_ray.data.cells.table import Table
from cwcf_ray.data.dataset import PART_NAMES
from cwcf_ray.data.prepare import splits
from cwcf_ray.data.schema import Column
from cwcf_ray.settings.problem import TableSettings

TRAIN, VALIDATION, TEST = range(3)
PARTS = {
    **dict.fromkeys(("train", "training"), TRAIN),
    **dict.fromkeys(("validation", "valid", "val", "dev"), VALIDATION),
    **dict.fromkeys(("test", "testing"), TEST),
}


def read_parts(table: Table, name: str) -> Ints:
    codes, texts = distinct_texts(table.column(name))
    parts: Ints = np.array([PARTS.get(text.lower(), -1) for text in texts])[codes]
    if (parts < 0).any():
        raise CwcfError(
            f"The split column {name!r} must hold train, validation or test, but has "
            f"{table.quote(name, np.flatnonzero(parts < 0))}."
        )
    return parts


def read_groups(
    columns: Sequence[pa.ChunkedArray], name: str, settings: TableSettings, notes: list[str]
) -> Ints:
    codes, texts = distinct_texts(*columns)
    real = set(real_values(texts, Column(name=name), settings.not_missing))
    blank = np.flatnonzero(np.array([text not in real for text in texts])[codes])
    if len(blank):
        codes[blank] = len(texts) + np.arange(len(blank))
        notes.append(
            f"{name!r} is blank in {counted(len(blank), 'row')}; each is its own group. "
            "If some belong together, fill it in."
        )
    return codes


def read_times(table: Table, name: str, date_format: str | None) -> Floats:
    times = read_order(table, Column(name=name), date_format)
    if np.isnan(times).any():
        raise CwcfError(
            f"The time column {name!r} needs a time in every row, but has "
            f"{table.quote(name, np.flatnonzero(np.isnan(times)))}."
        )
    return times


def divided(groups: Ints, parts: Ints) -> int:
    """How many groups are in more than one part."""
    present = np.bincount(groups * 3 + parts, minlength=3 * groups.max() + 3).reshape(-1, 3) > 0
    return int((present.sum(axis=1) > 1).sum())


def complete(
    parts: Ints,
    labels: Ints,
    groups: Ints | None,
    times: Floats | None,
    settings: TableSettings,
    notes: list[str],
) -> Ints:
    """Take whichever of validation and test the user didn't give from the training rows."""
    pool = np.flatnonzero(parts == TRAIN)
    if not len(pool):
        raise CwcfError("There are no training rows with a label.")
    wanted = {VALIDATION: settings.validation_share, TEST: settings.test_share}
    shares = [0.0 if part in parts else share for part, share in wanted.items()]
    if groups is not None and len(pool) < len(parts) and (shared := divided(groups, parts)):
        notes.append(
            f"The given split puts {counted(shared, 'group')} on more than one side, "
            "which flatters the results. "
            "Keep each group on one side, or give no split."
        )
    if not any(shares):
        return parts
    parts = parts.copy()
    own_groups = None if groups is None else groups[pool]
    if times is None:
        parts[pool] = splits.at_random(labels[pool], own_groups, shares, settings.split_seed)
    else:
        parts[pool] = splits.in_time_order(times[pool], own_groups, shares)
        held = times[pool][parts[pool] != TRAIN].min(initial=np.inf)
        if late := int((times[parts == TRAIN] > held).sum()):
            notes.append(
                f"To keep groups whole, training has {counted(late, 'row')} later than the "
                "first held-out row. "
                "For a strict order in time, give a --split-column."
            )
    if len(pool) < len(parts):
        taken = PART_NAMES[VALIDATION if shares[0] else TEST]
        notes.append(
            f"No {taken} rows were given, so some training rows were set aside for that. "
            "To choose them, give all three splits."
        )
    return parts
