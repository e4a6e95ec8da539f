"""A class as the label, with a loss for each kind of mistake."""

from typing import TYPE_CHECKING, Any, Self

import numpy as np

from cwcf_ray.core.arrays import Bools, Floats, Ints, Labels, softmax
from cwcf_ray.data.dataset import Dataset, Rows
from cwcf_ray.data.schema import Label
from cwcf_ray.settings.problem import ProblemSettings
from cwcf_ray.tasks.classification.models import ClassModels
from cwcf_ray.tasks.facts import LabelFacts
from cwcf_ray.tasks.task import Assessment, Calibration, Task

if TYPE_CHECKING:
    from cwcf_ray.data.prepare.labels import LabelReader
    from cwcf_ray.tasks.ensemble import Ensemble
    from cwcf_ray.tasks.losses import Losses, Supervision
    from cwcf_ray.tasks.wording import TaskWording


class Classification(Task):
    """Training draws classes in proportion to their weights, and divides their losses by them.

    So a rare class that matters is learned as well as a common one, and J is unchanged.
    """

    name = "classification"
    flag = "--task classification"
    usual_score = "accuracy"
    error_title = "Weighted error"
    answer_type = np.int16
    calibration_rows = 6000
    has_bounded_loss = True
    has_probabilities = True
    right_measure = "recall"

    def __init__(
        self,
        classes: tuple[Label, ...],
        loss: Floats,
        unit: float | None = None,
        abstaining: Floats | None = None,
    ) -> None:
        """`abstaining` is each class's loss for giving no answer, if a row may do that."""
        self.classes, self.loss, self.unit, self.outputs = classes, loss, unit, len(loss)
        self._every_loss = loss if abstaining is None else np.column_stack([loss, abstaining])
        self.mistakes_are_equal = np.array_equal(self._every_loss, 1 - np.eye(len(loss)))
        # The most that a mistake on each class can cost.
        self.class_weights = np.maximum(loss.max(axis=1), 1e-6)
        self.inverse_weights = (1 / self.class_weights).astype(np.float32)
        self._is_even = bool((self.inverse_weights == 1).all())
        self.balanced_loss = (self._every_loss * self.inverse_weights[:, None]).astype(np.float32)
        # Added to the logits, these give the classes' true odds back.
        self.offsets = np.log(self.inverse_weights)
        self.models = ClassModels(self._every_loss, self.class_weights)
        self.identity, self.subject = loss.tolist(), f"{len(classes)} classes"
        self.label_schema = {"enum": list(classes)}

    @staticmethod
    def label_reader() -> "LabelReader":
        from cwcf_ray.tasks.classification.labels import ClassReader

        return ClassReader()

    @classmethod
    def pose(cls, data: Dataset, settings: ProblemSettings, notes: list[str]) -> Self:
        from cwcf_ray.tasks.classification.mistakes_file import cost_of_mistakes

        return cls.of_costs(cost_of_mistakes(settings, data, notes), data, settings)

    @classmethod
    def of_costs(cls, costs: Floats, data: Dataset, settings: ProblemSettings) -> Self:
        """The dearest mistake gets a loss of 1."""
        largest = float(costs.max())
        unit = largest * data.weight_unit if settings.same_unit else None
        return cls(data.schema.classes, costs / largest, unit)

    def warnings(self, data: Dataset, settings: ProblemSettings) -> list[str]:
        from cwcf_ray.tasks.classification.labels import looks_like_a_number, too_few_rows

        heavy = self.few_and_heavy(data.validation)
        return [*looks_like_a_number(data.schema, settings), *too_few_rows(data, heavy)]

    def stored(self) -> dict[str, Any]:
        return {"loss": self.loss.tolist(), "loss_unit": self.unit}

    def describe(self, train: Labels, every: Labels) -> dict[str, Any]:
        counts = np.bincount(every, minlength=self.outputs).tolist()
        classes = dict(zip(map(str, self.classes), counts, strict=True))
        return {"classes": classes, "loss": self.loss.tolist()}

    def prior(self, rows: Rows) -> Floats:
        totals = np.bincount(rows.labels, rows.weights, self.outputs)
        shares: Floats = totals / totals.sum()
        return shares

    def belief(self, outputs: Floats) -> Floats:
        return softmax(outputs)

    def risks(self, beliefs: Floats) -> Floats:
        return beliefs @ self._every_loss

    def assess(self, outputs: Floats) -> Assessment:
        belief = self.belief(outputs)
        entropy = -(belief * np.log(belief + 1e-12)).sum(axis=-1)
        weight = np.ones_like(entropy) if self._is_even else belief.dot(self.inverse_weights)
        return Assessment(belief, belief.dot(self.balanced_loss), entropy, weight)

    def calibrated(self, outputs: Floats, temperature: float, bias: Floats | float) -> Floats:
        return softmax(outputs / temperature + (self.offsets + bias).astype(np.float32))

    def fit_calibration(self, outputs: Floats, labels: Ints, counts: Floats) -> Calibration:
        from cwcf_ray.tasks.classification.calibration import fit_temperature_and_bias

        return fit_temperature_and_bias(outputs, labels, self.offsets, counts)

    def fall_in_loss(self, before: Floats, after: Floats, truth: Floats) -> Floats:
        old, new = (self.assess(outputs).risks.argmin(axis=1) for outputs in (before, after))
        losses, each = truth @ self.balanced_loss, np.arange(len(new))
        fall: Floats = losses[each, old] - losses[each, new]
        return fall

    def answers(self, beliefs: Floats, risks: Floats) -> Ints:
        answers: Ints = risks[..., : self.outputs].argmin(axis=-1)
        return answers

    def labels(self, answers: Ints) -> Labels:
        one_type = len(set(map(type, self.classes))) == 1
        return np.array(self.classes, None if one_type else object)[answers]

    def told(self, answer: Any, belief: Floats) -> dict[str, Any]:
        probabilities = dict(zip(self.classes, belief.tolist(), strict=True))
        return {"label": self.classes[answer], "probabilities": probabilities}

    def translated(self, other: Self, answers: Ints, beliefs: Floats) -> tuple[Ints, Floats]:
        places = np.array([self.classes.index(label) for label in other.classes])
        return places[answers], beliefs @ np.eye(self.outputs, dtype=np.float32)[places]

    def losses(self, rows: Rows, answers: Ints) -> Floats:
        return rows.weighted(self.loss[rows.labels, answers])

    def accuracies(self, rows: Rows, answers: Ints) -> Floats:
        right: Floats = (answers == rows.labels) * 1.0
        return right

    def is_right(self, labels: Ints, answers: Ints, beliefs: Floats) -> Bools:
        right: Bools = answers == labels
        return right

    def scores(
        self, rows: Rows, answers: Ints, beliefs: Floats, losses: Floats, positive: int | None
    ) -> dict[str, Any]:
        from cwcf_ray.tasks.classification.scores import score_classes

        return score_classes(rows, answers, beliefs, losses, positive)

    @staticmethod
    def wording(facts: LabelFacts) -> "TaskWording":
        from cwcf_ray.tasks.classification.wording import ClassWording

        return ClassWording(facts)

    def ensemble(self) -> "Ensemble":
        from cwcf_ray.tasks.classification.ensemble import ClassEnsemble

        return ClassEnsemble(self.classes, self.class_weights, self.models.objective)

    def training_losses(self, supervision: "Supervision") -> "Losses":
        from cwcf_ray.tasks.classification.losses import ClassLosses

        return ClassLosses(supervision, self.inverse_weights, self.balanced_loss)
