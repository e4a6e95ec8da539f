"""A number as the label, with squared error as the loss."""

import math
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from cwcf_ray.core.arrays import Bools, Floats, Labels
from cwcf_ray.core.text import counted
from cwcf_ray.data.dataset import Dataset, Rows
from cwcf_ray.settings.problem import ProblemSettings
from cwcf_ray.tasks.facts import LabelFacts
from cwcf_ray.tasks.regression.belief import (
    MEAN,
    VARIANCE,
    Scale,
    fit_stretch_and_shift,
    from_outputs,
    reach,
    stretched,
)
from cwcf_ray.tasks.regression.models import NumberModels
from cwcf_ray.tasks.task import Assessment, Calibration, Task

if TYPE_CHECKING:
    from cwcf_ray.data.prepare.labels import LabelReader
    from cwcf_ray.tasks.ensemble import Ensemble
    from cwcf_ray.tasks.losses import Losses, Supervision
    from cwcf_ray.tasks.wording import TaskWording

# A few rows far from all others could make it seem that members' errors are all their own.
_MOST_DISAGREEMENT = 0.25


class Regression(Task):
    """Labels and answers are in the label's own unit. Beliefs and losses are in standard scores.

    So the error is the mean squared error over the training rows' variance.
    """

    name = "regression"
    flag = "--task regression"
    usual_score = "error"
    error_title = "Share of variance unexplained"
    answer_type = np.float64
    calibration_rows = math.inf
    has_bounded_loss = False
    right_measure = "coverage"
    outputs = 2
    subject = "a number to predict"
    label_schema = {"type": "number"}
    coverage: float

    def __init__(self, scale: Scale, coverage: float, unit: float | None = None) -> None:
        self.scale, self.coverage, self.unit = scale, coverage, unit
        self.models, self._reach = NumberModels(scale, coverage), reach(coverage)
        self.identity = coverage

    @staticmethod
    def label_reader() -> "LabelReader":
        from cwcf_ray.tasks.regression.labels import NumberReader

        return NumberReader()

    @classmethod
    def pose(cls, data: Dataset, settings: ProblemSettings, notes: list[str]) -> Self:
        scale = Scale.of(data.train)
        unit = scale.deviation**2 * data.weight_unit
        return cls(scale, settings.coverage, unit if settings.same_unit else None)

    def warnings(self, data: Dataset, settings: ProblemSettings) -> list[str]:
        if len(data.validation) >= (needed := math.ceil(2 / (1 - self.coverage) - 1 - 1e-9)):
            return []
        return [
            f"With only {counted(len(data.validation), 'validation row')}, intervals may cover "
            f"less than {100 * self.coverage:g}% of new rows. That takes {needed:,} of them. "
            "Add rows, or raise --validation-share."
        ]

    def stored(self) -> dict[str, Any]:
        return {"scale": self.scale, "coverage": self.coverage, "loss_unit": self.unit}

    def describe(self, train: Labels, every: Labels) -> dict[str, Any]:
        number = {"low": float(train.min()), "mean": self.scale.mean, "high": float(train.max())}
        return {"number": number | {"deviation": self.scale.deviation}}

    def prior(self, rows: Rows) -> Floats:
        own = Scale.of(rows)
        variance = (own.deviation / self.scale.deviation) ** 2
        return np.array([(own.mean - self.scale.mean) / self.scale.deviation, variance])

    def belief(self, outputs: Floats) -> Floats:
        return from_outputs(outputs)

    def mixed(self, beliefs: Floats, chances: Floats) -> Floats:
        """How the means differ adds to the variance."""
        means = beliefs[..., MEAN, None]
        squares = (means - super().mixed(means, chances)[:, None]) ** 2
        return super().mixed(beliefs + squares * (np.arange(2) == VARIANCE), chances)

    def risks(self, beliefs: Floats) -> Floats:
        """Only one answer is worth giving: the mean."""
        return beliefs[..., VARIANCE, None]

    def assess(self, outputs: Floats) -> Assessment:
        belief = self.belief(outputs)
        entropy = np.log(belief[..., VARIANCE]) / 2
        return Assessment(belief, self.risks(belief), entropy, np.ones_like(entropy))

    def calibrated(self, outputs: Floats, temperature: float, bias: Floats | float) -> Floats:
        return stretched(self.belief(outputs), temperature, bias)

    def fit_calibration(self, outputs: Floats, labels: Labels, counts: Floats) -> Calibration:
        scores = self.scale.standard(labels)
        return fit_stretch_and_shift(self.belief(outputs), scores, self.coverage)

    def temperature_of_mean(self, outputs: Floats, temperature: float) -> float:
        """A member's squared error is the mean's plus their variance (Krogh and Vedelsby, 1995)."""
        stated = temperature**2 * self.belief(outputs.mean(axis=0))[:, VARIANCE]
        share = float(np.mean(outputs[..., MEAN].var(axis=0) / stated))
        return temperature * math.sqrt(1 - min(share, _MOST_DISAGREEMENT))

    def fall_in_loss(self, before: Floats, after: Floats, truth: Floats) -> Floats:
        mean = truth[..., MEAN]
        return (mean - before[..., MEAN]) ** 2 - (mean - after[..., MEAN]) ** 2

    def answers(self, beliefs: Floats, risks: Floats) -> Labels:
        return self.scale.numbers(beliefs[..., MEAN])

    def labels(self, answers: Labels) -> Labels:
        return answers

    def told(self, answer: Any, belief: Floats) -> dict[str, Any]:
        interval = tuple(self.intervals(belief).tolist())
        return {"label": float(answer), "probabilities": {}, "interval": interval}

    def intervals(self, beliefs: Floats) -> Floats:
        half = self._reach * np.sqrt(beliefs[..., VARIANCE, None].astype(np.float64))
        return self.scale.numbers(beliefs[..., MEAN, None] + half * np.array([-1, 1]))

    def translated(self, other: Self, answers: Labels, beliefs: Floats) -> tuple[Labels, Floats]:
        variances = beliefs[:, VARIANCE] * (other.scale.deviation / self.scale.deviation) ** 2
        return answers, np.column_stack([self.scale.standard(answers), variances])

    def losses(self, rows: Rows, answers: Labels) -> Floats:
        return rows.weighted(((answers - rows.labels) / self.scale.deviation) ** 2)

    def accuracies(self, rows: Rows, answers: Labels) -> Floats:
        """Their mean is the share of the variance that is explained."""
        return 1 - self.losses(rows, answers)

    def is_right(self, labels: Labels, answers: Labels, beliefs: Floats) -> Bools:
        """Whether the interval holds the label."""
        low, high = self.intervals(beliefs).T
        held: Bools = (low <= labels) & (labels <= high)
        return held

    def scores(
        self, rows: Rows, answers: Labels, beliefs: Floats, losses: Floats, positive: int | None
    ) -> dict[str, Any]:
        from cwcf_ray.intervals import amount_interval, share_interval
        from cwcf_ray.tasks.scores import NumberScores

        error = amount_interval(losses, rows.groups, rows.weights)
        held = self.is_right(rows.labels, answers, beliefs)
        number = NumberScores(
            root_mean_squared_error=self.scale.deviation * error.value**0.5,
            mean_absolute_error=rows.weighted(np.abs(answers - rows.labels)).mean(),
            coverage=share_interval(held * 1.0, rows.groups),
            interval_width=np.diff(self.intervals(beliefs)).mean(),
        )
        return {"accuracy": error.complement(), "error": error, "number": number}

    @staticmethod
    def wording(facts: LabelFacts) -> "TaskWording":
        from cwcf_ray.tasks.regression.wording import NumberWording

        return NumberWording(facts)

    def ensemble(self) -> "Ensemble":
        from cwcf_ray.tasks.regression.ensemble import NumberEnsemble

        return NumberEnsemble(self.scale, self.models.objective)

    def training_losses(self, supervision: "Supervision") -> "Losses":
        from cwcf_ray.tasks.regression.losses import NumberLosses

        return NumberLosses(supervision)
