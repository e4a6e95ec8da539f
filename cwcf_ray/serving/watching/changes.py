"""Find where a sequence of numbers from 0 to 1 changes its mean, for good or for a while.

A stretch is scored against the rest by the log of a likelihood ratio of two Bernoulli means. Chance
passes a score of s about once in e^s at most (Hoeffding, 1963), so the bar is the log of the number
of stretches that are tried over the chance of a false alarm.
"""

import math
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from cwcf_ray.core.arrays import Floats

_SHORTEST = 20
# A stretch that ends must beat the best that doesn't by this score, or its end is just noise.
_TO_END = 10.0
_MOST_CHANGES = 4
# A level that the rest comes halfway to this often is part of a cycle, such as a day's.
_USUAL = 0.1


class Change(NamedTuple):
    # Which of the sequences shows it best.
    trait: int
    start: int
    # None if it lasts.
    end: int | None
    before: float
    after: float
    score: float


def find_changes(
    traits: Sequence[Floats], false_alarm: float, matters: Callable[[float, float], bool]
) -> Iterator[Change]:
    """The `traits` describe the same cases. After each change, it looks for a later one."""
    places = np.arange(len(traits[0]) if traits else 0)
    for _ in range(_MOST_CHANGES):
        if len(places) < 3 * _SHORTEST:
            return
        left, each = [own[places] for own in traits], false_alarm / len(traits)
        found = filter(None, (_strongest(own, at, each) for at, own in enumerate(left)))
        change = max(found, key=lambda change: change.score, default=None)
        if change is None:
            return
        start, end = change.start, change.end
        if matters(change.before, change.after) and not _is_usual(left[change.trait], change):
            yield change._replace(start=int(places[start]), end=end and int(places[end]))
        places = places[start:] if end is None else np.delete(places, slice(start, end))


def _strongest(values: Floats, trait: int, false_alarm: float) -> Change | None:
    count, mean = len(values), float(values.mean())
    if not 0 < mean < 1:
        return None
    sums = np.concatenate([[0], np.cumsum(values, dtype=np.float64)])
    # Amounts vary less than zeros and ones, but a few of them may understate by how much.
    spread = max(float(values.var()) / (mean * (1 - mean)), 0.25)

    def best(starts: Any, ends: Any) -> tuple[float, int, int]:
        starts, ends = np.broadcast_arrays(starts, ends)
        inside, length = sums[ends] - sums[starts], ends - starts
        scores = _fit(inside, length) + _fit(sums[-1] - inside, count - length)
        at = int(scores.argmax())
        return float(scores[at] - _fit(sums[-1], count)) / spread, int(starts[at]), int(ends[at])

    lasting = best(np.arange(_SHORTEST, count - _SHORTEST + 1), count)
    lengths = _SHORTEST * 2 ** np.arange(int(math.log2((count - 1) / _SHORTEST)) + 1)
    grid = [(np.arange(0, count - length + 1, length // 2), length) for length in lengths]
    bar = math.log(2 * sum(len(starts) for starts, _ in grid) / false_alarm)
    score, start, end = max(best(starts, starts + length) for starts, length in grid)
    if max(score, lasting[0]) < bar:
        return None
    _, start, end = best(start, np.arange(start + _SHORTEST, min(count, start + count - 1) + 1))
    score, start, end = best(np.arange(end == count, end - _SHORTEST + 1), end)
    if score < lasting[0] + _TO_END:
        score, start, end = lasting
    elif start == 0:
        # It is the last few cases that differ.
        start, end = end, count
    inside = sums[end] - sums[start]
    before, after = (sums[-1] - inside) / (count - end + start), inside / (end - start)
    return Change(trait, start, end if end < count else None, float(before), float(after), score)


def _fit(total: Any, count: Any) -> Any:
    """The log-likelihood of so many numbers with this total, at their own mean."""
    mean = np.clip(total / count, 1e-12, 1 - 1e-12)
    return total * np.log(mean) + (count - total) * np.log1p(-mean)


def _is_usual(values: Floats, change: Change) -> bool:
    stretch = slice(change.start, change.end)
    length, sums = len(values[stretch]), np.cumsum(np.delete(values, stretch), dtype=np.float64)
    means = (sums[length:] - sums[:-length]) / length
    way = (means - change.before) / (change.after - change.before)
    return len(means) > 0 and bool((way > 0.5).mean() > _USUAL)
