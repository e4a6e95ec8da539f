"""Signs, on validation rows, that the recipe's training ended before it had learned."""

from collections.abc import Iterator
from typing import NamedTuple

from cwcf_ray.intervals import standard_error
from cwcf_ray.results.analysis.run import Analysis
from cwcf_ray.results.selection.choice import Goal
from cwcf_ray.results.selection.comparison import paired_rows
from cwcf_ray.results.selection.frontier import NOTHING, Point, of_method, of_recipes

# A lead must pass all three. Many pairs are compared, so it takes many standard errors.
_STANDARD_ERRORS = 4
_SHARE_OF_ITS_OBJECTIVE = 0.1
_SHARE_OF_BLIND_ERROR = 0.03
# Trees beat a well-trained network on some tables, so a rival must lead by this much more.
_RIVALS_HANDICAP = 3


class Beaten(NamedTuple):
    goal: Goal
    policy: Point
    by: Point


def beaten_policies(analysis: Analysis) -> Iterator[Beaten]:
    """The recipe's picks that another λ's policy, buying nothing or the rival plainly beats."""
    others = [*of_recipes(analysis.points), *of_method(analysis.points, NOTHING)]
    for comparison in analysis.comparisons:
        goal, own = comparison.goal, comparison.adaptive
        for other, handicap in ((goal.best(others), 1), (comparison.rival, _RIVALS_HANDICAP)):
            if own and other and _plainly_leads(analysis, other, own, goal.lam, handicap):
                yield Beaten(goal, own, other)
                break


def _plainly_leads(analysis: Analysis, other: Point, own: Point, lam: float, times: int) -> bool:
    nothing = analysis.problem.nothing.validation
    objective = own.objective("validation", lam) - nothing.least_error
    blind = nothing.error.value - nothing.least_error
    lead = own.objective("validation", lam) - other.objective("validation", lam)
    if lead <= times * max(_SHARE_OF_ITS_OBJECTIVE * objective, _SHARE_OF_BLIND_ERROR * blind):
        return False
    gaps, groups = paired_rows(analysis.folder, own, other, "validation", lam)
    # Two policies may err on the same few rows by luck, so the doubt is at least one row.
    return lead > _STANDARD_ERRORS * max(standard_error(gaps, groups)[0], 1 / len(gaps))
