"""Boosted trees as a predictor, in numpy."""

from abc import abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from cwcf_ray.agents.predictors.encoding import Encoding
from cwcf_ray.agents.predictors.predictor import Predictor
from cwcf_ray.agents.predictors.stand_ins import mean_beliefs
from cwcf_ray.core.arrays import (
    Arrays,
    Bools,
    Floats,
    category_rows,
    look_up,
    prefixed,
    with_prefix,
)
from cwcf_ray.tasks.task import Task
from cwcf_ray.trees.trees import Trees, tree_scores

_CATEGORY_SCORES = "category_scores."
_OWN = ("fills", "stand_ins", "offsets")


class _OfRawValues(Predictor):
    """Each channel is one column. It learned with all the columns that it reads at hand."""

    @property
    @abstractmethod
    def parts(self) -> "tuple[TreePredictor, ...]":
        """Those whose outputs, side by side, are its own. They learned from the same rows."""

    def outputs(self, masked: Floats, known: Floats | Bools) -> Floats:
        return self._of_values(self._values(masked, known))

    def beliefs(self, task: Task, masked: Floats, known: Bools, lacking: Bools) -> Floats:
        first = self.parts[0]
        if not self._has_stand_ins.any():
            return super().beliefs(task, masked, known, lacking)
        cells = lacking.take(first.encoding.feature_of_channel, axis=1) & self._has_stand_ins
        values = self._values(masked, known)
        return mean_beliefs(values, cells, first.stand_ins, self._of_values, task)

    def typical_values(self) -> Floats:
        return self.parts[0].stand_ins

    def _values(self, masked: Floats, known: Floats | Bools) -> Floats:
        usable = known.take(self.parts[0].encoding.feature_of_channel, axis=1) > 0
        return np.where(usable, masked, np.nan)

    def _of_values(self, values: Floats) -> Floats:
        first, *rest = (as_logits(part.scores(values), part.offsets) for part in self.parts)
        return np.hstack([first, *rest]) if rest else first

    @cached_property
    def _has_stand_ins(self) -> Bools:
        return np.logical_not(np.isnan(self.parts[0].stand_ins).all(axis=0))


@dataclass(frozen=True)
class TreePredictor(_OfRawValues):
    key = "roots"

    encoding: Encoding
    trees: Trees
    # Read in the place of a missing value of a known feature; NaN where training saw such values.
    fills: Floats
    # Stand-ins x columns, for a feature that isn't known. All NaN where the trees learned that too.
    stand_ins: Floats
    # Added to the outputs. For classes, they undo the weights that training used.
    offsets: Floats
    # By column, for those of many categories: the numbers that the trees read in a code's place.
    category_scores: Mapping[int, Floats]

    @property
    def parts(self) -> "tuple[TreePredictor, ...]":
        return (self,)

    def scores(self, values: Floats) -> Floats:
        inputs = tree_inputs(values, self.fills, self.category_scores)
        return tree_scores(inputs, self.trees, 1 if len(self.offsets) == 2 else len(self.offsets))

    def arrays(self) -> Arrays:
        tables = {f"{_CATEGORY_SCORES}{at}": table for at, table in self.category_scores.items()}
        return {**self.trees.arrays(), **tables, **{name: getattr(self, name) for name in _OWN}}

    @classmethod
    def from_arrays(cls, encoding: Encoding, arrays: Arrays) -> "TreePredictor":
        trees = Trees.from_arrays(arrays)
        tables = {int(at): table for at, table in with_prefix(_CATEGORY_SCORES, arrays).items()}
        return TreePredictor(
            encoding, trees, arrays["fills"], arrays["stand_ins"], arrays["offsets"], tables
        )


@dataclass(frozen=True)
class MeanAndSpread(_OfRawValues):
    """One set of trees gives the mean, and another the log-variance."""

    key = "mean.roots"

    mean: TreePredictor
    spread: TreePredictor

    @property
    def parts(self) -> tuple[TreePredictor, ...]:
        return self.mean, self.spread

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
