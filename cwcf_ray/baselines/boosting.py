"""LightGBM as the baselines use it: stopped early on validation rows, and within a time cap."""

import time
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import lightgbm
import numpy as np

from cwcf_ray.agents.trees import as_logits
from cwcf_ray.baselines.baseline import Job
from cwcf_ray.baselines.rows import mean_mistake_costs, row_weights
from cwcf_ray.core.arrays import Floats, Ints, softmax
from cwcf_ray.data.dataset import Rows

_ROUNDS = 500
_PATIENCE = 20
_FASTEST_RATE = 0.3
_TUNING_FEATURES = 8


@dataclass(frozen=True)
class Shape:
    leaves: int
    # Training weighs each class by the cost of its mistakes to this power.
    weighting: float
    rate: float = 0.1


@dataclass(frozen=True)
class Model:
    booster: lightgbm.Booster
    # The table's columns that it reads.
    columns: Ints
    # Added to its scores, to undo the class weights.
    offsets: Floats

    def scores(self, values: Floats) -> Floats:
        scores = self.booster.predict(values[:, self.columns], raw_score=True, num_threads=1)
        return np.reshape(scores, (len(values), -1))

    def probabilities(self, values: Floats) -> Floats:
        return softmax(as_logits(self.scores(values), self.offsets))


class Boosting:
    def __init__(self, job: Job) -> None:
        self.problem, self.cap, self._seed = job.problem, job.cap, job.training.seed
        data = job.problem.data
        self.train, self._watched = job.rows()
        self._class_weights = mean_mistake_costs(job.problem)
        self.shape = Shape(int(np.clip(len(self.train) // 64, 8, 127)), weighting=0.5)
        # Scoring a row takes about half as long as learning from one.
        self._scoring_ratio = 0.5 * (len(data.validation) + len(data.test)) / len(self.train)
        # A column that training always saw has no branch for a gap, so its median stands in.
        self.fills = np.median(self.train.values[:: 1 + len(self.train) // 50_000], axis=0)
        self.fills[np.isnan(self.train.values).any(axis=0)] = np.nan

    def filled(self, values: Floats) -> Floats:
        return np.where(np.isnan(values), self.fills, values)

    def prepare(self) -> Floats:
        """Rank the features, tune the trees on the best few, and return their importances."""
        prices = self.problem.spec.prices
        columns = np.arange(len(prices.feature_of_column))
        booster = self._train(columns, self.shape, 0.05 * self.cap.seconds, rounds=60)[0].booster
        importances = np.bincount(prices.feature_of_column, booster.feature_importance("gain"))
        best = np.argsort(-importances)[:_TUNING_FEATURES].tolist()
        self._tune(self.columns_of(best), 0.1 * self.cap.seconds)
        return importances.astype(np.float64)

    def columns_of(self, features: Sequence[int]) -> Ints:
        """Those of these features, and of the free ones."""
        prices = self.problem.spec.prices
        known = prices.free.copy()
        known[list(features)] = True
        return np.flatnonzero(known[prices.feature_of_column])

    def _tune(self, columns: Ints, seconds: float) -> None:
        """Choose the trees' size, then the class weighting, on validation rows."""
        changes: list[dict[str, Any]] = [{}, {"leaves": max(3, self.shape.leaves // 4)}]
        if np.ptp(self._class_weights) > 1e-9:
            changes += [{"weighting": 0.0}, {"weighting": 1.0}]
        least = np.inf
        for change in changes:
            shape = replace(self.shape, **change)
            loss = self._watched_loss(self._train(columns, shape, seconds / len(changes))[0])
            if loss < least:
                least, self.shape = loss, shape

    def fit(self, columns: Ints, seconds: float, **parameters: Any) -> Model:
        """A model that takes about `seconds` at most to learn and then to be scored."""
        seconds /= 1 + self._scoring_ratio
        model, shortened = self._train(columns, self.shape, seconds, **parameters)
        if shortened:
            self.cap.shortened += 1
            # The next model will be short of time too, so it takes larger steps.
            self.shape = replace(self.shape, rate=min(_FASTEST_RATE, 1.5 * self.shape.rate))
        return model

    def label_entropy(self) -> float:
        weights = row_weights(self.train, self._class_weights**self.shape.weighting)
        shares = np.bincount(self.train.labels, weights) / weights.sum()
        return float(-shares[shares > 0] @ np.log(shares[shares > 0]))

    def _train(
        self, columns: Ints, shape: Shape, seconds: float, rounds: int = _ROUNDS, **extra: Any
    ) -> tuple[Model, bool]:
        deadline = time.process_time() + seconds
        by_class = self._class_weights**shape.weighting
        parameters = self._parameters(shape) | extra
        train = self._dataset(self.train, columns, by_class, parameters)
        booster = lightgbm.Booster(parameters, train)
        booster.add_valid(self._dataset(self._watched, columns, by_class, parameters, train), "")
        least, best, shortened = np.inf, 1, False
        for done in range(1, rounds + 1):
            exhausted = booster.update()
            loss = booster.eval_valid()[0][2]
            # Gains this small don't change decisions, and more trees make a policy slower.
            if loss < least - 1e-5:
                least, best = loss, done
            if exhausted or done - best >= _PATIENCE:
                break
            if shortened := time.process_time() > deadline:
                break
        kept = lightgbm.Booster(model_str=booster.model_to_string(num_iteration=best))
        return Model(kept, columns, -np.log(by_class)), shortened

    def _parameters(self, shape: Shape) -> dict[str, Any]:
        classes = len(self._class_weights)
        leaf_rows = int(np.clip(len(self.train) // 100, 3, 20))
        return {
            "objective": "binary" if classes == 2 else "multiclass",
            "num_class": 1 if classes == 2 else classes,
            "num_leaves": shape.leaves,
            "learning_rate": shape.rate,
            "min_data_in_leaf": leaf_rows,
            "min_data_per_group": leaf_rows,
            "min_data_in_bin": 1 if len(self.train) < 1000 else 3,
            # Without it, a rare class's leaves can grow without bound.
            "lambda_l2": 1.0,
            "feature_pre_filter": False,
            "force_col_wise": True,
            "deterministic": True,
            "seed": self._seed,
            "num_threads": 1,
            "verbosity": -1,
        }

    def _dataset(
        self,
        rows: Rows,
        columns: Ints,
        by_class: Floats,
        parameters: dict[str, Any],
        reference: lightgbm.Dataset | None = None,
    ) -> lightgbm.Dataset:
        kinds = [self.problem.spec.schema.columns[column].kind for column in columns]
        values = rows.values[:, columns]
        return lightgbm.Dataset(
            np.where(np.isnan(values), self.fills[columns], values),
            rows.labels,
            weight=row_weights(rows, by_class),
            categorical_feature=[i for i, kind in enumerate(kinds) if kind == "categorical"],
            reference=reference,
            params=parameters,
        )

    def _watched_loss(self, model: Model) -> float:
        """Log-loss with the full class weights, whatever weights the model learned with."""
        rows = self._watched
        weighted = model.probabilities(self.filled(rows.values)) * self._class_weights
        of_truth = weighted[np.arange(len(rows)), rows.labels] / weighted.sum(axis=1)
        return float(-row_weights(rows, self._class_weights) @ np.log(of_truth + 1e-12))
