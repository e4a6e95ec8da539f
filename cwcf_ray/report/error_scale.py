"""Error as the person who decides would say it: a share, an amount, or a typical miss."""

import math
from dataclasses import dataclass
from typing import Literal, Self

from cwcf_ray.core.text import rounded
from cwcf_ray.intervals import Estimate
from cwcf_ray.report.wording import percent, percent_range
from cwcf_ray.results.metrics.scores import Scores
from cwcf_ray.results.trials.records import ProblemFacts

_NAMES = {
    "share": "Wrong answers",
    "weighted": "Weighted error",
    "amount": "Cost of mistakes",
    "miss": "Typical miss",
}


@dataclass(frozen=True)
class ErrorScale:
    kind: Literal["share", "weighted", "amount", "miss"]
    # What an error of 1 is in the prices' unit or, for a miss, in the label's.
    unit: float = 1.0

    @classmethod
    def of(cls, problem: ProblemFacts) -> Self:
        if problem.loss_unit is not None:
            return cls("amount", problem.loss_unit)
        return cls.of_scores(problem.nothing.test, is_plain=problem.plain_loss)

    @classmethod
    def of_scores(cls, scores: Scores, *, is_plain: bool) -> Self:
        if scores.number is None:
            return cls("share" if is_plain else "weighted")
        return cls("miss", scores.number.root_mean_squared_error / (scores.error.value or 1) ** 0.5)

    @property
    def name(self) -> str:
        return _NAMES[self.kind]

    def scaled(self, error: float) -> float:
        return self.unit * (math.sqrt(max(error, 0)) if self.kind == "miss" else error)

    def text(self, error: float) -> str:
        return percent(error) if self.kind == "share" else rounded(self.scaled(error))

    def range(self, error: Estimate) -> str:
        if self.kind == "share":
            return percent_range(error)
        return f"{self.text(error.low)}–{self.text(error.high)}"
