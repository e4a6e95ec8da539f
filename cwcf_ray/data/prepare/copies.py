"""Which rows are copies of each other, as opposed to alike by chance."""

from collections.abc import Iterable

import numpy as np

from cwcf_ray.core.arrays import Bools, Floats, Ints, Labels

_SAMPLE = 4_000
_FIRST_COLUMNS, _PROBES = 8, 30
# Fewer different rows than this, or so many alike with different labels, are categories.
_FEWEST_DIFFERENT, _CROWD = 10, 20
_LIKELY = 0.2
_MIXER = np.uint64(0x9E3779B97F4A7C15)


def find_copies(by_column: Floats, labels: Labels) -> Ints | None:
    """For each row, the first of its copies or else itself. None if there are no copies."""
    first = _first_alike(by_column)
    if (first == np.arange(len(first))).all():
        return None
    sizes = np.bincount(first)
    different, repeated = np.flatnonzero(sizes), np.flatnonzero(sizes > 1)
    if len(different) < _FEWEST_DIFFERENT:
        return None
    same_label = np.bincount(first, (labels == labels[first]).reshape(len(first), -1).all(axis=1))
    repeated = repeated[((sizes <= _CROWD) | (same_label > 0.9 * sizes))[repeated]]
    # Rows that never share a label are not copies, so they are no sign of any.
    telling = same_label[repeated] > 1
    if not telling.any():
        return None
    sample = np.random.default_rng(0).choice(different, min(_SAMPLE, len(different)), False)
    rows = np.concatenate([repeated, sample])
    columns = _without_dummies(by_column, sample)
    # In a table of few categories, any row may well match by chance.
    if len(different) * _shares(columns, sample, sample)[0].prod(axis=0).min() >= _LIKELY:
        return None
    shares, order = _shares(columns, rows, sample)

    def beyond_chance(chances: Floats) -> Bools:
        own, others = np.split(chances, [len(repeated)])
        return own <= _most_chance(own[telling], others, len(different))

    # Independent columns would make chance matches rarest. Most tables need no more than that.
    likely = beyond_chance(len(different) * shares.prod(axis=0, dtype=np.float64))
    if not likely.any():
        return None
    alone, redundant = _where_alone(columns, order, different)
    spare = (np.arange(len(order))[:, None] > alone[rows]) & ~redundant[:, None]
    sure = beyond_chance(shares[order].prod(axis=0, dtype=np.float64, where=spare))
    # Where many are sure, the table has copies, and the likely ones are copies too.
    copied = repeated[sure | likely if sure.sum() > 0.1 * likely.sum() else sure]
    # Among a great many chance matches, a few will look like more.
    if (sizes[copied] - 1).sum() < 0.02 * (len(first) - len(different)):
        return None
    # Chance leaves many rows single, however the columns depend on each other.
    if 3 * len(repeated) < 2 * len(different) and _are_typical(columns, copied, different, sizes):
        return None
    return np.where(np.isin(first, copied), first, np.arange(len(first)))


def _are_typical(columns: list[Floats], rows: Ints, different: Ints, sizes: Ints) -> bool:
    """Whether most of `rows` are only a common pattern of answers, as a party line is of votes.

    Such a row has no value of its own, and misses a match by one column about as often as it
    makes one. Copies have no such near misses.
    """
    rows = rows[:: len(rows) // _PROBES + 1]
    misses = np.zeros((len(rows), len(different)), np.uint16)
    has_own_value = np.zeros(len(rows), bool)
    for values in columns:
        differs = _bits(values[rows])[:, None] != _bits(values[different])
        has_own_value |= np.count_nonzero(differs, axis=1) == len(different) - 1
        if has_own_value.mean() >= 0.5:
            return False
        misses += differs
    near = np.array([sizes[different[own == 1]].sum() for own in misses])
    return bool(((2 * near >= sizes[rows] - 1) & ~has_own_value).mean() > 0.5)


def _first_alike(by_column: Floats) -> Ints:
    """A few columns tell most rows apart, so only the other rows are hashed in full."""
    step, every = -(-len(by_column) // _FIRST_COLUMNS), np.arange(by_column.shape[1])
    first = _first_equal(keys := _hashes(by_column[::step], np.zeros(len(every), np.uint64)))
    tied = np.flatnonzero(np.bincount(first)[first] > 1)
    if step > 1 and len(tied):
        rows, tied = (tied, tied) if 2 * len(tied) < len(every) else (slice(None), every)
        rest = (values[rows] for at, values in enumerate(by_column) if at % step)
        first[rows] = tied[_first_equal(_hashes(rest, keys[rows]))]
    return first


def _hashes(columns: Iterable[Floats], keys: Ints) -> Ints:
    """The columns are mixed into `keys`."""
    for values in columns:
        keys += _bits(values)
        keys *= _MIXER
        keys ^= keys >> np.uint64(32)
    return keys


def _first_equal(keys: Ints) -> Ints:
    """A plain sort, with the row in each key's low bits, is several times as quick as `argsort`."""
    first: Ints = np.arange(len(keys))
    low = np.uint64(2 ** len(keys).bit_length() - 1)
    packed = np.sort(keys & ~low | first.view(np.uint64))
    if (np.diff(packed) <= low).any():
        rows = (packed & low).view(np.int64)
        is_new = np.append(True, np.diff(keys[rows]) != 0)
        first[rows] = rows[np.maximum.accumulate(first * is_new)]
    return first


def _bits(values: Floats) -> Ints:
    """NaN and zero each have several bit patterns, and here have one."""
    bits: Ints = (np.fmin(values, np.float32(np.inf)) + np.float32(0)).view(np.uint32)
    return bits


def _without_dummies(by_column: Floats, sample: Ints) -> list[Floats]:
    """Neighbouring flags that are never set together are one column of categories."""
    columns: list[Floats] = []
    taken = None
    for at, values in enumerate(by_column):
        some = values[sample]
        is_set = some == some.max()
        is_flag = (is_set | (some == some.min())).all() and not is_set.all()
        if is_flag and taken is not None and not (is_set & taken).any():
            columns[-1] = np.where(values == some.max(), np.float32(at * 1e30), columns[-1])
            taken |= is_set
        else:
            columns.append(values)
            taken = is_set if is_flag else None
    return columns


def _shares(columns: list[Floats], rows: Ints, sample: Ints) -> tuple[Floats, Ints]:
    """Columns x rows: how common each value is. And the columns, the most varied first."""
    shares = np.ones((len(columns), len(rows)), np.float32)
    for values, own in zip(columns, shares, strict=True):
        wanted = values[rows]
        seen, counts = np.unique(values[sample], return_counts=True)
        at = np.searchsorted(seen, wanted).clip(max=len(seen) - 1)
        own[:] = np.where(seen[at] == wanted, counts[at], 1) / len(sample)
        # Whole rows go blank together, so shared blanks show nothing.
        own[np.isnan(wanted)] = 1
    return shares, np.argsort(shares[:, -len(sample) :].mean(axis=1), kind="stable")


def _where_alone(columns: list[Floats], order: Ints, different: Ints) -> tuple[Ints, Bools]:
    """The step in `order` by which each row differs from all others, and the redundant steps.

    Up to there a match may be chance, however the columns depend on each other. So only the
    columns after it show that the match is more.
    """
    alone, redundant = np.zeros(len(columns[0]), np.int64), np.zeros(len(order), bool)
    tied, cells, count = different, np.zeros(len(different), np.int64), 1
    for step, column in enumerate(order):
        if not len(tied):
            break
        keys = cells << 32 | _bits(columns[column][tied])
        _, cells, sizes = np.unique(keys, return_inverse=True, return_counts=True)
        redundant[step] = len(sizes) == count and 3 * len(tied) > len(different)
        alone[tied], still = step, sizes[cells] > 1
        tied, cells, count = tied[still], cells[still], int((sizes > 1).sum())
    return alone, redundant


def _most_chance(repeated: Floats, sample: Floats, different: int) -> float:
    """The highest chance of a match up to which far more rows are repeated than chance explains.

    One match must be a hundred times less likely than not, and many be five times too many.
    """
    limits, sample = np.sort(repeated), np.sort(sample)
    sums = np.append(0, np.cumsum(sample))[np.searchsorted(sample, limits, "right")]
    expected = np.maximum(sums * different / len(sample), np.cumsum(limits))
    found = np.arange(1, len(limits) + 1)
    sure = (expected < found**2 / (5 * found + 95)) & (limits < _LIKELY)
    return float(limits[sure].max(initial=-1))
