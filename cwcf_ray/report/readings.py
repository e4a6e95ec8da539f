"""The two readings of a blank, in words. A sweep and the estimator say the same."""

import shlex
from collections.abc import Callable, Iterator, Sequence

from cwcf_ray.core.text import in_words, rounded, shorten
from cwcf_ray.results.metrics.readings import OtherReading
from cwcf_ray.results.metrics.scores import Scores
from cwcf_ray.results.trials.records import ProblemFacts

# More names than this are too many to type.
_MOST_NAMED = 8


def flag(names: Sequence[str]) -> str:
    named = ",".join(names)
    is_typable = len(names) <= _MOST_NAMED and (len(names) == 1 or "," not in "".join(names))
    return f"--blank-is-result {shlex.quote(named) if is_typable else 'all'}"


def argument(names: Sequence[str]) -> str:
    return f"blank_is_result={list(names) if len(names) <= _MOST_NAMED else 'all'!r}"


def gappy_names(problem: ProblemFacts) -> list[str]:
    gappy = problem.past_orders.gappy if problem.past_orders else ()
    return [problem.features[at].name for at in gappy]


def if_blanks_are_results(
    problem: ProblemFacts,
    live: Scores,
    other: OtherReading,
    policy: str,
    setting: Callable[[Sequence[str]], str],
) -> str:
    """Empty where the two readings agree. `policy` is what the reader calls it."""
    sentences, start = [], "If instead a blank is what a purchase returns, such as “no match”,"
    if scores := other.as_recorded:
        pairs = zip(_figures(problem, scores), _figures(problem, live), strict=True)
        changes = [
            f"{name} {new} rather than {old}" for (name, new), (_, old) in pairs if new != old
        ]
        if changes:
            sentences.append(f"{start} {policy} has {in_words(changes)}.")
    if telling := other.telling:
        sentences.append(
            f"{'Then' if sentences else start} a blank in "
            f"{shorten(problem.features[telling.feature].name)} would itself tell much, which "
            f"this policy ignores: reading blanks cuts a quick model's error by {telling.gain:.0%}."
        )
    if not sentences:
        return ""
    names = gappy_names(problem)
    some = ", or name just the features whose blanks are results" if len(names) > 1 else ""
    return " ".join([*sentences, f"In that case, train with {setting(names)}{some}."])


def _figures(problem: ProblemFacts, scores: Scores) -> Iterator[tuple[str, str]]:
    """Those of the report's first screen."""
    yield from ((metric.noun, metric.text(scores)) for metric in problem.metrics)
    yield "mean cost", rounded(cost := scores.cost.value)
    if problem.loss_unit is not None:
        yield "total", rounded(scores.error.value * problem.loss_unit + cost)
