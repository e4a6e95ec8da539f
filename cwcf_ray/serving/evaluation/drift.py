"""Whether new rows differ from the validation rows by more than chance, and by enough to matter."""

import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from cwcf_ray.agents.facts import ColumnProfile, Facts, Validation, count_bins
from cwcf_ray.core.arrays import Bools, Floats, Ints
from cwcf_ray.problem.problem import ProblemSpec
from cwcf_ray.serving.cases.limits import Limits
from cwcf_ray.serving.evaluation.blanks import Reading

# The chance of a false alarm over all columns, and likewise for the cost (as a normal score).
_FALSE_ALARM = 0.001
_SCORE = 3.29
_LEAST_SHARE_MOVED = 0.1
_LEAST_COST_CHANGE = 0.05
# With more than this share in doubt, a column is also compared among the rows that buy it.
_LITTLE_DOUBT = 0.02
_MOST_SHIFTS_NAMED = 8


class Bins(NamedTuple):
    """Each column's rows, counted into the bins that the policy file has for validation rows."""

    of_all: list[Ints]
    of_buyers: list[Ints]

    @classmethod
    def of(cls, spec: ProblemSpec, facts: Facts, values: Floats, bought: Bools) -> "Bins":
        buyers = [bought[:, feature] for feature in spec.prices.feature_of_column]
        return cls(
            [count_bins(values[:, at], own.edges) for at, own in enumerate(facts.profiles)],
            [
                count_bins(values[buyers[at], at], own.edges)
                for at, own in enumerate(facts.bought_profiles)
            ],
        )

    @classmethod
    def join(cls, parts: Sequence["Bins"]) -> "Bins":
        kinds = zip(*parts, strict=True)
        return cls(*([np.sum(c, axis=0) for c in zip(*kind, strict=True)] for kind in kinds))


class Shift(NamedTuple):
    column: int
    # The largest difference in the share of rows below some value, in some category, or missing.
    share_moved: float
    missing_before: float
    missing_now: float
    among_buyers: bool


def drift_warnings(
    limits: Limits,
    facts: Facts,
    bins: Bins,
    reading: Reading,
    costs: Floats,
    seen: Floats,
    limited: bool = False,
) -> Iterator[str]:
    """`seen` is how often each feature was bought. `limited` rows had limits of their own."""
    spec, validation = limits.policy.agent.spec, facts.validation
    # Under other limits, other rows buy.
    limited |= (limits.withheld != spec.prices.gone).any() or limits.hard_budget != spec.hard_budget
    if validation and not limited and _cost_drifted(validation, costs):
        yield (
            f"The cost has drifted: its mean is {costs.mean():.4g}, against "
            f"{validation.cost:.4g} on validation rows."
        )
    feature_of = spec.prices.feature_of_column
    found = _shifts(spec, facts, bins._replace(of_buyers=[]) if limited else bins, reading)
    shifts = [shift for shift in found if not limits.withheld[feature_of[shift.column]]]
    shifts.sort(key=lambda shift: (not seen[feature_of[shift.column]], -shift.share_moved))
    for shift in shifts[:_MOST_SHIFTS_NAMED]:
        how = f"at least {shift.share_moved:.0%} of the rows have moved"
        if abs(shift.missing_now - shift.missing_before) > shift.share_moved / 2:
            how = f"{shift.missing_now:.0%} are missing, against {shift.missing_before:.0%}"
        among = ", among the rows that buy it" if shift.among_buyers else ""
        unused = "" if seen[feature_of[shift.column]] else " No row bought it."
        name = spec.schema.columns[shift.column].name
        yield f"The values of {name!r} have drifted from validation's{among}: {how}.{unused}"
    if len(shifts) > _MOST_SHIFTS_NAMED:
        yield f"{len(shifts) - _MOST_SHIFTS_NAMED} more columns have drifted."


def _shifts(spec: ProblemSpec, facts: Facts, bins: Bins, reading: Reading) -> Iterator[Shift]:
    """A value that nobody ordered could have been any, so it is never counted as having moved."""
    for at, before in enumerate(facts.profiles):
        feature, now = spec.prices.feature_of_column[at], bins.of_all[at]
        test = _Test(at, spec.schema.columns[at].kind == "numeric", len(facts.profiles))
        unordered = _more_blanks(before, now) * reading.selective[feature]
        drawn = before.drawn / sum(before.counts)
        shift = test.shift(before, now, unordered, drawn)
        if bins.of_buyers and unordered + drawn > _LITTLE_DOUBT and not shift:
            before, now = facts.bought_profiles[at], bins.of_buyers[at]
            if sum(before.counts) > before.drawn and now.any():
                # Where training took a result for a value not recorded, it drew one instead.
                most = 1 if reading.lacking[feature] else before.drawn / sum(before.counts)
                unordered = min(_more_blanks(before, now), most)
                shift = test.shift(before, now, unordered, 0, among_buyers=True)
        if shift:
            yield shift


def _more_blanks(before: ColumnProfile, now: Ints) -> float:
    return max(float(now[-1] / now.sum() - before.counts[-1] / sum(before.counts)), 0)


class _Test(NamedTuple):
    """A two-sample Kolmogorov-Smirnov bound for one of so many `columns`."""

    column: int
    is_ordered: bool
    columns: int

    def shift(
        self,
        profile: ColumnProfile,
        counts: Ints,
        unordered: float,
        drawn: float,
        *,
        among_buyers: bool = False,
    ) -> Shift | None:
        """The shares `unordered` of the new rows, and `drawn` of the old, may lie in any bin."""
        before, now = np.array(profile.counts) / sum(profile.counts), counts / counts.sum()
        now[-1] -= unordered
        gaps = np.cumsum(now - before) if self.is_ordered else now - before
        moved = float(max(gaps.max(), -gaps.min() - unordered)) - drawn
        rows = max(sum(profile.counts) - profile.drawn, 1), counts.sum()
        scale = math.log(2 * self.columns / _FALSE_ALARM) / 2
        if moved > max(_LEAST_SHARE_MOVED, math.sqrt(scale * (1 / rows[0] + 1 / rows[1]))):
            return Shift(self.column, moved, float(before[-1]), float(now[-1]), among_buyers)
        return None


def _cost_drifted(validation: Validation, costs: Floats) -> bool:
    change = abs(float(costs.mean()) - validation.cost)
    # A few rows can understate their spread, so they are given at least validation's.
    deviation = max(float(costs.std()), validation.cost_deviation)
    error = math.sqrt(validation.cost_deviation**2 / validation.rows + deviation**2 / len(costs))
    return change > max(_SCORE * error, _LEAST_COST_CHANGE * validation.cost)
