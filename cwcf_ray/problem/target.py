"""What is predicted: the loss of an answer, its risk under a belief, and the answer to give."""

from abc import ABC, abstractmethod
from typing import NamedTuple

import numpy as np

from cwcf_ray.core.arrays import Bools, Floats, Ints, Labels, softmax
from cwcf_ray.data.dataset import Rows


class Assessment(NamedTuple):
    """What a predictor's outputs say of each row."""

    belief: Floats
    # The expected loss of each answer, and then of any referral.
    risks: Floats
    entropy: Floats
    # What a price counts for against these risks.
    price_weight: Floats


class Referral(NamedTuple):
    """Handing a case to a person. Its loss is the same whatever the row's weight."""

    loss: float
    # The mean weight of each class's rows.
    mean_weights: tuple[float, ...]


class Target(ABC):
    # How many numbers a predictor gives for a row.
    outputs: int
    # What a loss of 1 costs in the prices' unit, if mistakes and prices share one.
    unit: float | None
    referral: Referral | None = None
    # The smallest type that holds an answer.
    answer_type: type = np.int16

    @abstractmethod
    def losses(self, rows: Rows, answers: Labels) -> Floats:
        """Each row's weighted loss. Their mean is the error."""

    @abstractmethod
    def prior(self, rows: Rows) -> Floats:
        """The belief of someone who has seen these rows' labels, and bought nothing."""

    @abstractmethod
    def risks(self, beliefs: Floats) -> Floats:
        """The expected loss of each answer, and then of any referral."""

    @abstractmethod
    def sampling_weights(self, rows: Rows) -> Floats:
        """How often training should draw each row."""

    @abstractmethod
    def assess(self, outputs: Floats) -> Assessment:
        """For a predictor that learned from rows drawn by `sampling_weights`."""

    @abstractmethod
    def fall_in_loss(self, before: Floats, after: Floats, taught: Floats) -> Floats:
        """From one set of outputs to the next, if `taught` is the truth."""

    def belief(self, outputs: Floats) -> Floats:
        return softmax(outputs)

    def answers(self, assessment: Assessment) -> Labels:
        return self.best(assessment.risks)

    def decide(self, beliefs: Floats) -> Labels:
        return self.best(self.risks(beliefs))

    def best(self, risks: Floats) -> Ints:
        """The answer of least risk. A case that is referred has one too."""
        answers: Ints = (risks[..., :-1] if self.referral else risks).argmin(axis=-1)
        return answers

    def accuracy(self, rows: Rows, answers: Labels) -> float:
        return float(np.mean(answers == rows.labels))


class Classification(Target):
    """Training draws classes in proportion to their weights, and divides their losses by them.

    So a rare class that matters is learned as well as a common one, and J is unchanged.
    """

    def __init__(
        self, loss: Floats, unit: float | None = None, referral: Referral | None = None
    ) -> None:
        """`loss[true class, answer]` is scaled so that its largest entry is 1, but for a floor."""
        self.loss, self.unit, self.outputs, self.referral = loss, unit, len(loss), referral
        # Beliefs are of weighted rows, so a referral's loss is divided by the weights.
        referring = [referral.loss / np.array(referral.mean_weights)] if referral else []
        self._every_loss = np.column_stack([loss, *referring])
        # The most that a mistake on each class can cost.
        self.class_weights: Floats = np.maximum(loss.max(axis=1), 1e-6)
        self.inverse_weights = (1 / self.class_weights).astype(np.float32)
        self.balanced_loss = (self._every_loss * self.inverse_weights[:, None]).astype(np.float32)

    def losses(self, rows: Rows, answers: Ints) -> Floats:
        """The answer after the last class is a referral."""
        losses = rows.weighted(self._every_loss[rows.labels, answers])
        if self.referral:
            losses[answers == self.outputs] = self.referral.loss
        return losses

    def refers(self, answers: Ints, probabilities: Floats, weights: Floats | None = None) -> Bools:
        """Whether each answer risks more than a referral, if a row of each class has `weights`."""
        assert self.referral is not None
        stakes = probabilities * (self.referral.mean_weights if weights is None else weights)
        referred: Bools = (stakes * self.loss.T[answers]).sum(axis=1) > self.referral.loss
        return referred

    def prior(self, rows: Rows) -> Floats:
        totals = np.bincount(rows.labels, rows.weights, self.outputs)
        shares: Floats = totals / totals.sum()
        return shares

    def risks(self, beliefs: Floats) -> Floats:
        return beliefs @ self._every_loss

    def sampling_weights(self, rows: Rows) -> Floats:
        return self.class_weights[rows.labels]

    def assess(self, outputs: Floats) -> Assessment:
        belief = self.belief(outputs)
        entropy = -(belief * np.log(belief + 1e-12)).sum(axis=-1)
        risks, price_weight = belief.dot(self.balanced_loss), belief.dot(self.inverse_weights)
        return Assessment(belief, risks, entropy, price_weight)

    def fall_in_loss(self, before: Floats, after: Floats, taught: Floats) -> Floats:
        old, new = (self.assess(outputs).risks.argmin(axis=1) for outputs in (before, after))
        losses, each = taught @ self.balanced_loss, np.arange(len(new))
        fall: Floats = losses[each, old] - losses[each, new]
        return fall
