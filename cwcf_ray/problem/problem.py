"""The whole decision problem: a table, its prices, the price of mistakes and any hard budget."""

from dataclasses import dataclass

import numpy as np

from cwcf_ray.core.arrays import Bools, Floats, Ints
from cwcf_ray.data.dataset import Dataset, Rows
from cwcf_ray.data.schema import Schema
from cwcf_ray.problem.prices import PriceList


@dataclass(frozen=True)
class ProblemSpec:
    """The problem without its rows. A policy carries these."""

    schema: Schema
    prices: PriceList
    # loss[true class, predicted class], scaled so that its largest entry is 1.
    loss: Floats
    hard_budget: float | None = None
    # What a loss of 1 costs in the prices' unit, if mistakes and prices share one.
    loss_unit: float | None = None

    def unavailable(self, values: Floats) -> Bools:
        """Which features can't be bought: those with every column missing and so marked."""
        unavailable = np.zeros((len(values), len(self.prices)), bool)
        for index, feature in enumerate(self.prices.features):
            if all(self.schema.columns[c].missing_is_unavailable for c in feature.columns):
                unavailable[:, index] = np.isnan(values[:, list(feature.columns)]).all(axis=1)
        return unavailable

    def losses(self, rows: Rows, predictions: Ints) -> Floats:
        """Each row's weighted loss. Their mean is the error."""
        losses: Floats = self.loss[rows.labels, predictions]
        return losses if rows.weights is None else losses * rows.weights

    def objective(self, error: float, cost: float, lam: float) -> float:
        return error + lam * cost / self.prices.largest


@dataclass(frozen=True)
class Problem:
    data: Dataset
    spec: ProblemSpec

    @classmethod
    def plain(cls, data: Dataset) -> "Problem":
        """Every column costs 1, and so does every mistake."""
        prices = PriceList.uniform([column.name for column in data.schema.columns])
        return cls(data, ProblemSpec(data.schema, prices, 1 - np.eye(len(data.schema.classes))))

    def class_shares(self) -> Floats:
        """Each class's weighted share of the training rows."""
        train = self.data.train
        totals = np.bincount(train.labels, train.weights, len(self.spec.loss))
        shares: Floats = totals / totals.sum()
        return shares

    def blind_error(self) -> float:
        """The training error of the best constant answer."""
        return float((self.class_shares() @ self.spec.loss).min())
