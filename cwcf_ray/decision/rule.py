"""From a belief to what the user is told. Every kind of policy ends with this one rule."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np

from cwcf_ray.core.arrays import Bools, Floats, Ints, Labels, Records, look_up
from cwcf_ray.data.dataset import Rows
from cwcf_ray.data.schema import Label
from cwcf_ray.decision.floor import RecallFloor
from cwcf_ray.decision.referral import Referral
from cwcf_ray.decision.unweighting import Unweighting, visible
from cwcf_ray.tasks.classification.task import Classification
from cwcf_ray.tasks.task import Task


class Conclusions(NamedTuple):
    """What the user is told of rows that have ended."""

    # A referred row's is only the best guess.
    predictions: Labels
    probabilities: Floats
    # None if no row may be referred.
    referred: Bools | None


@dataclass(frozen=True)
class DecisionRule:
    """The answer of least expected loss, unless a floor or a referral says otherwise.

    A floor's class is the answer just where its probability reaches the threshold. Then an answer
    that risks more than a referral is referred. The floor alone limits its class's misses, so they
    are no part of that risk, nor of the error.
    """

    # It has the cost of mistakes, as training counts them.
    task: Task
    floor: RecallFloor | None = None
    referral: Referral | None = None
    # These are fitted to one policy's beliefs. See `decision/fitting.py`.
    threshold: float | None = None
    unweighting: Unweighting | None = None

    @classmethod
    def of(cls, task: Task, floor: RecallFloor | None, referral: Referral | None) -> Self:
        """Policies plan for a referral as for one more answer."""
        if referral:
            task = Classification(task.classes, task.loss, task.unit, referral.by_class)
        return cls(task, floor, referral)

    @property
    def is_plain(self) -> bool:
        """Whether every row simply gets the answer of least expected loss."""
        return self.floor is None and self.referral is None

    @property
    def changes_nothing(self) -> bool:
        """Whether `conclude` gives back the answers and beliefs as they came."""
        return self.is_plain and self.unweighting is None

    @property
    def may_refer(self) -> bool:
        return self.referral is not None

    @property
    def counts_mistakes_alike(self) -> bool:
        """Those that count at all, which a floor's misses don't."""
        if self.is_plain:
            return self.task.mistakes_are_equal
        alike = 1 - np.eye(len(self.task.loss))
        if self.floor:
            alike[self.floor.label] = 0
        return np.array_equal(self._counted_loss, alike)

    def conclude(
        self, predictions: Labels, beliefs: Floats, encoded: Floats, known_channels: Bools
    ) -> Conclusions:
        """From the answers and beliefs that an agent last gave these rows, and what it knew."""
        weights = None
        if self.unweighting is not None:
            inputs = visible(encoded, known_channels)
            beliefs = self.unweighting.probabilities(beliefs, inputs)
            weights = self.unweighting.weights(inputs) if self.referral else None
        if self.floor and self.threshold is not None:
            reached = beliefs[:, self.floor.label] >= self.threshold
            predictions = np.where(reached, self.floor.label, self._best_other(beliefs))
        if self.referral is None:
            return Conclusions(predictions, beliefs, None)
        stakes = beliefs * (self.referral.mean_weights if weights is None else weights)
        referred = self._risks_of(predictions, stakes) > self.referral.loss
        return Conclusions(predictions, beliefs, referred)

    def at_stakes(self, told: Conclusions, stakes: Floats, is_given: Bools) -> Conclusions:
        """A referral costs the same at any stakes. Stakes that are given replace an estimate."""
        if self.referral is None or told.referred is None:
            return told
        weighted = told.probabilities * self.referral.mean_weights * stakes[:, None]
        referred = self._risks_of(told.predictions, weighted) > self.referral.loss
        return told._replace(referred=np.where(is_given, referred, told.referred))

    def buying_stakes(self, stakes: Floats, risks: Floats) -> Floats:
        """What a purchase is worth at these stakes, as a factor. `risks` are the task's."""
        if self.floor:
            # A miss counts against the floor whatever the row's weight.
            stakes = np.maximum(stakes, 1)
        if self.referral is None:
            return stakes
        # Nothing is worth more than the referral that would end the doubt.
        answering, referring = risks[:, :-1].min(axis=1).clip(1e-12), risks[:, -1].clip(1e-12)
        own: Floats = np.minimum(stakes * answering, referring) / np.minimum(answering, referring)
        return own

    def conclude_blind(self, prior: Floats) -> tuple[float, bool | None]:
        """The best answer to give every row, and whether to refer them all."""
        answer = self.floor.label if self.floor else self.task.decide(prior).item()
        return answer, self.referral and self._refers(np.array([answer]), prior[None]).item()

    def losses(self, rows: Rows, answers: Labels, referred: Bools | None = None) -> Floats:
        """Each row's, as results count it: none for a miss that the floor limits."""
        losses = self.task.losses(rows, answers)
        if self.floor:
            losses = losses * (rows.labels != self.floor.label)
        if self.referral and referred is not None:
            losses = np.where(referred, self.referral.loss, losses)
        return losses

    def counts_like(self, other: "DecisionRule") -> bool:
        """Whether the two were made for about the same costs of mistakes, floor and referral."""
        floors = [rule.floor and (rule.floor.label, rule.floor.recall) for rule in (self, other)]
        if floors[0] != floors[1] or self.may_refer != other.may_refer:
            return False
        # Balanced weights differ a little with the training rows.
        return bool(np.allclose(self._counted_loss, other._counted_loss, rtol=0.25))

    def with_weights_divided(self, mean_weight: float) -> Self:
        """For scoring rows whose weights were divided by this. A referral must count alike."""
        if self.referral is None:
            return self
        return replace(self, referral=self.referral._replace(loss=self.referral.loss / mean_weight))

    def reason(self, label: Label, probabilities: dict[Label, float], referred: bool) -> str:
        """A sentence for a case whose answer may not be the likeliest class."""
        if referred:
            return "It is referred, as the best guess risks more than a referral costs."
        if self.floor and self.threshold is not None:
            own = self.task.classes[self.floor.label]
            return (
                f"To keep its floor on recall, the policy answers {own} from a probability of "
                f"{self.threshold:.3g}, and this case has {probabilities[own]:.3g}."
            )
        if probabilities and probabilities[label] < max(probabilities.values()):
            return f"The answer, {label}, is not the likeliest, but the least expected loss."
        return ""

    # Training compares many ways to stop, on rows that must each time set the threshold anew.
    # So a row's verdict holds what it gets on either side of the threshold, until it is settled.

    @cached_property
    def verdict_type(self) -> np.dtype[np.void]:
        fields = [("answer", self.task.answer_type), ("referred", bool)]
        if self.floor:
            fields += [("probability", np.float32), ("referred_if_reached", bool)]
        return np.dtype(fields)

    def verdicts(self, predictions: Labels, beliefs: Floats) -> Records:
        """Each row's answer and whether it is referred, should it not reach the threshold."""
        verdicts = np.zeros(len(beliefs), self.verdict_type)
        verdicts["answer"] = self._best_other(beliefs) if self.floor else predictions
        if self.floor:
            verdicts["probability"] = beliefs[:, self.floor.label]
        if self.referral:
            verdicts["referred"] = self._refers(verdicts["answer"], beliefs)
        if self.floor and self.referral:
            own = np.full(len(beliefs), self.floor.label)
            verdicts["referred_if_reached"] = self._refers(own, beliefs)
        return verdicts

    def settle(self, verdicts: Records, labels: Labels) -> Records:
        """In place, by the threshold that keeps the floor on these very rows."""
        if self.floor:
            probabilities = verdicts["probability"]
            own = probabilities[labels == self.floor.label]
            reached = probabilities >= self.floor.threshold(own)
            verdicts["answer"][reached] = self.floor.label
            verdicts["referred"][reached] = verdicts["referred_if_reached"][reached]
        return verdicts

    def losses_of(self, rows: Rows, verdicts: Records) -> Floats:
        return self.losses(rows, verdicts["answer"], verdicts["referred"])

    def _best_other(self, beliefs: Floats) -> Ints:
        """The best answer but for the floor's class."""
        assert self.floor is not None
        is_own = np.arange(self.task.outputs) == self.floor.label
        answers: Ints = np.where(is_own, np.inf, beliefs @ self.task.loss).argmin(axis=1)
        return answers

    def _risks_of(self, answers: Ints, stakes: Floats) -> Floats:
        risks: Floats = (stakes * look_up(answers, self._counted_loss.T)).sum(axis=1)
        return risks

    def _refers(self, answers: Ints, beliefs: Floats) -> Bools:
        """By the beliefs that training gave, which are of weighted rows."""
        assert self.referral is not None
        return self._risks_of(answers, beliefs) > beliefs @ self.referral.by_class

    @cached_property
    def _counted_loss(self) -> Floats:
        """The loss [true class, answer], without the misses that a floor limits."""
        loss = self.task.loss.copy()
        if self.floor:
            loss[self.floor.label] = 0
        return loss
