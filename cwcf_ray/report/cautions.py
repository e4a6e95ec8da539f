"""What to be wary of in one policy. A sweep and the estimator say the same of theirs."""

from collections.abc import Iterator
from typing import NamedTuple

from cwcf_ray.core.text import joined, rounded
from cwcf_ray.results.trials.records import PointResult, ProblemFacts


class Terms(NamedTuple):
    """How the reader knows the policy, the rows that it was tried on, and some settings."""

    policy: str
    rows: str
    weights: str
    unavailable: str
    blank_is_result: str
    effort: str


OF_A_SWEEP = Terms(
    "recommended policy",
    "test rows",
    "--class-weights balanced or --mistakes",
    "--unavailable",
    "--blank-is-result",
    "--effort",
)
OF_AN_ESTIMATOR = Terms(
    "policy",
    "training rows",
    "class_weight='balanced'",
    "the setting `unavailable`",
    "blank_is_result",
    "effort",
)


def cautions(problem: ProblemFacts, result: PointResult, terms: Terms) -> list[str]:
    checks = _unordered_values, _read_gaps, _neglected_classes, _no_gain
    return [
        *problem.words.cautions(result.test, terms.policy, terms.rows),
        *(line for check in checks for line in check(problem, result, terms)),
        *problem.words.task.cautions(result.test, terms.rows),
    ]


def relies_on_unordered_values(problem: ProblemFacts, result: PointResult) -> bool:
    """Whether blanks that it took for results, or for unavailable, look like someone's choice."""
    ordering = result.on_ordering
    if ordering and ordering.unfilled_cost > ordering.test.cost.value:
        return True
    buys = any(use.feature in problem.chosen_gaps for use in result.usage.features)
    return buys or bool(problem.chosen_gaps and ordering and ordering.is_clearly_worse)


def _unordered_values(problem: ProblemFacts, result: PointResult, terms: Terms) -> Iterator[str]:
    if not relies_on_unordered_values(problem, result):
        return
    signs = []
    if names := [f"“{problem.features[at].name}”" for at in problem.chosen_gaps]:
        signs.append(f"A row's other values tell whether it has {joined(names, 3)}.")
    if (ordering := result.on_ordering) and ordering.unfilled_cost:
        signs.append(
            f"The {terms.policy} is charged {rounded(ordering.test.cost.value)} a row, and orders "
            f"{rounded(ordering.unfilled_cost)} more that the table lacks."
        )
    yield (
        "These figures can't be trusted if a blank means that nobody ordered the feature. "
        f"{' '.join(signs)} Where every order is filled, the cost and the error will differ. "
        f"If so, train anew without naming such features in {terms.blank_is_result} or "
        f"{terms.unavailable}."
    )


def _read_gaps(problem: ProblemFacts, result: PointResult, terms: Terms) -> Iterator[str]:
    if result.on_ordering and result.on_ordering.is_clearly_worse:
        told, ordered = (
            f"{rounded(scores.error.value)} at a cost of {rounded(scores.cost.value)}"
            for scores in (result.test, result.on_ordering.test)
        )
        yield (
            f"The {terms.policy} leans on being told which values are unavailable. Its error is "
            f"then {told}, but {ordered} when it finds gaps only on ordering. If live cases don't "
            f"come with their gaps known, train without {terms.unavailable}."
        )


def _neglected_classes(problem: ProblemFacts, result: PointResult, terms: Terms) -> Iterator[str]:
    # A class whose rows are all referred is not neglected.
    if never := [k for k in result.test.never_predicted if result.test.by_class[k][1]]:
        names = joined([problem.words.task.answer(k) for k in never])
        remedy = f"set {terms.weights}" if problem.plain_loss else "make missing them cost more"
        yield (
            f"The {terms.policy} never predicts {names} on the {terms.rows}, so its accuracy "
            f"flatters it. If those rows matter, {remedy}."
        )


def _no_gain(problem: ProblemFacts, result: PointResult, terms: Terms) -> Iterator[str]:
    own, blind = result.validation, problem.nothing.validation.error.value
    if (
        own.cost.value
        and own.error.value >= blind > own.least_error
        and not result.test.never_predicted
    ):
        yield (
            f"The {terms.policy} pays for features, yet on validation rows it does no better than "
            f"always answering {problem.constant_text}. Either they say little of the "
            f"{problem.words.task.truth}, or training was too short: raise {terms.effort}."
        )
