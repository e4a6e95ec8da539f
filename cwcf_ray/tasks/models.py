"""What ordinary models need to know of a task: boosted trees, a plain network, a tree's leaf."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any, Protocol, TypeAlias

from cwcf_ray.core.arrays import Bools, Floats, Ints, Labels
from cwcf_ray.data.dataset import Rows
from cwcf_ray.trees.forest import Forest

# From rows' values to a model's scores: a logit for each class, or one standard score.
Predict: TypeAlias = Callable[[Floats], Floats]


class Spread(Protocol):
    """A second model, for a task whose scores don't say how sure they are."""

    # LightGBM's parameters for it.
    objective: dict[str, Any]

    def rows(self, rows: Rows, scores: Floats) -> Rows:
        """What it learns from, given the first model's scores. The labels were encoded."""

    def offset(self, outputs: Floats, labels: Labels) -> float:
        """What to add to its scores, given both models' for held-out rows with encoded labels."""


class Forests(Protocol):
    """What takes the place of boosted trees, for a task whose label is many numbers."""

    # The scores that an answer depends on.
    deciding: Bools

    def grow(self, rows: Rows, reads: Bools, seed: int, learns: Bools | None = None) -> Forest:
        """A tree for each row of `reads`. The labels were encoded. See `grow_forest`."""


class Models(ABC):
    # LightGBM's parameters, unless it has `forests`.
    objective: dict[str, Any]
    # What a mistake on each class costs on average, with 1 for the dearest.
    mistake_costs: Floats
    spread: Spread | None = None
    forests: Forests | None = None

    @abstractmethod
    def class_of(self, labels: Labels) -> Ints:
        """Rows are drawn and weighed by class. Without classes, all are as one."""

    @abstractmethod
    def encode(self, labels: Labels) -> Labels:
        """The labels that a model is fitted to."""

    @abstractmethod
    def loss(self, scores: Floats, rows: Rows) -> float:
        """On held-out rows with encoded labels. It counts their full weights."""

    @abstractmethod
    def network_losses(self, scores: Any, labels: Any) -> Any:
        """What a network minimises for each row. These are torch tensors, the labels encoded."""

    @abstractmethod
    def blind_scores(self, prior: Floats) -> Floats:
        """Those of a model that reads nothing."""

    @abstractmethod
    def label_entropy(self, labels: Labels, weights: Floats) -> float:
        """The loss of knowing nothing, in the unit of LightGBM's gains."""

    def fit_outputs(self, predict: Predict, held_out: Rows) -> Callable[[Floats], Floats]:
        """What turns the scores of a model with no `spread` into a predictor's outputs."""
        return lambda scores: scores

    @abstractmethod
    def targets(self, labels: Labels, beliefs: Floats, share: float) -> Floats:
        """The labels, moved by `share` toward some beliefs. A network or a leaf learns these."""

    @abstractmethod
    def stakes(self, weights: Floats, targets: Floats) -> tuple[Floats, Floats]:
        """Each row's weight and its weighted targets, with each class as dear as its mistakes."""

    @abstractmethod
    def leaf_error(self, weights: Floats, targets: Floats) -> float:
        """What rows add to the error if they all get one answer."""

    @abstractmethod
    def leaf_beliefs(
        self, mean: Floats, rows: Rows, shares: Floats, kept: float, inherited: Floats
    ) -> tuple[Floats, Floats]:
        """The belief that a leaf answers by, and the one that it states.

        `mean` is of its rows' targets. A stated belief is `kept` of its own, plus `inherited`.
        """

    def conformal(self, beliefs: Floats, predict: Predict, held_out: Rows) -> Floats:
        """The leaves' beliefs, with any intervals made to hold. `predict` gives rows' beliefs."""
        return beliefs


def row_weights(rows: Rows, by_class: Floats) -> Floats:
    """Each row's own weight times its class's, with a mean of 1."""
    weights = rows.weighted(by_class[rows.labels])
    scaled: Floats = weights / weights.mean()
    return scaled
