"""Every question that a protocol may ask, and what each would gain on any set of rows."""

import itertools
import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from scipy import sparse

from cwcf_ray.agents.kinds.protocol import Question
from cwcf_ray.core.arrays import Floats, Ints
from cwcf_ray.data.schema import Column
from cwcf_ray.protocol.examples import Examples

_THRESHOLDS = 200
# How many of a column's commonest categories may be asked for alone, in twos, and in threes.
_NAMED = (30, 12, 8)
# The policy's most bought features, and as many free ones.
_MOST_FEATURES = 30
_MOST_COLUMNS = 150
_LEAST_ROWS, _LEAST_SHARE = 5, 0.002
# Each digit of a threshold, or name of a category, must earn this share of the gain.
_FOR_A_DIGIT = 0.004


class Gains(NamedTuple):
    """For each question, the fall in squared error. It is -inf if one side has too few rows."""

    # Of the targets, for classes Gini's impurity, and of whether the policy bought each feature.
    answers: Floats
    purchases: Floats


class _Candidate(NamedTuple):
    question: Question
    # The runs of its column's bins that say yes, each a start and a stop.
    runs: list[tuple[int, int]]
    digits: int


class Questions:
    """Values are put in bins once. A question's totals are then a sum over runs of bins."""

    def __init__(self, examples: Examples) -> None:
        spec, values = examples.spec, examples.rows.values
        weights, targets = examples.stakes()
        candidates: list[_Candidate] = []
        runs, bins, size = [], [], 0
        for at in _columns(examples):
            column = spec.schema.columns[at]
            ask = _of_numbers if column.kind == "numeric" else _of_categories
            own_bins, count, own = ask(at, column, values[:, at], weights)
            if (missing := np.isnan(values[:, at])).any():
                own += [_with_missing(o, count) for o in (*own, _Candidate(Question(at), [], 0))]
            for place, candidate in enumerate(own, len(candidates)):
                runs += [(place, size + start, size + stop) for start, stop in candidate.runs]
            candidates += own
            bins.append(size + np.where(missing, count, own_bins))
            size += count + 1
        self.all = [candidate.question for candidate in candidates]
        self.features = spec.prices.feature_of_column[[q.column for q in self.all]]
        self._plainness = 1 - _FOR_A_DIGIT * np.array(
            [candidate.digits for candidate in candidates]
        )
        self._bins = _marks(np.tile(np.arange(len(values)), len(bins)), bins, len(values), size)
        places, starts, stops = np.array(runs, np.int64).reshape(-1, 3).T
        ends, beginnings = (_marks(places, e, len(candidates), size + 1) for e in (stops, starts))
        self._runs = ends - beginnings
        self._least = max(_LEAST_ROWS, _LEAST_SHARE * len(values))
        varied = np.argsort(-examples.bought.var(axis=0), kind="stable")[:8]
        purchases = weights[:, None] * examples.bought[:, varied]
        # Scaled so that neither kind of gain outweighs the other.
        spreads = [_spread(weights, part) for part in (targets, purchases)]
        purchases *= math.sqrt(spreads[0] / spreads[1]) if spreads[1] > 1e-9 else 0
        self._numbers = np.column_stack([np.ones(len(values)), weights, targets, purchases])
        self._targets = targets.shape[1]

    def gains(self, rows: Ints) -> Gains:
        numbers = self._numbers[rows]
        by_bin = self._bins[rows].T @ numbers
        yes = self._runs @ np.vstack([np.zeros(numbers.shape[1]), by_bin.cumsum(axis=0)])
        no = numbers.sum(axis=0) - yes
        possible = np.minimum(yes[:, 0], no[:, 0]) >= self._least
        possible &= np.minimum(yes[:, 1], no[:, 1]) > 1e-12
        yes, no = yes[possible], no[possible]
        gaps = (yes[:, 2:] / yes[:, 1:2] - no[:, 2:] / no[:, 1:2]) ** 2
        balance = yes[:, 1] * no[:, 1] / (yes[:, 1] + no[:, 1]) * self._plainness[possible]
        answers, purchases = np.full(len(possible), -np.inf), np.zeros(len(possible))
        answers[possible] = balance * gaps[:, : self._targets].sum(axis=1)
        purchases[possible] = balance * gaps[:, self._targets :].sum(axis=1)
        return Gains(answers, purchases)


def _marks(rows: Ints, columns: Ints | list[Ints], *shape: int) -> sparse.csr_array:
    places = rows, np.ravel(columns).astype(np.int64)
    return sparse.csr_array((np.ones(len(rows)), places), shape=shape)


def _spread(weights: Floats, weighted: Floats) -> float:
    squares = (weighted**2).sum(axis=1) / np.maximum(weights, 1e-30)
    return max(0.0, float(squares.sum() - (weighted.sum(axis=0) ** 2).sum() / weights.sum()))


def _columns(examples: Examples) -> list[int]:
    """Those that the policy reads: of its purchases, and the free ones."""
    prices, shares = examples.spec.prices, examples.shares @ examples.bought
    most = [at for at in np.argsort(-shares, kind="stable")[:_MOST_FEATURES] if shares[at]]
    free = np.flatnonzero(prices.free & ~prices.gone)
    columns = [column for at in (*most, *free) for column in prices.features[at].columns]
    return columns[:_MOST_COLUMNS]


def _with_missing(candidate: _Candidate, missing: int) -> _Candidate:
    question = candidate.question._replace(missing_is_yes=True)
    return _Candidate(question, [*candidate.runs, (missing, missing + 1)], candidate.digits)


def _of_numbers(
    at: int, column: Column, values: Floats, weights: Floats
) -> tuple[Ints, int, list[_Candidate]]:
    """Each row's bin, how many bins there are, and the questions."""
    present = ~np.isnan(values)
    points, codes = np.unique(values[present], return_inverse=True)
    if points.tolist() == [0, 1] and not column.offset and column.quantity in (None, "plain"):
        # "Is it 1?" reads better than "Is it above 0?".
        return (
            (values > 0).astype(np.int64),
            2,
            [_Candidate(Question(at, categories=(1,)), [(1, 2)], 0)],
        )
    if len(points) > _THRESHOLDS:
        # Finer where the stakes are high, and where the column has many different values.
        mass = np.bincount(codes, weights[present] + 1e-30)
        mass = (mass / mass.sum() + 1 / len(points)).cumsum()
        points = points[np.unique(np.searchsorted(mass, np.linspace(0, mass[-1], _THRESHOLDS)))]
    pairs = itertools.pairwise(points.tolist())
    found = [_roundest(low, high, column.offset) for low, high in pairs]
    edges = np.array([edge for edge, _ in found], np.float32)
    candidates = [
        _Candidate(Question(at, edge), [(place + 1, len(edges) + 1)], digits)
        for place, (edge, digits) in enumerate(found)
    ]
    return np.searchsorted(edges, values), len(edges) + 1, candidates


def _roundest(low: float, high: float, offset: float) -> tuple[float, int]:
    """The threshold of fewest digits from `low` up to below `high`, and its digits."""
    for digits, number in _roundings(low + offset, high + offset):
        if low <= (threshold := float(np.float32(number - offset))) < high:
            return threshold, digits
    return low, 9


def _roundings(low: float, high: float) -> Iterator[tuple[int, float]]:
    yield 0, 0.0
    for digits in range(1, 16):
        yield from ((digits, float(f"{n:.{digits}g}")) for n in (low, (low + high) / 2))


def _of_categories(
    at: int, column: Column, values: Floats, weights: Floats
) -> tuple[Ints, int, list[_Candidate]]:
    codes = np.nan_to_num(values, nan=-1).astype(np.int64)
    counts = np.bincount(codes[codes >= 0], minlength=len(column.categories))
    common = np.argsort(-counts, kind="stable")[: min(_NAMED[0], np.count_nonzero(counts))].tolist()
    bins = np.full(len(counts) + 1, len(common))
    bins[common] = np.arange(len(common))
    candidates = [
        _Candidate(
            Question(at, categories=tuple(sorted(common[place] for place in places))),
            [(place, place + 1) for place in places],
            size,
        )
        for size, most in enumerate(_NAMED, 1)
        # The rarer come first, so that a tie asks "is it true?", not "is it false?".
        for places in itertools.combinations(reversed(range(min(most, len(common)))), size)
    ]
    return bins[codes], len(common) + 1, candidates
