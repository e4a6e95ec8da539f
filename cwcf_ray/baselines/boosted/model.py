"""A fitted LightGBM model, what it reads of a row, and the predictor that saves it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from cwcf_ray.agents.predictors.encoding import Encoding
from cwcf_ray.agents.predictors.trees import TreePredictor, as_logits, tree_inputs
from cwcf_ray.core.arrays import Floats, Ints
from cwcf_ray.core.lightgbm import lightgbm
from cwcf_ray.data.dataset import Rows
from cwcf_ray.data.schema import Schema
from cwcf_ray.problem.prices import PriceList
from cwcf_ray.training.encoding.target_encoding import CategoryScores, encode_categories
from cwcf_ray.trees.conversion import from_lightgbm
from cwcf_ray.trees.stand_ins import choose_stand_ins
from cwcf_ray.trees.trees import LEAF


def columns_of(prices: PriceList, features: Sequence[int]) -> Ints:
    """Those of these features, and of the free ones."""
    known = prices.free.copy()
    known[list(features)] = True
    return np.flatnonzero(known[prices.feature_of_column])


@dataclass(frozen=True)
class Inputs:
    """Some of the table's columns as they are, then the scores of those of many categories."""

    plain: Ints
    scored: Mapping[int, CategoryScores]
    # For every column of the table. See `TreePredictor`.
    fills: Floats
    stand_ins: Floats

    @classmethod
    def learn(cls, schema: Schema, train: Rows, seed: int) -> Self:
        """For all the columns."""
        sample, has_gaps = train.values[:: 1 + len(train) // 50_000], np.isnan(train.values).any(0)
        # A column that training always saw has no branch for a gap.
        fills, stand_ins = np.median(sample, axis=0), choose_stand_ins(sample)
        fills[has_gaps] = np.nan
        is_marked = np.array([column.missing_is_unavailable for column in schema.columns])
        stand_ins[:, has_gaps & is_marked] = np.nan
        scored = encode_categories(schema, train, seed)
        return cls(np.setdiff1d(np.arange(len(fills)), list(scored)), scored, fills, stand_ins)

    def reading(self, columns: Ints) -> "Inputs":
        scored = {at: scores for at, scores in self.scored.items() if at in columns}
        return replace(self, plain=np.intersect1d(self.plain, columns), scored=scored)

    @property
    def tables(self) -> dict[int, Floats]:
        return {at: scores.table for at, scores in self.scored.items()}

    @property
    def sources(self) -> Ints:
        """The table's column behind each input."""
        repeated = [at for at, table in self.tables.items() for _ in range(table.shape[1])]
        return np.array([*self.plain, *repeated], np.int64)

    @property
    def positions(self) -> Ints:
        """Where each input is among the columns of `tree_inputs`."""
        scores = np.arange(len(self.sources) - len(self.plain))
        return np.append(self.plain, len(self.fills) + scores)

    def of(self, values: Floats) -> Floats:
        # Narrowing first spares a wide table's other columns.
        columns = [*self.plain, *self.scored]
        tables = dict(enumerate(self.tables.values(), len(self.plain)))
        inputs = tree_inputs(values[:, columns], self.fills[columns], tables)
        return np.delete(inputs, list(tables), axis=1)

    def of_training(self, values: Floats, rows: Ints | slice) -> Floats:
        """For the training `rows` with these `values`. No row's scores have seen its own label."""
        scores = [scores.cross_fitted[rows] for scores in self.scored.values()]
        return np.hstack([values[:, self.plain], *scores])


@dataclass(frozen=True)
class Model:
    # In LightGBM's own format.
    text: str
    inputs: Inputs
    # Added to its scores, to undo the class weights.
    offsets: Floats

    @cached_property
    def booster(self) -> lightgbm.Booster:
        return lightgbm.Booster(model_str=self.text)

    def scores(self, values: Floats) -> Floats:
        scores = self.booster.predict(self.inputs.of(values), raw_score=True, num_threads=1)
        return np.reshape(scores, (len(values), -1))

    def outputs(self, values: Floats) -> Floats:
        return as_logits(self.scores(values), self.offsets)

    def predictor(self, raw: Encoding) -> TreePredictor:
        inputs, trees = self.inputs, from_lightgbm(self.text).trees
        columns = np.where(trees.is_split, inputs.positions[trees.columns], LEAF).astype(np.int32)
        trees = replace(trees, columns=columns, numbers=trees.numbers.astype(np.float32))
        gaps = inputs.fills, inputs.stand_ins
        return TreePredictor(raw, trees, *gaps, self.offsets, inputs.tables)
