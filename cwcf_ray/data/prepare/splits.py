"""Seeded splits that keep each class's share, and each group's rows together.

scikit-learn's splitters refuse tiny classes, and take longer to import than a table to inspect.
"""

from collections.abc import Iterator, Sequence

import numpy as np

from cwcf_ray.core.arrays import Floats, Ints
from cwcf_ray.core.errors import CwcfError
from cwcf_ray.data.dataset import Rows, strata


def at_random(labels: Ints, groups: Ints | None, shares: Sequence[float], seed: int) -> Ints:
    """Each row's part: 0, or 1 and up for `shares`. A class too small to split fills 0 first."""
    units = _units(len(labels), groups)
    sizes = np.bincount(units)
    parts: Ints = np.zeros(len(sizes), np.int64)
    for stratum in _strata(labels, units, seed):
        parts[stratum] = _cut(sizes[stratum], shares)
    if groups is not None and not np.isin(np.flatnonzero(shares) + 1, parts).all():
        # Too few groups of any one class: stratifying would leave a part empty.
        order = np.random.default_rng(seed).permutation(len(sizes))
        parts = _cut(sizes[order], shares)[np.argsort(order)]
    return parts[units]


def in_time_order(times: Floats, groups: Ints | None, shares: Sequence[float]) -> Ints:
    """Rows of one moment stay together, and a group goes where its first row falls."""
    if groups is not None:
        first = np.full(groups.max() + 1, np.inf)
        np.minimum.at(first, groups, times)
        times = first[groups]
    _, moments, sizes = np.unique(times, return_inverse=True, return_counts=True)
    return _cut(sizes, shares)[moments]


def hold_out(rows: Rows, share: float, seed: int, times: Floats | None = None) -> tuple[Ints, Ints]:
    """The positions of the rows kept, and of about `share` held out: with `times`, the latest."""
    if times is None:
        parts = at_random(rows.labels, rows.groups, [share], seed)
    else:
        parts = in_time_order(times, rows.groups, [share])
    return np.flatnonzero(parts == 0), np.flatnonzero(parts == 1)


def folds(rows: Rows, count: int, seed: int) -> list[tuple[Ints, Ints]]:
    """For each fold, the positions of the rows to train on and of those held out."""
    units = _units(len(rows), rows.groups).max() + 1
    if not 2 <= count <= units:
        kind = "rows" if rows.groups is None else "groups"
        raise CwcfError(f"Can't make {count} folds of {units} {kind}.")
    fold = fold_numbers(rows, count, seed)
    return [(np.flatnonzero(fold != at), np.flatnonzero(fold == at)) for at in range(count)]


def fold_numbers(rows: Rows, count: int, seed: int) -> Ints:
    """Each row's fold. With fewer rows or groups than `count`, the last folds are empty."""
    units = _units(len(rows), rows.groups)
    order = np.concatenate(list(_strata(rows.labels, units, seed)))
    numbers: Ints = (np.argsort(order) % count)[units]
    return numbers


def _units(rows: int, groups: Ints | None) -> Ints:
    return np.arange(rows) if groups is None else np.unique(groups, return_inverse=True)[1]


def _strata(labels: Ints, units: Ints, seed: int) -> Iterator[Ints]:
    """The shuffled units of each class. A group counts for the rarest class among its rows."""
    rarity = np.argsort(np.argsort(np.bincount(labels := strata(labels)), kind="stable"))
    rarest = np.full(units.max() + 1, len(rarity))
    np.minimum.at(rarest, units, rarity[labels])
    order = np.random.default_rng(seed).permutation(len(rarest))
    order = order[np.argsort(rarest[order].astype(np.int16), kind="stable")]
    yield from np.split(order, np.flatnonzero(np.diff(rarest[order])) + 1)


def _cut(sizes: Ints, shares: Sequence[float]) -> Ints:
    """Cut a sequence of units by their rows. While units last, no wanted part is empty."""
    middles = (np.cumsum(sizes) - sizes / 2) / sizes.sum()
    wanted = [part for part, share in enumerate(shares, 1) if share > 0]
    parts = np.zeros(len(sizes), np.int64)
    start = 0
    for done, part in enumerate(wanted):
        ideal = int(np.searchsorted(middles, 1 - sum(shares[part - 1 :])))
        start = max(start + 1, min(ideal, len(sizes) - len(wanted) + done))
        parts[start:] = part
    return parts
