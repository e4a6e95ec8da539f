"""What the reader of a sweep should be wary of."""

from collections.abc import Callable, Iterator
from pathlib import PurePosixPath

from cwcf_ray.core.text import joined, rounded
from cwcf_ray.report.cautions import OF_A_SWEEP, cautions
from cwcf_ray.report.sweep.methods import called
from cwcf_ray.results.analysis.run import Analysis
from cwcf_ray.results.analysis.undertraining import beaten_policies
from cwcf_ray.results.trials.records import PointResult


def sweep_warnings(analysis: Analysis) -> list[str]:
    return [*_of_the_recommended(analysis), *_other_policies(analysis), *_too_short(analysis)]


def plain_warnings(analysis: Analysis) -> list[str]:
    """Those that bear on the recommendation, with no λ or J."""
    short = (
        "Training was probably too short, so a longer run may find better policies. "
        "Raise --effort, in another --out."
    )
    return [*_of_the_recommended(analysis), *(short for _ in _too_short(analysis))]


def _of_the_recommended(analysis: Analysis) -> list[str]:
    best = analysis.recommendation.point
    own = cautions(best.trial.problem, best.result, OF_A_SWEEP)
    return [*_unfinished(analysis), *_lost_policies(analysis), *own]


def _unfinished(analysis: Analysis) -> Iterator[str]:
    if analysis.unfinished:
        yield (
            f"The run is unfinished: there are no results for {joined(analysis.unfinished)}. "
            "Run the same sweep again to resume it."
        )


def _lost_policies(analysis: Analysis) -> Iterator[str]:
    paths = [PurePosixPath(point.result.policy) for point in analysis.points if point.result.policy]
    there = {folder: analysis.folder.list(str(folder)) for folder in {p.parent for p in paths}}
    if lost := [str(path) for path in paths if path.name not in there[path.parent]]:
        yield f"Policies are missing: {joined(lost, 3)}. Run the same sweep again to train them."


def _other_policies(analysis: Analysis) -> Iterator[str]:
    def where(holds: Callable[[PointResult], object]) -> str:
        others = (
            c for c in analysis.comparisons if c.adaptive is not analysis.recommendation.point
        )
        return joined([str(c.goal) for c in others if c.adaptive and holds(c.adaptive.result)])

    # A policy that buys nothing is plainly constant, and needs no warning.
    if goals := where(lambda result: result.test.purchases and result.test.never_predicted):
        yield (
            f"At {goals}, the adaptive policy never predicts some class. "
            "If you use one of those, set --class-weights balanced."
        )
    if goals := where(lambda result: result.on_ordering and result.on_ordering.is_clearly_worse):
        yield (
            f"At {goals}, the adaptive policy leans on being told which values are unavailable, "
            "and does clearly worse when it finds gaps only on ordering. "
            "If you use one of those, train without --unavailable."
        )


def _too_short(analysis: Analysis) -> Iterator[str]:
    if beaten := list(beaten_policies(analysis)):
        goal, own, other = beaten[0]
        name = called(other, "the policy")
        theirs, its = (rounded(point.objective("validation", goal.lam)) for point in (other, own))
        also = joined([str(each.goal) for each in beaten[1:]])
        yield (
            f"Training was probably too short. At {goal}, {name} beats the adaptive policy that "
            f"was made for it, with a validation J of {theirs} against {its}."
            f"{f' It is also beaten at {also}.' if also else ''} Raise --effort, in another --out."
        )
