"""Boosted trees as a predictor, in numpy."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from cwcf_ray.agents.predictors.encoding import Encoding
from cwcf_ray.agents.predictors.predictor import Predictor
from cwcf_ray.core.arrays import (
    Arrays,
    Bools,
    Floats,
    category_rows,
    look_up,
    prefixed,
    with_prefix,
)
from cwcf_ray.trees.trees import Trees, tree_scores

_CATEGORY_SCORES = "category_scores."


@dataclass(frozen=True)
class TreePredictor(Predictor):
    """It reads raw values, so each channel is one column."""

    key = "roots"

    encoding: Encoding
    trees: Trees
    # Stands in for a column's unknown or missing value; NaN where training saw missing values.
    fills: Floats
    # Added to the outputs. For classes, they undo the weights that training used.
    offsets: Floats
    # By column, for those of many categories: the numbers that the trees read in a code's place.
    category_scores: Mapping[int, Floats]

    def outputs(self, masked: Floats, known: Floats | Bools) -> Floats:
        usable = known.take(self.encoding.feature_of_channel, axis=1) > 0
        return as_logits(self.scores(np.where(usable, masked, np.nan)), self.offsets)

    def scores(self, values: Floats) -> Floats:
        inputs = tree_inputs(values, self.fills, self.category_scores)
        return tree_scores(inputs, self.trees, 1 if len(self.offsets) == 2 else len(self.offsets))

    def arrays(self) -> Arrays:
        tables = {f"{_CATEGORY_SCORES}{at}": table for at, table in self.category_scores.items()}
        return {**self.trees.arrays(), **tables, "fills": self.fills, "offsets": self.offsets}

    @classmethod
    def from_arrays(cls, encoding: Encoding, arrays: Arrays) -> "TreePredictor":
        trees = Trees.from_arrays(arrays)
        tables = {int(at): table for at, table in with_prefix(_CATEGORY_SCORES, arrays).items()}
        return TreePredictor(encoding, trees, arrays["fills"], arrays["offsets"], tables)


@dataclass(frozen=True)
class MeanAndSpread(Predictor):
    """One set of trees gives the mean, and another the log-variance."""

    key = "mean.roots"

    mean: TreePredictor
    spread: TreePredictor

    def outputs(self, masked: Floats, known: Floats | Bools) -> Floats:
        return np.hstack([part.outputs(masked, known) for part in (self.mean, self.spread)])

    def arrays(self) -> Arrays:
        return prefixed("mean.", self.mean.arrays()) | prefixed("spread.", self.spread.arrays())

    @classmethod
    def from_arrays(cls, encoding: Encoding, arrays: Arrays) -> "MeanAndSpread":
        parts = with_prefix("mean.", arrays), with_prefix("spread.", arrays)
        return cls(*(TreePredictor.from_arrays(encoding, part) for part in parts))


def tree_inputs(values: Floats, fills: Floats, category_scores: Mapping[int, Floats]) -> Floats:
    """The table's columns with their gaps filled, then the categories' scores in column order."""
    scores = [
        look_up(category_rows(values[:, at]), category_scores[at]) for at in sorted(category_scores)
    ]
    return np.hstack([np.where(np.isnan(values), fills, values), *scores], dtype=np.float32)


def as_logits(scores: Floats, offsets: Floats) -> Floats:
    """Two classes have one score, the second's log-odds."""
    if scores.shape[1] < len(offsets):
        scores = np.column_stack([np.zeros(len(scores)), scores])
    return scores + offsets
