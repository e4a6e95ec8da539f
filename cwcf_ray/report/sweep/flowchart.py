"""A protocol's boxes on a grid, and the largest type in which they fill one printed sheet."""

import itertools
import math
import textwrap
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple, Self

from cwcf_ray.core.text import rounded
from cwcf_ray.results.metrics.flowchart import Step
from cwcf_ray.results.trials.records import ProblemFacts

# In points: what both A4 and Letter leave within the margins, and the text around the chart.
_WIDTH, _HEIGHT, _TEXT = 527, 716, 9
# In em, as flowchart.css has them: a line, a box's padding, the arrows, and a gap with none.
_LINE, _PADDING, _ACROSS, _DOWN, _GAP = 1.2, 0.8, 2.6, 1.3, 0.4
# A wide font's mean character, with room for the ends of lines.
_CHARACTER = 0.66


class Type(NamedTuple):
    points: int
    # Whether a box's parts share a line where they fit.
    is_tight: bool


# The best first. A protocol that fits in none runs on to another sheet.
_TYPES = [*(Type(points, False) for points in range(20, 8, -1)), Type(9, True), Type(8, True)]


@dataclass(frozen=True)
class Node:
    """The shorter branch goes across and the longer one down, which keeps the chart narrow."""

    row: int
    column: int
    get: str
    title: str
    note: str
    style: str
    # A question's branches, across and then down, each after its reply.
    branches: tuple[tuple[str, "Node"], ...] = ()

    @classmethod
    def of(cls, problem: ProblemFacts, step: Step, row: int = 0, column: int = 0) -> Self:
        def end(step: Step) -> tuple[str, str, str]:
            ends = step.interval or ()
            return problem.words.protocol_end(
                step.answer, ends, step.right, step.rows, step.referred
            )

        if not (step.no and step.yes):
            title, note, style = end(step)
            return cls(row, column, "", title, note, f"end {style}".strip())
        replies = [("no" + "*" * (step.missing_is_yes is False), step.no)]
        replies += [("yes" + "*" * (step.missing_is_yes is True), step.yes)]
        (first, across), (second, down) = sorted(replies, key=lambda reply: reply[1].questions)
        branches = (
            (first, cls.of(problem, across, row, column + 1)),
            (second, cls.of(problem, down, row + across.questions + 1, column)),
        )
        lack = "No result" if step.missing_is_yes is None else "Can't be had"
        note = f"{lack}: {end(step.unanswered)[0]}" if step.unanswered else ""
        return cls(row, column, _get(problem, step), step.question, note, "question", branches)

    def __iter__(self) -> Iterator["Node"]:
        yield self
        for _, node in self.branches:
            yield from node

    @property
    def rows(self) -> int:
        return 1 + max(node.row for node in self)

    @property
    def columns(self) -> int:
        return 1 + max(node.column for node in self)

    def printed(self, beside: Sequence[str]) -> Type:
        """On a sheet that also has these paragraphs."""
        lines = sum(_lines(text, _WIDTH / _TEXT) + 0.3 for text in beside)
        room = _HEIGHT - lines * 1.25 * _TEXT
        return next((each for each in _TYPES if self._height(*each) <= room), _TYPES[-1])

    def _height(self, size: int, is_tight: bool) -> float:
        width = (_WIDTH / size + _ACROSS) / self.columns - _ACROSS - _PADDING
        # A word is never broken for the sake of larger type.
        words = (word for node in self for word in f"{node.get} {node.title}".split())
        if size > _TEXT and max(map(len, words)) * _CHARACTER > width:
            return math.inf
        lines = [0] * self.rows
        for node in self:
            parts = [node.get, node.title, node.note]
            own = sum(_lines(text, width) for text in parts)
            if is_tight:
                pairs = ("  ".join(pair) for pair in itertools.pairwise(filter(None, parts)))
                own -= any(_lines(pair, width) == 1 for pair in pairs)
            lines[node.row] = max(lines[node.row], own)
        arrows = len({node.row for node in self if node.branches})
        return size * (sum(lines) * _LINE + self.rows * (_PADDING + _GAP) + arrows * (_DOWN - _GAP))


def _lines(text: str, width: float) -> int:
    return len(textwrap.wrap(text, max(1, int(width / _CHARACTER))))


def _get(problem: ProblemFacts, step: Step) -> str:
    if not step.buys:
        return ""
    first, *others = (problem.features[at] for at in step.buys)
    rest = "".join(f"{', then' if other.requires else ' +'} {other.name}" for other in others)
    price = f"{step.price:,.4g}" if step.price < 1000 else rounded(step.price)
    return f"Get {first.name}{rest} ({price})"
