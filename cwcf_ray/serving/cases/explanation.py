"""Why a case went as it did, as data and as text."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal, TypeAlias

from cwcf_ray.core.text import for_terminal, rounded
from cwcf_ray.data.schema import Label
from cwcf_ray.serving.cases.decision import Decision

Stop: TypeAlias = Literal[
    "not_worth_it",
    "rule",
    "hard_budget",
    "round_limit",
    "unavailable",
    "unexplored",
    "nothing_left",
]
Values: TypeAlias = dict[str, float | str | None]
_CLASSES_SHOWN = 3


@dataclass(frozen=True)
class Belief:
    """The answer if the case had ended here."""

    label: Label
    probabilities: dict[Label, float]
    interval: tuple[float, float] | None
    expected_losses: dict[Label, float] | None = None


@dataclass(frozen=True)
class Option:
    """A purchase that the policy weighed. Scores compare only within a step."""

    features: list[str]
    cost: float
    score: float


@dataclass(frozen=True)
class Step:
    """A round of purchases, and what it changed."""

    bought: list[str]
    # By column, as the policy read them.
    values: Values
    unavailable: list[str]
    cost: float
    reason: str
    # That of what the policy asked for, if it scores purchases.
    score: float | None
    runners_up: list[Option]
    before: Belief
    after: Belief


@dataclass(frozen=True)
class Explanation:
    # The known and free values that the case began with, and the belief from them.
    given: Values
    start: Belief
    steps: list[Step]
    # None while the policy wants more.
    stop: Stop | None
    reason: str
    # The best of what it could still have bought.
    passed_over: list[Option]
    decision: Decision

    def __str__(self) -> str:
        return "\n".join(map(for_terminal, self._lines()))

    def _lines(self) -> Iterator[str]:
        yield f"Start: {_listed(self.given) or 'nothing is known'}"
        yield f"  Belief: {_moved(self.start, self.start)}"
        for number, step in enumerate(self.steps, 1):
            parts = [_listed(step.values), *(f"{name} unavailable" for name in step.unavailable)]
            yield f"Step {number}: {', '.join(filter(None, parts))} (cost {step.cost:g})"
            score = "" if step.score is None else f" Its score was {step.score:.2g}."
            yield f"  {step.reason}{score}"
            if step.runners_up:
                yield f"  Runners-up: {_offered(step.runners_up)}"
            yield f"  Belief: {_moved(step.before, step.after)}"
        yield f"{'Stopped' if self.stop else 'Not finished'}: {self.reason}"
        if self.passed_over:
            yield f"  Passed over: {_offered(self.passed_over)}"


def _listed(values: Values) -> str:
    def shown(value: float | str | None) -> str:
        return f"{value:.15g}" if isinstance(value, float) else value or "missing"

    return ", ".join(f"{name} = {shown(value)}" for name, value in values.items())


def _offered(options: list[Option]) -> str:
    return "; ".join(
        f"{' + '.join(each.features)} (score {each.score:.2g}, cost {each.cost:g})"
        for each in options
    )


def _moved(before: Belief, after: Belief) -> str:
    def change(old: str, new: str) -> str:
        return new if old == new else f"{old} -> {new}"

    if after.interval:
        return change(_number(before), _number(after))
    if before.expected_losses and after.expected_losses:
        old, new = before.expected_losses, after.expected_losses
        best = sorted(new, key=lambda answer: min(old[answer], new[answer]))[:_CLASSES_SHOWN]
        changes = (change(rounded(old[answer]), rounded(new[answer])) for answer in best)
        return ", ".join(f"loss({a}) {text}" for a, text in zip(best, changes, strict=True))
    old, new = before.probabilities, after.probabilities
    likeliest = sorted(new, key=lambda label: -max(old[label], new[label]))[:_CLASSES_SHOWN]
    return ", ".join(
        f"P({label}) {change(f'{old[label]:.1%}', f'{new[label]:.1%}')}"
        for label in new
        if label in likeliest
    )


def _number(belief: Belief) -> str:
    assert belief.interval
    low, high = belief.interval
    places = decimals_for(belief.interval)
    return f"{belief.label:,.{places}f} ({low:,.{places}f} to {high:,.{places}f})"


def decimals_for(interval: tuple[float, float]) -> int:
    """Enough to show three digits of the interval's width."""
    return len(rounded(interval[1] - interval[0] or 1).partition(".")[2])
