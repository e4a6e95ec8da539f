"""How a task is spoken of. Reports take these words from the task, and never ask which it is."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from operator import attrgetter
from typing import Any, ClassVar, NamedTuple

from cwcf_ray.core.tables import Row, TextTable
from cwcf_ray.core.text import percent, rounded, signed
from cwcf_ray.intervals import Estimate
from cwcf_ray.tasks.facts import LabelFacts
from cwcf_ray.tasks.scores import TaskScores


class Tile(NamedTuple):
    name: str
    value: str
    detail: str


class Job(NamedTuple):
    """What a policy is for."""

    sentence: str
    # As in "… from 21 features", and in "a protocol for …".
    opening: str
    subject: str


class Box(NamedTuple):
    """An end of a protocol's flowchart."""

    title: str
    note: str
    # Its CSS class.
    style: str = ""


class ClassLine(NamedTuple):
    name: str
    rows: int
    # None if no test row is of this class.
    wrong: Estimate | None
    referred: float | None


@dataclass(frozen=True)
class ErrorScale:
    """Error as the person who decides would say it: a share, an amount, or a typical miss."""

    name: str
    # What an error of 1 is in the prices' unit or the label's.
    unit: float = 1.0
    is_share: bool = False
    is_squared: bool = False
    # What it counts, where its name doesn't tell. `{}` takes whatever counts besides mistakes.
    note: str = ""

    def scaled(self, error: float) -> float:
        return self.unit * (math.sqrt(max(error, 0)) if self.is_squared else error)

    def text(self, error: float) -> str:
        return percent(error) if self.is_share else rounded(self.scaled(error))

    def range(self, error: Estimate) -> str:
        if self.is_share:
            return error.percent_range
        between = " to " if self.scaled(error.low) < 0 else "–"
        return f"{self.text(error.low)}{between}{self.text(error.high)}"

    def difference(self, gap: Estimate, reference: float) -> str:
        """A paired difference from the error `reference`, with its interval."""
        if gap.low == gap.high == 0:
            return "0"
        factor = 100 if self.is_share else self.unit
        if self.is_squared:
            # √a - √b = (a - b) / (√a + √b)
            roots = self.scaled(reference) + self.scaled(reference + gap.value)
            factor = self.unit**2 / (roots or self.unit)
        unit = " points" if self.is_share else ""
        return f"{signed(factor * gap.value)}{unit} ({gap.signed_range(factor)})"


@dataclass(frozen=True)
class Metric:
    """A figure of a policy's answers, which reads the same wherever policies are shown."""

    scale: ErrorScale
    # What a worse policy has, and a better one. A metric without them only informs.
    worse: str = ""
    better: str = ""
    # As `RowResults.each` and subgroups know it.
    kind: str = "error"
    # From a policy's scores. None if no row counts for it.
    estimate: Callable[[Any], Estimate | None] = attrgetter("error")
    # Within a sentence, where its name won't do.
    called: str = ""

    @property
    def name(self) -> str:
        return self.scale.name

    @property
    def noun(self) -> str:
        return self.called or self.name[0].lower() + self.name[1:]

    def value(self, scores: TaskScores) -> float:
        estimate = self.estimate(scores)
        return estimate.value if estimate else math.nan

    def text(self, scores: TaskScores) -> str:
        return self.scale.text(self.value(scores)) if self.estimate(scores) else "–"

    def tile(self, scores: TaskScores) -> Tile:
        estimate = self.estimate(scores)
        detail = f"likely {self.scale.range(estimate)}" if estimate else "no test case"
        return Tile(self.name, self.text(scores), detail)


@dataclass(frozen=True)
class TaskWording(ABC):
    facts: LabelFacts

    # What `TaskScores.accuracy` is called, and how a sentence says that a policy reaches it.
    score_name: ClassVar[str]
    score_phrase: ClassVar[str]
    # Whether the error only says the score again, so that one of them is enough.
    error_repeats_score: ClassVar[bool]
    error_axis: ClassVar[str]
    # How a sentence names the error beside the score, and what is added to prices in a total.
    error_name: ClassVar[str] = "Weighted error"
    mistakes: ClassVar[str] = "mistakes"
    # What the share of right answers is called in a subgroup.
    right_name: ClassVar[str]
    # What a sentence calls the score, and a method's point of least error.
    score_noun: ClassVar[str] = "accuracy"
    at_best: ClassVar[str] = "most accurate"
    # What features should tell, and the part of the error that they could end.
    truth: ClassVar[str] = "label"
    avoidable: ClassVar[str] = "error"
    # What records of past orders leave unknown.
    unrecorded: ClassVar[str] = "how often today's practice is wrong"

    @property
    def job(self) -> Job:
        label = self.facts.label
        return Job(f"It predicts “{label}”.", f"Predicting {label} ({self.label_kind})", label)

    @property
    @abstractmethod
    def label_kind(self) -> str: ...

    @property
    @abstractmethod
    def errors_heading(self) -> str: ...

    @property
    @abstractmethod
    def error_note(self) -> str:
        """What the error is, for a researcher."""

    @property
    @abstractmethod
    def protocol_note(self) -> str: ...

    @abstractmethod
    def answer(self, answer: float) -> str: ...

    @abstractmethod
    def protocol_end(self, answer: float, ends: Sequence[float], right: int, rows: int) -> Box:
        """`ends` are those of its interval, if it has one."""

    @abstractmethod
    def metrics(self, scores: TaskScores) -> list[Metric]:
        """The first leads. `scores` are any policy's, and give the error its scale."""

    def _priced(self) -> list[Metric]:
        """The error in the prices' unit, if it has that unit."""
        if (unit := self.facts.loss_unit) is None:
            return []
        return [Metric(ErrorScale("Cost of mistakes", unit), "dearer mistakes", "cheaper mistakes")]

    @property
    def is_weighted(self) -> bool:
        """Whether the error must be shown beside the score."""
        return not (self.facts.plain_loss or self.error_repeats_score)

    # The rest add to a report, and a task gives those that it has.

    def sentences(self, scores: TaskScores) -> Iterable[str]:
        return ()

    def cautions(self, scores: TaskScores, rows: str) -> Iterable[str]:
        """`rows` is what the reader calls those that were scored."""
        return ()

    def figures(self, scores: TaskScores) -> dict[str, str]:
        """Under `errors_heading`."""
        return {}

    def cells(self, scores: TaskScores) -> dict[str, str]:
        """In the table of policies."""
        return {}

    def cell_notes(self) -> Iterable[str]:
        return ()

    def columns(self, scores: TaskScores) -> Row:
        """Of frontier.csv."""
        return {}

    def class_lines(self, scores: TaskScores) -> list[ClassLine]:
        return []

    def class_table(self, scores: TaskScores, notes: Sequence[str]) -> TextTable:
        return TextTable()

    def evaluation_table(self, scores: TaskScores) -> TextTable:
        return TextTable()
