"""How well the label was predicted. Each task fills in the fields that it has."""

from collections.abc import Iterator, Sequence
from typing import Any

from cwcf_ray.intervals import Estimate, wilson
from cwcf_ray.settings.base import Frozen

_MOST_CLASSES = 30


class NumberScores(Frozen):
    """In the label's unit. The two errors follow the row weights."""

    root_mean_squared_error: float
    mean_absolute_error: float
    # The share of rows whose interval holds their label, and the intervals' mean width.
    coverage: Estimate
    interval_width: float


class ChoiceScores(Frozen):
    """What a choice lies between: the mean losses of the best single answer, and of an oracle."""

    # Training rows chose it.
    single: int
    single_loss: Estimate
    oracle_loss: Estimate


class TaskScores(Frozen):
    # Accuracy counts every row once. Error follows the loss matrix and row weights.
    # In regression, accuracy is the share of the variance that is explained: 1 - error.
    # In a choice, it is the share of the gap between `choice`'s two losses that is closed.
    accuracy: Estimate
    error: Estimate
    # Of the purchases. It counts every row once.
    cost: Estimate
    classes: int = 0
    # The confusion matrix's cells that aren't empty: true class, predicted class and rows.
    cells: tuple[tuple[int, int, int], ...] = ()
    # Average precision for the `positive` class.
    pr_auc: float | None = None
    # For each class, if rows come in groups: how many independent rows its own are worth.
    effective_rows: tuple[float, ...] = ()
    number: NumberScores | None = None
    choice: ChoiceScores | None = None

    @property
    def least_error(self) -> float:
        """That of the best answer for every row."""
        return self.choice.oracle_loss.value if self.choice else 0.0

    @property
    def wrong(self) -> Estimate:
        """The share of rows that get a wrong answer."""
        return self.accuracy.complement()

    @property
    def by_class(self) -> list[tuple[int | None, int]]:
        """How many of each class's rows abstain, if any may, and how many get a wrong answer."""
        return [(None, sum(row) - row[k]) for k, row in enumerate(self.confusion)]

    @property
    def confusion(self) -> list[list[int]]:
        """Counts of rows, by true class and then by predicted class."""
        counts = [[0] * self.classes for _ in range(self.classes)]
        for true, predicted, rows in self.cells:
            counts[true][predicted] = rows
        return counts

    @property
    def recall(self) -> list[float | None]:
        return self._right_shares(by=0)

    @property
    def precision(self) -> list[float | None]:
        return self._right_shares(by=1)

    @property
    def never_predicted(self) -> list[int]:
        """The classes that occur but are never the answer."""
        pairs = enumerate(zip(self.recall, self.precision, strict=True))
        return [k for k, (recall, precision) in pairs if recall is not None and precision is None]

    @property
    def class_rows(self) -> list[int]:
        return self._totals(by=0)

    @property
    def most_mistaken(self) -> list[int]:
        """All the classes or, of too many to show, those with the most mistakes."""
        mistakes = [sum(row) - row[k] for k, row in enumerate(self.confusion)]
        return sorted(sorted(range(self.classes), key=lambda k: -mistakes[k])[:_MOST_CLASSES])

    def of_each(self, names: Sequence[str]) -> Iterator[tuple[str, int, Any, Any]]:
        """Each class's name, rows, recall and precision."""
        return zip(names, self.class_rows, self.recall, self.precision, strict=False)

    def class_share(self, label: int, count: int) -> Estimate | None:
        """So many of a class's rows, as a share of them all, if it has any."""
        if not (rows := self.class_rows[label]):
            return None
        return wilson(count / rows, self.effective_rows[label] if self.effective_rows else rows)

    def _totals(self, by: int) -> list[int]:
        totals = [0] * self.classes
        for cell in self.cells:
            totals[cell[by]] += cell[2]
        return totals

    def _right_shares(self, by: int) -> list[float | None]:
        right = {true: rows for true, predicted, rows in self.cells if true == predicted}
        return [right.get(k, 0) / n if n else None for k, n in enumerate(self._totals(by))]
