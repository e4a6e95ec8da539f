"""What is predicted: the loss of an answer, its risk under a belief, and the answer to give."""

from abc import ABC, abstractmethod
from typing import NamedTuple

import numpy as np

from cwcf_ray.core.arrays import Floats, Ints, softmax
from cwcf_ray.data.dataset import Rows


class Assessment(NamedTuple):
    """What a predictor's outputs say of each row."""

    belief: Floats
    # The expected loss of each answer.
    risks: Floats
    entropy: Floats
    # What a price counts for against these risks.
    price_weight: Floats


class Target(ABC):
    # How many numbers a predictor gives for a row.
    outputs: int
    # What a loss of 1 costs in the prices' unit, if mistakes and prices share one.
    unit: float | None

    @abstractmethod
    def losses(self, rows: Rows, answers: Ints) -> Floats:
        """Each row's weighted loss. Their mean is the error."""

    @abstractmethod
    def prior(self, rows: Rows) -> Floats:
        """The belief of someone who has seen these rows' labels, and bought nothing."""

    @abstractmethod
    def risks(self, beliefs: Floats) -> Floats:
        """The expected loss of each answer."""

    @abstractmethod
    def sampling_weights(self, rows: Rows) -> Floats:
        """How often training should draw each row."""

    @abstractmethod
    def assess(self, outputs: Floats) -> Assessment:
        """For a predictor that learned from rows drawn by `sampling_weights`."""

    def decide(self, beliefs: Floats) -> Ints:
        answers: Ints = self.risks(beliefs).argmin(axis=-1)
        return answers

    def accuracy(self, rows: Rows, answers: Ints) -> float:
        return float(np.mean(answers == rows.labels))


class Classification(Target):
    """Training draws classes in proportion to their weights, and divides their losses by them.

    So a rare class that matters is learned as well as a common one, and J is unchanged.
    """

    def __init__(self, loss: Floats, unit: float | None = None) -> None:
        """`loss[true class, answer]` is scaled so that its largest entry is 1."""
        self.loss, self.unit, self.outputs = loss, unit, len(loss)
        # The most that a mistake on each class can cost.
        self.class_weights: Floats = np.maximum(loss.max(axis=1), 1e-6)
        self.inverse_weights = (1 / self.class_weights).astype(np.float32)
        self.balanced_loss = (loss * self.inverse_weights[:, None]).astype(np.float32)

    def losses(self, rows: Rows, answers: Ints) -> Floats:
        return rows.weighted(self.loss[rows.labels, answers])

    def prior(self, rows: Rows) -> Floats:
        totals = np.bincount(rows.labels, rows.weights, self.outputs)
        shares: Floats = totals / totals.sum()
        return shares

    def risks(self, beliefs: Floats) -> Floats:
        return beliefs @ self.loss

    def sampling_weights(self, rows: Rows) -> Floats:
        return self.class_weights[rows.labels]

    def assess(self, outputs: Floats) -> Assessment:
        belief = softmax(outputs)
        entropy = -(belief * np.log(belief + 1e-12)).sum(axis=-1)
        risks, price_weight = belief.dot(self.balanced_loss), belief.dot(self.inverse_weights)
        return Assessment(belief, risks, entropy, price_weight)
