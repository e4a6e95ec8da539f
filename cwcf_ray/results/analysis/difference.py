"""How a policy differs from the recommended one, paired over test rows, in a report's figures."""

from dataclasses import dataclass
from typing import NamedTuple, Self

from cwcf_ray.core.arrays import Floats
from cwcf_ray.intervals import Estimate, mean_interval
from cwcf_ray.results.selection.frontier import Point
from cwcf_ray.results.trials.records import ProblemFacts
from cwcf_ray.storage.folder import RunFolder
from cwcf_ray.tasks.wording import ErrorScale, Metric

# A smaller difference in cost is not worth a word, however sure it is.
COST_SHARE = 0.1
_TOTAL = Metric(ErrorScale("Total"), "a higher total", "a lower total")


class Gap(NamedTuple):
    metric: Metric
    # The policy's figure less the recommended one's, and the recommended one's own.
    estimate: Estimate
    reference: float

    @property
    def sign(self) -> int:
        """1 if the policy is clearly worse, -1 if clearly better, and otherwise 0."""
        return _sign(self.estimate)

    @property
    def text(self) -> str:
        return self.metric.scale.difference(self.estimate, self.reference)


@dataclass(frozen=True)
class Difference:
    # In each metric that policies are judged by. Where there is a total, it alone counts.
    gaps: list[Gap]
    # 1 if it is clearly and materially dearer, -1 if cheaper, and otherwise 0.
    dearer: int
    # Clearly, while the recommended policy doesn't.
    misses_floor: bool
    # The sign for the error that the run was made to lower, which weighs all its metrics.
    overall: int

    @classmethod
    def of(cls, folder: RunFolder, problem: ProblemFacts, point: Point, best: Point) -> Self:
        own, other = (each.rows(folder, "on_ordering") for each in (point, best))

        def gap(metric: Metric, values: Floats, reference: Floats) -> Gap:
            estimate = mean_interval(values - reference, own.groups)
            return Gap(metric, estimate, float(reference.mean()))

        short = problem.words.shortfall
        misses_floor = bool(short(point.live) and not short(best.live))
        if (unit := problem.loss_unit) is not None:
            total = gap(_TOTAL, *(unit * rows.losses + rows.costs for rows in (own, other)))
            return cls([total], 0, misses_floor, total.sign)
        gaps = [gap(m, own.each(m.kind), other.each(m.kind)) for m in problem.metrics if m.worse]
        cost = mean_interval(own.costs - other.costs, own.groups)
        dearer = _sign(cost) if abs(cost.value) > COST_SHARE * other.costs.mean() else 0
        overall = _sign(mean_interval(own.losses - other.losses, own.groups))
        return cls(gaps, dearer, misses_floor, overall)

    def having(self, sign: int) -> list[str]:
        """What it has that is clearly worse, for 1, or clearly better, for -1."""
        metrics = (gap.metric for gap in self.gaps if gap.sign == sign)
        phrases = [metric.worse if sign > 0 else metric.better for metric in metrics]
        if self.misses_floor and sign > 0:
            phrases.append("a recall under the floor")
        if self.dearer == sign:
            phrases.append("a higher cost" if sign > 0 else "a lower cost")
        return phrases

    @property
    def does_as_well(self) -> bool:
        """As far as the test rows can tell."""
        return not self.having(1)

    @property
    def is_trade(self) -> bool:
        """Whether what it gains on one metric may make up for what it loses on another."""
        is_even = max(self.overall, self.dearer, self.misses_floor) <= 0
        return is_even and {-1, 1} <= {gap.sign for gap in self.gaps}


def _sign(gap: Estimate) -> int:
    return (gap.low > 0) - (gap.high < 0)
