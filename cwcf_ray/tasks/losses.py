"""What a task says in torch: how a belief is trained, and what a change in one is worth."""

from abc import ABC, abstractmethod
from typing import NamedTuple

from torch import Tensor

LEAST_DOUBT = 0.02


class Supervision(NamedTuple):
    """Of the training rows, on the learner's device. The labels are encoded."""

    labels: Tensor
    weights: Tensor
    soft_labels: Tensor
    # A reward comes from the next belief, with this share of the soft label.
    label_share: float
    # Whether information is judged by the label alone.
    by_label: bool


class Judged(NamedTuple):
    """The twin of `Assessment`, for updates x states x windows, and each step's rewards."""

    belief: Tensor
    risk: Tensor
    entropy: Tensor
    price_weight: Tensor
    # About the most information that any purchase could bring.
    doubt: Tensor
    # These are for the steps between the states. Purchases are ranked by the first.
    information: Tensor
    improvement: Tensor


class Losses(ABC):
    def __init__(self, supervision: Supervision) -> None:
        self._labels, self._weights, self._soft_labels = supervision[:3]
        self._label_share, self._by_label = supervision.label_share, supervision.by_label

    @abstractmethod
    def wanted(self, rows: Tensor, weights: Tensor) -> Tensor:
        """What `loss` needs, for updates x rows whose `weights` are updates x members x rows."""

    @abstractmethod
    def loss(self, outputs: Tensor, wanted: Tensor) -> Tensor:
        """Of one update's members x rows x outputs."""

    @abstractmethod
    def fit(self, outputs: Tensor, rows: Tensor) -> Tensor:
        """How well each belief fits its row's label, in the unit of information."""

    @abstractmethod
    def judge(self, outputs: Tensor, rows: Tensor) -> Judged:
        """`rows` are those of the steps, so there is one fewer than of the states."""
