"""What every task says of its label: the belief about it, an answer's loss, and the best answer.

Other code asks the task, and never which task it is. The parts that only training needs are
imported when they are asked for, so that a policy in use needs numpy alone.
"""

from abc import ABC, abstractmethod
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple, Self, TypeAlias

import numpy as np

from cwcf_ray.core.arrays import Bools, Floats, Ints, Labels
from cwcf_ray.data.dataset import Dataset, Rows
from cwcf_ray.data.schema import Label
from cwcf_ray.settings.problem import ProblemSettings
from cwcf_ray.tasks.facts import LabelFacts
from cwcf_ray.tasks.models import Models

if TYPE_CHECKING:
    from cwcf_ray.data.prepare.labels import LabelReader
    from cwcf_ray.tasks.ensemble import Ensemble
    from cwcf_ray.tasks.losses import Losses, Supervision
    from cwcf_ray.tasks.wording import TaskWording

# The temperature and the bias that `Task.calibrated` takes.
Calibration: TypeAlias = tuple[float, Floats | float]

_FEW_ROWS = 5
# How many average rows' mistakes one row's must outweigh to sway a choice.
_HEAVY = 3


class Assessment(NamedTuple):
    """What a predictor's outputs say of each row."""

    belief: Floats
    # The expected loss of each answer, and then of any abstention.
    risks: Floats
    entropy: Floats
    # What a price counts for against these risks.
    price_weight: Floats


class Task(ABC):
    name: ClassVar[str]
    # How a user asks for it.
    flag: ClassVar[str]
    # Which of "accuracy" and "error" says best how well a policy does.
    usual_score: ClassVar[str]
    # What its error is called where `wording`, which needs scipy, may be out of reach.
    error_title: ClassVar[str]
    # The smallest type that holds an answer.
    answer_type: ClassVar[type]
    # How many rows are enough to calibrate beliefs on.
    calibration_rows: ClassVar[float]
    # Whether an unweighted row's loss is at most 1, so that the error is a share.
    has_bounded_loss: ClassVar[bool]
    # Whether a loss may be negative, and whether a belief is a probability for each answer.
    has_gains: ClassVar[bool] = False
    has_probabilities: ClassVar[bool] = False
    # Whether a few rows' losses usually decide a mean. The validation rows alone then overrule the
    # recipe, which has all the held-out rows to go by, only where they are sure.
    few_rows_decide: ClassVar[bool] = False
    # What subgroups.csv calls the share of rows that `is_right`. Recall is taken class by class.
    right_measure: ClassVar[str]

    # How many numbers a predictor gives for a row.
    outputs: int
    # What a loss of 1 costs in the prices' unit, if mistakes and prices share one.
    unit: float | None
    models: Models
    # What, besides the rows, must stay the same for a run to resume.
    identity: Any
    # What there is to predict, in a few words, and the JSON Schema of such a label.
    subject: str
    label_schema: dict[str, Any]
    # The names of the answers, if there is a list of them, and the loss [true class, answer].
    classes: tuple[Label, ...] = ()
    loss: Floats = np.zeros((0, 0))
    # How often training draws each class, as `class_of` numbers them.
    class_weights: Floats = np.ones(1)
    # The share of new rows whose label their interval should hold, if answers have intervals.
    coverage: float | None = None
    # Whether the error of unweighted rows is simply 1 - accuracy.
    mistakes_are_equal: bool = False

    # Posing and storing it.

    @staticmethod
    @abstractmethod
    def label_reader() -> "LabelReader": ...

    @classmethod
    @abstractmethod
    def pose(cls, data: Dataset, settings: ProblemSettings, notes: list[str]) -> Self:
        """The task that the settings ask for. What the user should hear is added to `notes`."""

    @abstractmethod
    def warnings(self, data: Dataset, settings: ProblemSettings) -> list[str]:
        """Why these rows may not serve it."""

    @abstractmethod
    def stored(self) -> dict[str, Any]:
        """Its fields of `StoredTask`."""

    @abstractmethod
    def describe(self, train: Labels, every: Labels) -> dict[str, Any]:
        """What `cwcf inspect` says of the training rows' labels, and of all."""

    # Beliefs.

    @abstractmethod
    def prior(self, rows: Rows) -> Floats:
        """The belief of someone who has seen these rows' labels, and bought nothing."""

    @abstractmethod
    def belief(self, outputs: Floats) -> Floats: ...

    def mixed(self, beliefs: Floats, chances: Floats) -> Floats:
        """One belief for each row, from rows x beliefs of which each is right with its chance."""
        mixed: Floats = (beliefs * chances[:, None]).sum(axis=1)
        return mixed

    @abstractmethod
    def risks(self, beliefs: Floats) -> Floats:
        """The expected loss of each answer, and then of any abstention."""

    @abstractmethod
    def assess(self, outputs: Floats) -> Assessment:
        """For a predictor that learned from rows drawn by `sampling_weights`."""

    @abstractmethod
    def calibrated(self, outputs: Floats, temperature: float, bias: Floats | float) -> Floats:
        """The belief to state, for such a predictor."""

    @abstractmethod
    def fit_calibration(self, outputs: Floats, labels: Labels, counts: Floats) -> Calibration:
        """On held-out rows, each of which stands for `counts` rows."""

    def temperature_of_mean(self, outputs: Floats, temperature: float) -> float:
        """For the mean of these members x rows x outputs, from one member's `temperature`."""
        return temperature

    @abstractmethod
    def fall_in_loss(self, before: Floats, after: Floats, truth: Floats) -> Floats:
        """From one set of outputs to the next, for labels that are the soft labels `truth`."""

    # Answers.

    @abstractmethod
    def answers(self, beliefs: Floats, risks: Floats) -> Labels:
        """Those of least risk. A row that had better abstain has one too."""

    def decide(self, beliefs: Floats) -> Labels:
        return self.answers(beliefs, self.risks(beliefs))

    @abstractmethod
    def labels(self, answers: Labels) -> Labels:
        """As the user knows them."""

    @abstractmethod
    def told(self, answer: Any, belief: Floats) -> dict[str, Any]:
        """The fields of a `Decision` that say what one case's label is."""

    @abstractmethod
    def translated(self, other: Self, answers: Labels, beliefs: Floats) -> tuple[Labels, Floats]:
        """Those of a policy for the same label that was trained on other rows, in these terms."""

    def intervals(self, beliefs: Floats) -> Floats | None:
        """Each belief's low end and high end, in the label's unit."""
        return None

    def expected_losses(self, beliefs: Floats) -> Floats | None:
        """Each answer's, in the user's unit, if that is what a belief states."""
        return None

    # Scores.

    @abstractmethod
    def losses(self, rows: Rows, answers: Labels) -> Floats:
        """Each row's weighted loss. Their mean is the error."""

    def least_losses(self, rows: Rows) -> Floats | float:
        """The part of those that no answer avoids."""
        return 0.0

    @abstractmethod
    def accuracies(self, rows: Rows, answers: Labels) -> Floats:
        """Each row's. Their mean is the accuracy."""

    def accuracy(self, rows: Rows, answers: Labels) -> float:
        return float(self.accuracies(rows, answers).mean())

    @abstractmethod
    def is_right(self, labels: Labels, answers: Labels, beliefs: Floats) -> Bools: ...

    @abstractmethod
    def scores(
        self, rows: Rows, answers: Labels, beliefs: Floats, losses: Floats, positive: int | None
    ) -> dict[str, Any]:
        """Its fields of `Scores`."""

    @staticmethod
    @abstractmethod
    def wording(facts: LabelFacts) -> "TaskWording": ...

    # Training.

    @abstractmethod
    def ensemble(self) -> "Ensemble": ...

    @abstractmethod
    def training_losses(self, supervision: "Supervision") -> "Losses": ...

    def class_of(self, labels: Labels) -> Ints:
        return self.models.class_of(labels)

    def sampling_weights(self, rows: Rows) -> Floats:
        """How often training should draw each row."""
        return self.class_weights[self.class_of(rows.labels)]

    def few_and_heavy(self, rows: Rows) -> Bools:
        """For each class: whether a few of these rows carry a large part of all the error."""
        stakes, classes = (
            rows.weighted(self.sampling_weights(rows)),
            self.class_of(rows.labels),
        )
        counts, totals = (
            np.bincount(classes, by, len(self.class_weights)) for by in (None, stakes)
        )
        flagged: Bools = (counts < _FEW_ROWS) & (totals > _HEAVY * stakes.mean() * counts)
        return flagged
