"""What `cwcf evaluate --against` adds."""

from collections.abc import Iterator
from typing import Any

from rich.console import Console

from cwcf_ray.core.console import say
from cwcf_ray.core.tables import TextTable, print_table
from cwcf_ray.core.text import percent, rounded, signed, stated_percent
from cwcf_ray.decision.wording import Wording
from cwcf_ray.serving.evaluation.comparison import Needed
from cwcf_ray.serving.evaluation.request import Against
from cwcf_ray.serving.evaluation.result import Evaluation

_VERDICTS = {
    "better": "Better:",
    "worse": "Worse:",
    "trade-off": "A trade-off:",
    "same": "The same:",
    "unclear": "Unclear:",
}


class ComparisonReport:
    def __init__(self, own: Evaluation, against: Against, words: Wording) -> None:
        self._own, self._against, self._words = own, against, words
        self._differences = against.comparison.differences

    def as_json(self) -> dict[str, Any]:
        comparison, differences = self._against.comparison, self._differences.items()
        nothing = {"total": None}
        return {
            "policy": self._against.policy.source,
            **nothing | {name: own.other for name, own in differences},
            "difference": nothing | {name: own.estimate.value for name, own in differences},
            "intervals": {name: [own.estimate.low, own.estimate.high] for name, own in differences},
            "verdict": comparison.verdict,
            "needed": comparison.needed and comparison.needed._asdict(),
            "text": " ".join(self._sentences()),
        }

    def show(self, console: Console) -> None:
        headers = ["score", "this policy", "the other", "difference", "paired 95% interval"]
        rows = [
            [
                name,
                rounded(other + gap.value),
                rounded(other),
                signed(gap.value),
                gap.signed_range(),
            ]
            for name, (other, gap) in self._differences.items()
        ]
        title = f"Against {self._against.policy.source}"
        print_table(console, TextTable(title, headers, rows, words=["score"]))
        verdict, *others = self._sentences()
        console.print()
        say(console, verdict, style="bold", wrap=True)
        say(console, *others, wrap=True)

    def _sentences(self) -> Iterator[str]:
        comparison = self._against.comparison
        names = ["total"] if "total" in self._differences else ["error", "cost"]
        found = " and ".join(map(self._finding, names))
        if comparison.verdict == "same":
            found = "the two policies have the same error and cost on every row"
        yield f"{_VERDICTS[comparison.verdict]} {found}."
        if short := comparison.shortfall:
            yield (
                f"But the one that is ahead on {'that' if len(names) == 1 else 'those'} has a "
                f"recall of {percent(short.recall.value)}, under the floor of "
                f"{stated_percent(short.floor)} and its rival's {percent(short.rivals)}."
            )
        elif comparison.verdict == "trade-off":
            error, cost = (abs(self._differences[name].estimate.value) for name in names)
            yield f"The richer one pays if an error of 1 costs more than {rounded(cost / error)}."
        if comparison.needed:
            yield from self._needs(comparison.needed)
        if self._against.evaluation.estimate:
            yield "The other policy orders values that the rows lack, so its figures are estimates."
        for sentence in self._words.floor_sentences(self._against.evaluation.scores):
            yield f"Of the other policy: {sentence}"

    def _finding(self, name: str) -> str:
        difference = self._differences[name]
        if (side := difference.side) in ("lower", "higher"):
            return f"this policy's {name} is {side} by {rounded(abs(difference.estimate.value), 2)}"
        if side == "level":
            return f"this policy's {name} is within 5% of the other's"
        return f"this policy's {name} may be lower or higher"

    def _needs(self, needed: Needed) -> Iterator[str]:
        gap, rows = self._differences[needed.figure].estimate.value, self._own.rows
        start = f"If the {needed.figure} really differs by {signed(gap)},"
        chance = self._own.exploration.chance if self._own.exploration else None
        if needed.cases is None:
            yield f"{start} only exploring would show it."
        elif chance and needed.cases > needed.complete_cases:
            yield (
                f"{start} about {needed.cases:,} labelled cases would show it, with "
                f"{stated_percent(round(chance, 4))} of them explored as now. There are {rows:,}."
            )
        else:
            more = "" if chance is None else " Exploring more would not help."
            yield (
                f"{start} about {needed.cases:,} labelled cases would show it. "
                f"There are {rows:,}.{more}"
            )
            return
        if needed.explore:
            yield f"Or explore {stated_percent(needed.explore)} of another {rows:,} cases."
        else:
            yield f"Even with every case explored, it would take {needed.complete_cases:,}."
