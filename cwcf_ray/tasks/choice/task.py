"""No answer is right: each has its own loss on each row, and the least is wanted."""

from typing import TYPE_CHECKING, Any, Self

import numpy as np

from cwcf_ray.core.arrays import Bools, Floats, Ints, Labels, pick, softmax
from cwcf_ray.core.errors import CwcfError
from cwcf_ray.data.dataset import Dataset, Rows
from cwcf_ray.data.schema import Label
from cwcf_ray.settings.problem import ProblemSettings
from cwcf_ray.tasks.choice.belief import LEAST_RISK, SOFTNESS, LossScale, regrets
from cwcf_ray.tasks.choice.models import LossModels
from cwcf_ray.tasks.facts import LabelFacts
from cwcf_ray.tasks.task import Assessment, Calibration, Task

if TYPE_CHECKING:
    from cwcf_ray.data.prepare.labels import LabelReader
    from cwcf_ray.tasks.ensemble import Ensemble
    from cwcf_ray.tasks.losses import Losses, Supervision
    from cwcf_ray.tasks.wording import TaskWording

# In gaps. Training squares regrets, and beyond this they overflow.
_WIDEST = 1e15


class Choice(Task):
    """A label is a row of losses, and the error is the mean loss in the user's own unit.

    The accuracy is the share of the gap that is closed, from the training rows' best single answer
    to an oracle that knows each row's best.
    """

    name = "choice"
    flag = "--loss-columns"
    usual_score = "error"
    error_title = "Mean loss"
    answer_type = np.int16
    calibration_rows = 6000
    has_bounded_loss = False
    has_gains = True
    few_rows_decide = True
    right_measure = "best_answer"

    def __init__(
        self, answers: tuple[Label, ...], scale: LossScale, unit: float | None = None
    ) -> None:
        self.classes, self.scale, self.unit, self.outputs = answers, scale, unit, len(answers) + 1
        self.models, self.identity = LossModels(scale), self.name
        self.subject, self.label_schema = f"{len(answers)} answers", {"enum": list(answers)}

    @staticmethod
    def label_reader() -> "LabelReader":
        from cwcf_ray.tasks.choice.labels import LossReader

        return LossReader()

    @classmethod
    def pose(cls, data: Dataset, settings: ProblemSettings, notes: list[str]) -> Self:
        unit = data.weight_unit if settings.same_unit else None
        answers, scale = data.schema.classes, LossScale.of(data.train)
        *deviations, _ = scale.deviations
        if max(deviations) > _WIDEST * scale.gap:
            raise CwcfError(
                f"The losses of {answers[np.argmax(deviations)]!r} vary over {_WIDEST:g} times as "
                f"much as the {scale.gap:.3g} that a good choice saves. Use a smaller penalty."
            )
        return cls(answers, scale, unit)

    def warnings(self, data: Dataset, settings: ProblemSettings) -> list[str]:
        return []

    def stored(self) -> dict[str, Any]:
        return {"loss_scale": self.scale, "loss_unit": self.unit}

    def describe(self, train: Labels, every: Labels) -> dict[str, Any]:
        figures = zip(self.classes, train.mean(0), (regrets(train) == 0).mean(0), strict=True)
        answers = {a: {"mean_loss": float(mean), "best": float(best)} for a, mean, best in figures}
        return {"answers": answers}

    def prior(self, rows: Rows) -> Floats:
        mean: Floats = np.average(self.scale.standard(rows.labels), 0, rows.weights)
        return mean

    def belief(self, outputs: Floats) -> Floats:
        return outputs

    def risks(self, beliefs: Floats) -> Floats:
        """The expected regrets, as no purchase can save the rest of a loss."""
        return np.maximum(self.scale.regrets(beliefs), 0)

    def assess(self, outputs: Floats) -> Assessment:
        """The planner counts in gaps, whatever the user's unit is."""
        in_gaps = self.scale.regrets(outputs) / self.scale.gap
        chances = softmax(-in_gaps / SOFTNESS)
        entropy = -(chances * np.log(chances + 1e-12)).sum(axis=-1)
        risks = np.maximum(in_gaps, 0) + LEAST_RISK
        return Assessment(outputs, risks, entropy, np.full_like(entropy, 1 / self.scale.gap))

    def calibrated(self, outputs: Floats, temperature: float, bias: Floats | float) -> Floats:
        return outputs

    def fit_calibration(self, outputs: Floats, labels: Labels, counts: Floats) -> Calibration:
        """Squared error already aims at the mean, and the answer must stay the least one stated."""
        return 1.0, 0.0

    def fall_in_loss(self, before: Floats, after: Floats, truth: Floats) -> Floats:
        in_gaps = self.scale.regrets(truth) / self.scale.gap
        fall: Floats = pick(in_gaps, self.decide(before)) - pick(in_gaps, self.decide(after))
        return fall

    def answers(self, beliefs: Floats, risks: Floats) -> Ints:
        answers: Ints = self.scale.regrets(beliefs).argmin(axis=-1)
        return answers

    def labels(self, answers: Ints) -> Labels:
        return np.array(self.classes)[answers]

    def told(self, answer: Any, belief: Floats) -> dict[str, Any]:
        losses = dict(zip(self.classes, self.scale.losses(belief).tolist(), strict=True))
        return {"label": self.classes[answer], "probabilities": {}, "expected_losses": losses}

    def expected_losses(self, beliefs: Floats) -> Floats:
        return self.scale.losses(beliefs)

    def translated(self, other: Self, answers: Ints, beliefs: Floats) -> tuple[Ints, Floats]:
        places = np.array([other.classes.index(answer) for answer in self.classes])
        return places.argsort()[answers], self.scale.standard(
            other.scale.losses(beliefs)[:, places]
        )

    def losses(self, rows: Rows, answers: Ints) -> Floats:
        return rows.weighted(pick(rows.labels, answers))

    def least_losses(self, rows: Rows) -> Floats:
        return rows.weighted(rows.labels.min(axis=1))

    def accuracies(self, rows: Rows, answers: Ints) -> Floats:
        """The mean is a ratio of two means. By the delta method, these have its variance too."""
        over = regrets(rows.labels)
        own, single = (rows.weighted(r) for r in (pick(over, answers), over[:, self.scale.single]))
        # On these rows, the single answer may happen to be always the best.
        gap = single.mean() or self.scale.gap
        left = own.mean() / gap
        excess = own - left * single
        closed: Floats = 1 - left - (excess - excess.mean()) / gap
        return closed

    def is_right(self, labels: Labels, answers: Ints, beliefs: Floats) -> Bools:
        best: Bools = pick(regrets(labels), answers) == 0
        return best

    def scores(
        self, rows: Rows, answers: Ints, beliefs: Floats, losses: Floats, positive: int | None
    ) -> dict[str, Any]:
        from cwcf_ray.tasks.choice.scores import score_choices

        return score_choices(rows, losses, self.accuracies(rows, answers), self.scale.single)

    @staticmethod
    def wording(facts: LabelFacts) -> "TaskWording":
        from cwcf_ray.tasks.choice.wording import ChoiceWording

        return ChoiceWording(facts)

    def ensemble(self) -> "Ensemble":
        from cwcf_ray.tasks.choice.ensemble import LossEnsemble

        return LossEnsemble(self.scale)

    def training_losses(self, supervision: "Supervision") -> "Losses":
        from cwcf_ray.tasks.choice.losses import RegretLosses

        return RegretLosses(supervision, self.scale)
