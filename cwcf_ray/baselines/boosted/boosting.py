"""LightGBM as the baselines use it: stopped early on validation rows, and within a time cap."""

import copy
import time
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np

from cwcf_ray.agents.predictors.encoding import Encoding
from cwcf_ray.agents.predictors.predictor import Predictor
from cwcf_ray.agents.predictors.trees import MeanAndSpread, as_logits
from cwcf_ray.baselines.boosted.model import Inputs, Model, columns_of
from cwcf_ray.baselines.time_cap import TimeCap
from cwcf_ray.core.arrays import Floats, Ints
from cwcf_ray.core.lightgbm import common_parameters, lightgbm
from cwcf_ray.data.dataset import Rows
from cwcf_ray.data.prepare.splits import hold_out
from cwcf_ray.data.prepare.thinning import thin
from cwcf_ray.problem.problem import Problem
from cwcf_ray.tasks.models import Spread, row_weights

_FASTEST_RATE = 0.3
_TUNING_FEATURES = 8
# So many rows compare sets of features, and so many rank the features.
_ROUGH_ROWS, _RANKING_ROWS = 10_000, 50_000
# So many validation rows are not fitted by the few choices that they make.
_MANY_ROWS = 500
_UNSEEN_SHARE = 1 / 3
# A loss this many times another's ends a search in that direction.
_CLEARLY_WORSE = 1.02


@dataclass(frozen=True)
class Shape:
    leaves: int
    # Training weighs each class by the mean cost of its mistakes to this power.
    weighting: float
    # It weighs each row by how its own weight stands to its class's mean, to this power.
    row_weighting: float = 1.0
    # Whether splits are drawn at random, which smooths what noisy labels teach.
    random_splits: bool = False
    rate: float = 0.1
    iterations: int = 500
    patience: int = 20


_SPREAD_SHAPE = Shape(leaves=4, weighting=0, iterations=60, patience=5)


class _Grown(NamedTuple):
    booster: lightgbm.Booster
    # Those that were best on validation rows.
    iterations: int
    inputs: Inputs
    offsets: Floats
    # Whether it ran out of time.
    is_shortened: bool

    def model(self) -> Model:
        return Model(self.booster.model_to_string(self.iterations), self.inputs, self.offsets)


class Boosting:
    """Its rows' labels are encoded as the task's models take them."""

    def __init__(self, problem: Problem, rows: tuple[Rows, Rows], seed: int, cap: TimeCap) -> None:
        """It learns from the first `rows`, and stops early on the second."""
        self.problem, self.cap, self._seed = problem, cap, seed
        data, self._models = problem.data, problem.spec.task.models
        self.train, self.validation = (
            replace(r, labels=self._models.encode(r.labels)) for r in rows
        )
        self._class_weights = self._models.mistake_costs
        self._mean_weights = self._in_classes(self.train).mean_weights(len(self._class_weights))
        self.shape = Shape(int(np.clip(len(self.train) // 64, 8, 127)), weighting=0.5)
        # Scoring a row takes about half as long as learning from one.
        self._scoring_ratio = 0.5 * (len(data.validation) + len(data.test)) / len(self.train)
        # Gains far below the validation rows' noise change no decision, and make a policy slower.
        self._tolerance = 0.1 / np.sqrt(len(self.validation))
        self.inputs = Inputs.learn(data.schema, self.train, self._seed)

    def prepare(self) -> Floats:
        """Rank the features, tune the trees on the best few, and return their importances."""
        prices = self.problem.spec.prices
        columns = np.arange(len(prices.feature_of_column))
        shape = replace(self.shape, iterations=60)
        grown = self._grow(columns, shape, 0.05 * self.cap.seconds, _RANKING_ROWS)
        gains = grown.booster.feature_importance("gain", grown.iterations)
        importances = np.bincount(prices.feature_of_column[grown.inputs.sources], gains)
        best = np.argsort(-importances)[:_TUNING_FEATURES].tolist()
        self._tune(columns_of(prices, best), 0.1 * self.cap.seconds)
        return importances.astype(np.float64)

    def _tune(self, columns: Ints, seconds: float) -> None:
        """Choose the trees' size, then the class weighting, on validation rows."""
        sizes = dict.fromkeys(max(3, self.shape.leaves // part) for part in (1, 4, 16))
        changes: list[dict[str, Any]] = [{"leaves": leaves} for leaves in sizes]
        changes += [{"random_splits": True}]
        if self.train.weights is not None:
            changes += [{"row_weighting": 0.5}, {"row_weighting": 0.0}]
        if np.ptp(self._class_weights * self._mean_weights) > 1e-9:
            changes += [{"weighting": 0.0}, {"weighting": 1.0}]
        least, is_small_enough = np.inf, False
        for change in changes:
            shape = replace(self.shape, **change)
            if "leaves" in change and is_small_enough:
                continue
            loss = self._validation_loss(self._grow(columns, shape, seconds / len(changes)))
            is_small_enough = loss > _CLEARLY_WORSE * least
            if loss < least:
                least, self.shape = loss, shape

    def fit(self, columns: Ints, seconds: float, **parameters: Any) -> Model:
        """A model that takes about `seconds` at most to learn and then to be scored."""
        seconds /= 1 + self._scoring_ratio
        grown = self._grow(columns, shape := self.shape, seconds, **parameters)
        if grown.is_shortened:
            self.cap.shortened += 1
            # The next model will be short of time too, so it takes larger steps.
            self.shape = replace(shape, rate=min(_FASTEST_RATE, 1.5 * shape.rate))
        return grown.model()

    def predictor(self, columns: Ints, seconds: float, raw: Encoding) -> Predictor:
        if (spread := self._models.spread) is None:
            return self.fit(columns, seconds).predictor(raw)
        mean, log_variance = judges = self._mean_and_spread(spread, columns, seconds)
        rows = self.validation
        if self._twin:
            twin, rows = self._twin
            judges = twin._mean_and_spread(spread, columns, seconds)
        offset = spread.offset(np.hstack([m.scores(rows.values) for m in judges]), rows.labels)
        log_variance = replace(log_variance, offsets=np.array([offset]))
        return MeanAndSpread(mean.predictor(raw), log_variance.predictor(raw))

    @cached_property
    def _twin(self) -> tuple[Self, Rows] | None:
        """The same without some training rows, and those rows, which have chosen nothing.

        A few validation rows choose the features, the trees and the stops by their luck too, so
        intervals that they set would be too narrow.
        """
        kept, unseen = hold_out(self.train, _UNSEEN_SHARE, self._seed)
        if len(self.validation) >= _MANY_ROWS or not len(unseen):
            return None
        twin = copy.copy(self)
        twin.train = self.train.take(kept)
        twin.inputs = Inputs.learn(self.problem.spec.schema, twin.train, self._seed)
        return twin, self.train.take(unseen)

    def _mean_and_spread(
        self, spread: Spread, columns: Ints, seconds: float
    ) -> tuple[Model, Model]:
        mean = self.fit(columns, 0.8 * seconds)
        inputs = mean.inputs.of_training(self.train.values, slice(None))
        fitted = np.reshape(mean.booster.predict(inputs, num_threads=1), (len(inputs), -1))
        own, means = copy.copy(self), mean.scores(self.validation.values)
        own.train, own.validation = (
            spread.rows(self.train, fitted),
            spread.rows(self.validation, means),
        )
        return mean, own._grow(columns, _SPREAD_SHAPE, 0.2 * seconds, **spread.objective).model()

    def rough_loss(self, columns: Ints) -> float:
        """The validation loss of a rough model, which is enough to compare sets of columns."""
        if not len(columns):
            blind = self._models.blind_scores(self.problem.prior())
            return self._models.loss(np.tile(blind, (len(self.validation), 1)), self.validation)
        rough = replace(self.shape, random_splits=False, rate=0.4, iterations=12, patience=3)
        return self._validation_loss(self._grow(columns, rough, np.inf, _ROUGH_ROWS))

    def label_entropy(self) -> float:
        return self._models.label_entropy(self.train.labels, self._weights(self.train, self.shape))

    def _grow(
        self,
        columns: Ints,
        shape: Shape,
        seconds: float,
        most_rows: int | None = None,
        **extra: Any,
    ) -> _Grown:
        deadline = time.thread_time() + seconds
        inputs, parameters = self.inputs.reading(columns), self._parameters(shape) | extra
        rows, at = thin(self.train, most_rows or len(self.train), self._seed)
        train = self._dataset(rows, inputs.of_training(rows.values, at), inputs, shape, parameters)
        booster = lightgbm.Booster(parameters, train)
        values = inputs.of(self.validation.values)
        booster.add_valid(
            self._dataset(self.validation, values, inputs, shape, parameters, train), ""
        )
        least, best, shortened = np.inf, 1, False
        for done in range(1, shape.iterations + 1):
            exhausted = booster.update()
            loss = booster.eval_valid()[0][2]
            if loss < least * (1 - self._tolerance) - 1e-5:
                least, best = loss, done
            if exhausted or done - best >= shape.patience:
                break
            if shortened := time.thread_time() > deadline:
                break
        return _Grown(booster, best, inputs, -np.log(self._by_class(shape)), shortened)

    def _parameters(self, shape: Shape) -> dict[str, Any]:
        leaf_rows = int(np.clip(len(self.train) // 100, 3, 20))
        return {
            **common_parameters(self._models.objective, self._seed),
            "num_leaves": shape.leaves,
            "extra_trees": shape.random_splits,
            "learning_rate": shape.rate,
            "min_data_in_leaf": leaf_rows,
            "min_data_per_group": leaf_rows,
            "min_data_in_bin": 1 if len(self.train) < 1000 else 3,
            "deterministic": True,
        }

    def _dataset(
        self,
        rows: Rows,
        values: Floats,
        inputs: Inputs,
        shape: Shape,
        parameters: dict[str, Any],
        reference: lightgbm.Dataset | None = None,
    ) -> lightgbm.Dataset:
        columns = self.problem.spec.schema.columns
        kinds = [columns[column].kind for column in inputs.plain]
        return lightgbm.Dataset(
            values,
            rows.labels,
            weight=self._weights(rows, shape),
            categorical_feature=[i for i, kind in enumerate(kinds) if kind == "categorical"],
            reference=reference,
            params=parameters,
        )

    def _in_classes(self, rows: Rows) -> Rows:
        return replace(rows, labels=self._models.class_of(rows.labels))

    def _weights(self, rows: Rows, shape: Shape) -> Floats:
        rows = self._in_classes(rows)
        if rows.weights is not None:
            means = self._mean_weights[rows.labels]
            rows = replace(rows, weights=means * (rows.weights / means) ** shape.row_weighting)
        return row_weights(rows, self._by_class(shape))

    def _by_class(self, shape: Shape) -> Floats:
        """What training multiplies each class's row weights by."""
        return (self._class_weights * self._mean_weights) ** shape.weighting / self._mean_weights

    def _validation_loss(self, grown: _Grown) -> float:
        """With the full weights, whatever weights the model learned with."""
        inputs = grown.inputs.of(self.validation.values)
        scores = grown.booster.predict(inputs, 0, grown.iterations, raw_score=True, num_threads=1)
        scores = np.reshape(scores, (len(inputs), -1))
        return self._models.loss(as_logits(scores, grown.offsets), self.validation)
