"""Adapt-Gbrt's two steps: share the rows out, then boost a gate and a cheap classifier together."""

import time
from dataclasses import replace

import numpy as np
from scipy.optimize import brentq
from scipy.special import expit, log_expit, logit

from cwcf_ray.baselines.boosted.boosting import Boosting
from cwcf_ray.baselines.boosted.model import Model
from cwcf_ray.baselines.time_cap import TimeCap
from cwcf_ray.core.arrays import Bools, Floats, softmax
from cwcf_ray.core.lightgbm import lightgbm
from cwcf_ray.data.dataset import Rows
from cwcf_ray.problem.problem import Problem

# A model's two outputs: the log-odds of calling the costly model, and of the second class.
GATE, CHEAP = 0, 1
ITERATIONS = 100
_RATE = 0.2


def assign(odds: Floats, weights: Floats, share: float) -> Floats:
    """How far each row goes to the costly model: its log-`odds`, shifted to a mean of `share`."""
    reach = np.abs(odds).max() + abs(logit(share)) + 1
    shift = brentq(lambda by: np.average(expit(odds + by), weights=weights) - share, -reach, reach)
    return np.asarray(expit(odds + shift))


class GatedBoosting(Boosting):
    """A feature's price is charged once, to whichever of the two reads it first."""

    def __init__(self, problem: Problem, rows: tuple[Rows, Rows], seed: int, cap: TimeCap) -> None:
        super().__init__(problem, rows, seed, cap)
        self.prepare()
        train = self.train
        self._row_weights = self._weights(train, self.shape)
        self._class_odds = np.log(self._by_class(self.shape))
        base_rate = np.average(train.labels, weights=self._row_weights)
        self._base_odds = logit(base_rate.clip(1e-6, 1 - 1e-6))
        values = self.inputs.of_training(train.values, slice(None))
        parameters = self._parameters(self.shape)
        self._rows = self._dataset(train, values, self.inputs, self.shape, parameters)
        self._feature_of_input = self.problem.spec.prices.feature_of_column[self.inputs.sources]

    def assignments(self, costly: Floats, scores: Floats, share: float) -> Floats:
        """From the costly model's logits, and the last model's `scores`, on the training rows."""
        labels = self.train.labels
        of_truth = softmax(costly + self._class_odds)[np.arange(len(labels)), labels]
        odds = np.log(of_truth) - log_expit(scores[:, CHEAP] * (2 * labels - 1)) + scores[:, GATE]
        return assign(odds, self._row_weights, share)

    def boost(
        self, assigned: Floats, tradeoff: float, leaves: int, seconds: float
    ) -> tuple[Model, Floats]:
        """A new model, whose offsets make log-odds of its scores.

        With it come the training rows' scores as they stood before its last iteration.
        """
        deadline = time.process_time() + seconds
        targets = np.column_stack([assigned, self.train.labels])
        weights = np.column_stack([self._row_weights, self._row_weights * (1 - assigned)])
        start = np.array([logit(np.average(assigned, weights=self._row_weights)), self._base_odds])
        latest = np.zeros_like(targets)

        def derivatives(scores: Floats, _: object) -> tuple[Floats, Floats]:
            latest[:] = scores
            chances = expit(scores + start)
            return weights * (chances - targets), weights * chances * (1 - chances)

        shape = replace(self.shape, leaves=leaves, random_splits=False, rate=_RATE)
        bought = np.zeros(len(self.problem.spec.prices), bool)
        parameters = self._parameters(shape) | {
            "objective": "none",
            "num_class": 2,
            "cegb_tradeoff": tradeoff * len(assigned),
            "cegb_penalty_feature_coupled": self._penalties(bought),
        }
        booster = lightgbm.Booster(parameters, self._rows)
        prices = self.problem.spec.prices
        for _ in range(ITERATIONS):
            if booster.update(fobj=derivatives):
                break
            if time.process_time() > deadline:
                self.cap.shortened += 1
                break
            # LightGBM frees only the input that was read, not its bundle or its group's fee.
            if prices.grouped.any() or len(prices) < len(self._feature_of_input):
                bought[self._feature_of_input[booster.feature_importance() > 0]] = True
                booster.reset_parameter({"cegb_penalty_feature_coupled": self._penalties(bought)})
        offsets = start - [0, np.diff(self._class_odds)[0]]
        return Model(booster.model_to_string(), self.inputs, offsets), latest + [0, self._base_odds]

    def _penalties(self, bought: Bools) -> list[float]:
        prices = self.problem.spec.prices
        now = np.where(bought | prices.free, 0, prices.after(bought & ~prices.free))
        return list((now / prices.largest)[self._feature_of_input].tolist())
