"""Which of a file's blanks mean that nobody ordered the feature."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from cwcf_ray.agents.facts import ColumnProfile, Facts
from cwcf_ray.core.arrays import Bools, Floats, Ints
from cwcf_ray.problem.problem import ProblemSpec

# A share is far above another beyond this multiple of it and this margin, and this normal score.
_MULTIPLE, _MARGIN, _SCORE = 1.5, 0.02, 3.29


class Share(NamedTuple):
    part: int
    whole: int

    @property
    def value(self) -> float:
        return self.part / max(self.whole, 1)

    def is_far_above(self, other: "Share") -> bool:
        if not (self.whole and other.whole):
            return False
        both = (self.part + other.part) / (self.whole + other.whole)
        error = math.sqrt(both * (1 - both) * (1 / self.whole + 1 / other.whole))
        return self.value > max(_MULTIPLE * other.value + _MARGIN, other.value + _SCORE * error)


@dataclass(frozen=True)
class Tally:
    """How often each feature was blank, and how often the policy ordered it."""

    rows: int
    blanks: Ints
    orders: Ints
    # Each order that met a blank.
    blank_rows: Ints
    blank_features: Ints

    @classmethod
    def of(cls, blank: Bools, bought: Bools) -> Self:
        where = (at.astype(np.int32) for at in np.nonzero(blank & bought))
        return cls(len(blank), blank.sum(axis=0), bought.sum(axis=0), *where)

    @classmethod
    def join(cls, parts: Sequence[Self]) -> Self:
        ends = np.cumsum([0, *(part.rows for part in parts)]).tolist()
        return cls(
            ends[-1],
            np.sum([part.blanks for part in parts], axis=0),
            np.sum([part.orders for part in parts], axis=0),
            np.concatenate([p.blank_rows + at for p, at in zip(parts, ends, strict=False)]),
            np.concatenate([part.blank_features for part in parts]),
        )

    def ordered_blank(self, among: Bools) -> Bools:
        """Which rows ordered one of these features, and found it blank."""
        rows = np.zeros(self.rows, bool)
        rows[self.blank_rows[among[self.blank_features]]] = True
        return rows


class Reading(NamedTuple):
    """Each array has an entry for each feature."""

    # Some of its blanks, or all, mean that nobody ordered it.
    unrecorded: Bools
    # So do some of those that the policy ordered.
    lacking: Bools
    # Its blanks may be common only because the file holds what was ordered, which is no drift.
    selective: Bools
    # If the policy learned its blank as a result: the share of its orders that return one.
    results: Floats
    # Of the features that the policy reads otherwise: the blanks among its orders, now and before.
    doubted: dict[int, tuple[float, float]]


def read_file_blanks(
    spec: ProblemSpec, facts: Facts, tally: Tally, named: Bools, absent: Bools
) -> Reading:
    """The blanks of the `named` features are results. The `absent` ones have no column.

    The policy's own results are too, as long as they are about as common as they were.
    """
    priced, features = ~spec.prices.free, spec.prices.features
    unavailable = spec.of_features("missing_is_unavailable")
    learned = spec.of_features("blank_is_result") & priced & ~unavailable
    blank_orders = np.bincount(tally.blank_features, minlength=len(features))
    commoner, surprising, doubted = np.zeros_like(priced), np.zeros_like(priced), {}
    results = np.zeros(len(features))
    for at, feature in enumerate(features):
        in_all = _blank_share(facts.profiles, feature.columns)
        in_orders = _blank_share(facts.bought_profiles, feature.columns)
        commoner[at] = Share(tally.blanks[at], tally.rows).is_far_above(in_all)
        if unavailable[at]:
            # What is unavailable is never ordered, so here the surprise is in ordering it less.
            before, now = Share(in_orders.whole, in_all.whole), Share(tally.orders[at], tally.rows)
            surprising[at] = not facts.bought_profiles or before.is_far_above(now)
            continue
        before = in_orders if in_orders.whole else in_all
        now = Share(blank_orders[at], tally.orders[at])
        surprising[at] = commoner[at] and now.is_far_above(before)
        results[at] = before.value * learned[at]
        if surprising[at] and results[at] and not (named[at] or absent[at]):
            doubted[at] = now.value, before.value
    told = (named | unavailable) & ~absent
    unrecorded = priced & ~told & (~learned | commoner | absent)
    lacking = unrecorded & (~learned | surprising | absent)
    return Reading(unrecorded, lacking, priced & ~(told & surprising), results, doubted)


def _blank_share(profiles: Sequence[ColumnProfile], columns: Sequence[int]) -> Share:
    """A bundle is blank at most as often as its fullest column."""
    counts = [profiles[at].counts if profiles else () for at in columns]
    return min(Share(sum(own[-1:]), sum(own)) for own in counts)


def largest_share(rows: Bools, *amounts: Floats) -> float:
    """These rows' share of all rows or, if it is more, of one of the amounts."""
    shares = (own[rows].sum() / own.sum() for own in amounts if own.any())
    return float(max([rows.mean(), *shares]))
