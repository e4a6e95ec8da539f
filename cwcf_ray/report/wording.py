"""Figures and methods as a reader sees them."""

import math
from collections.abc import Iterator, Sequence

from cwcf_ray.baselines.baseline import BASELINES
from cwcf_ray.core.text import counted, rounded
from cwcf_ray.decision.floor import RecallFloor
from cwcf_ray.intervals import Estimate
from cwcf_ray.results.metrics.scores import Scores, Waiting
from cwcf_ray.results.selection.frontier import NOTHING, PROTOCOL, Point
from cwcf_ray.results.trials.records import ProblemFacts
from cwcf_ray.tasks.regression.scores import NumberScores

_RIVAL_NAMES = {
    "subset": "the fixed subset",
    "waterfall": "the waterfall",
    PROTOCOL: "the one-page protocol",
    NOTHING: "buying nothing",
}


def method_name(method: str) -> str:
    if method in BASELINES:
        return BASELINES[method].title
    if method == PROTOCOL:
        return "One-page protocol"
    return "Buying nothing" if method == NOTHING else f"Adaptive ({method} recipe)"


def rival_name(point: Point) -> str:
    return _RIVAL_NAMES.get(point.method, method_name(point.method))


def made_for(point: Point) -> str:
    result = point.result
    if result.mean_budget is not None:
        return f"a mean budget of {result.mean_budget:g}"
    return f"λ = {result.lam:g}"


def percent(share: float | None) -> str:
    return "–" if share is None else f"{share:.{_percent_places(share)}%}"


def percent_range(estimate: Estimate) -> str:
    places = max(_percent_places(estimate.low), _percent_places(estimate.high))
    between = " to " if estimate.low < 0 else "–"
    return f"{100 * estimate.low:.{places}f}{between}{estimate.high:.{places}%}"


def _percent_places(share: float) -> int:
    # A rare class lives in the last percent.
    return 2 if 0 < min(share, 1 - share) < 0.01 else 1


def number_range(estimate: Estimate) -> str:
    return f"{rounded(estimate.low)}–{rounded(estimate.high)}"


def signed(value: float) -> str:
    return ("+" if value > 0 else "") + rounded(value, 2)


def signed_range(estimate: Estimate, scale: float = 1.0) -> str:
    return f"{signed(estimate.low * scale)} to {signed(estimate.high * scale)}"


def accuracy_name(problem: ProblemFacts) -> str:
    return "Variance explained" if problem.is_regression else "Accuracy"


def constant_answer(problem: ProblemFacts) -> str:
    answer = problem.constant_answer
    return rounded(answer, 4) if problem.is_regression else f"“{problem.classes[int(answer)]}”"


def misses(scores: NumberScores, coverage: float) -> str:
    return (
        f"Its root mean squared error is {rounded(scores.root_mean_squared_error)}. Its "
        f"{100 * coverage:g}% intervals are {rounded(scores.interval_width)} wide on average, and "
        f"cover {percent(scores.coverage.value)} of the rows."
    )


def poor_coverage(scores: NumberScores | None, coverage: float | None, rows: str) -> Iterator[str]:
    """Calibration has a doubt of its own, so a small shortfall says nothing however sure it is."""
    if scores and coverage and scores.coverage.high < coverage - (1 - coverage) / 4:
        yield (
            f"The {100 * coverage:g}% intervals cover only {percent(scores.coverage.value)} of "
            f"the {rows}. They hold only for rows like those that calibrated them."
        )


def floor_kept(floor: RecallFloor, classes: Sequence[object], scores: Scores) -> str:
    return f"{against_floor(floor, classes, scores)} The error counts only the other mistakes."


def against_floor(floor: RecallFloor, classes: Sequence[object], scores: Scores) -> str:
    return (
        f"It finds {percent(scores.recall[floor.label])} of “{classes[floor.label]}”, against a "
        f"floor of {100 * floor.recall:g}%, which holds on new rows with "
        f"{100 * floor.confidence:g}% confidence."
    )


def referral_and_waiting(scores: Scores) -> Iterator[str]:
    if referrals := scores.referrals:
        rest = referrals.error_on_rest
        ending = f", and its error on the rest is {rounded(rest.value)}" if rest else ""
        yield f"It refers {percent(referrals.share.value)} of the cases to a person{ending}."
    if scores.waiting:
        yield waiting_sentences(scores.waiting)


def waiting_sentences(waiting: Waiting) -> str:
    if not waiting.largest_rounds:
        return "No case waits for a purchase."
    mean, largest, latency = waiting.mean_latency, waiting.largest_latency, ""
    if mean is not None and largest is not None:
        usual = "" if math.isclose(mean, largest) else f"{rounded(mean)} on average, and "
        latency = f" It waits {usual}{largest:,g}{' at most' if usual else ''}."
    rounds = counted(waiting.largest_rounds, "round")
    if waiting.mean_rounds == waiting.largest_rounds:
        return f"Every case takes {rounds}.{latency}"
    if waiting.largest_rounds == 1:
        return f"A case takes at most 1 round, and {percent(waiting.mean_rounds)} need it.{latency}"
    return f"A case takes up to {rounds}, and {rounded(waiting.mean_rounds)} on average.{latency}"
