"""What a task says of scikit-learn-style models on all features, whose blend softens the labels."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from typing import Any, ClassVar, NamedTuple, TypeAlias

import numpy as np

from cwcf_ray.core.arrays import Floats, Labels
from cwcf_ray.core.lightgbm import lightgbm, quick_parameters
from cwcf_ray.data.dataset import Rows
from cwcf_ray.tasks.models import Predict

FOREST_SIZE = 24
# Learns from some rows, and may stop by others. It is told a seed.
Fit: TypeAlias = Callable[[Rows, Rows, int], Predict]


class Blend(NamedTuple):
    # From each model's scores to each class's probability, or to one column of standard scores.
    beliefs: Callable[[Sequence[Floats]], Floats]
    # The mean loss on the rows that it was fitted to.
    loss: float


class Ensemble(ABC):
    """A model predicts each class's probability, or one column of standard scores."""

    # What scikit-learn calls such a model.
    estimator_type: ClassVar[str]
    # How many scores a model gives for a row, and the type that they are kept in.
    width: int
    score_type: ClassVar[type]

    @abstractmethod
    def boosting(self, rows: Rows, held_out: Rows, seed: int) -> Predict:
        """A built-in model, as are the next two. These learn from encoded labels."""

    @abstractmethod
    def extra_trees(self, rows: Rows, held_out: Rows, seed: int, least: int = 4) -> Predict:
        """They split no fewer than the `least` rows."""

    @abstractmethod
    def linear(self, rows: Rows, held_out: Rows, seed: int) -> Predict: ...

    @abstractmethod
    def fit_estimator(
        self, model: Any, inputs: Any, labels: Labels, by_name: bool, **weights: Floats
    ) -> Callable[[Any], Floats]:
        """Fit the user's own, and check what it then predicts.

        It gets the classes themselves if `by_name`, and otherwise their positions.
        """

    def scores(self, predictions: Floats, least: float) -> Floats:
        """No model is believed when it calls a class less likely than `least`."""
        return predictions

    @abstractmethod
    def blend(self, scores: Sequence[Floats], rows: Rows) -> Blend:
        """The best for held-out rows with encoded labels."""

    @abstractmethod
    def draw(
        self, scores: Floats, real_scores: Floats, real: Rows, random: np.random.Generator
    ) -> tuple[Labels, Floats]:
        """Labels and beliefs for synthetic rows, from one model's scores there and on real rows."""


def boosted(objective: dict[str, Any], rows: Rows, held_out: Rows, most: int, seed: int) -> Predict:
    """At most so many rounds of LightGBM, stopped early by the rows that are held out."""
    parameters = quick_parameters(objective, len(rows), seed)
    parameters |= {"num_leaves": 16, "feature_fraction": 0.5, "early_stopping_round": 8}
    table = lightgbm.Dataset(rows.values, rows.labels, weight=rows.weights)
    watched = held_out.take(slice(5000))
    stop_by = table.create_valid(watched.values, watched.labels, weight=watched.weights)
    trees = lightgbm.train(parameters, table, most, valid_sets=[stop_by])
    return lambda values: np.reshape(trees.predict(values, num_threads=1), (len(values), -1))
