"""What a protocol learns from: training rows, and what the policy believed and bought for each."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from cwcf_ray.agents.agent import Agent
from cwcf_ray.agents.rollout import play
from cwcf_ray.baselines.rows import thin_positions
from cwcf_ray.core.arrays import Bools, Floats, Ints
from cwcf_ray.data.dataset import Rows
from cwcf_ray.problem.episodes import STOP
from cwcf_ray.problem.problem import Problem, ProblemSpec
from cwcf_ray.problem.regression import MEAN

_MOST_ROWS = 10_000
# The policy's belief smooths a label's noise, and the label corrects the policy's mistakes.
_POLICY_SHARE = 0.5


@dataclass(frozen=True)
class Lessons:
    spec: ProblemSpec
    rows: Rows
    # The share of all training rows that each stands for, and that times its weight.
    shares: Floats
    weights: Floats
    # Rows x classes or, for a number, one column of standard scores.
    targets: Floats
    # Rows x features, and the policy's mean cost.
    bought: Bools
    cost: float

    @classmethod
    def of(cls, problem: Problem, policy: Agent) -> Self:
        spec, train = problem.spec, problem.data.train
        positions, thinned = thin_positions(Rows(train.values, train.labels), _MOST_ROWS, seed=0)
        rows, shares = train.take(positions), thinned.weighted(np.ones(len(thinned))) / len(thinned)
        # Its beliefs as it learned them, of weighted rows.
        ends = play(policy.unweighted(None), rows.values)
        if spec.is_regression:
            truth = spec.regression.scale.standard(rows.labels)[:, None]
            beliefs = ends.probabilities[:, [MEAN]]
        else:
            truth, beliefs = np.eye(spec.target.outputs)[rows.labels], ends.probabilities
        bought = np.zeros((len(rows), len(spec.prices)), bool)
        buyers, steps = np.nonzero(ends.purchases != STOP)
        bought[buyers, ends.purchases[buyers, steps]] = True
        targets = truth + _POLICY_SHARE * (beliefs - truth)
        cost = float(shares @ ends.costs)
        return cls(spec, rows, shares, rows.weighted(shares), targets, bought, cost)

    def error(self, at: Ints) -> float:
        """What these rows add to the error if they all get one answer."""
        weights, targets = self.weights[at], self.targets[at]
        totals = weights @ targets
        if self.spec.is_regression:
            return float(weights @ targets[:, 0] ** 2 - totals[0] ** 2 / (weights.sum() or 1))
        return float(self.spec.target.risks(totals).min())

    def stakes(self) -> tuple[Floats, Floats]:
        """Each row's weight and its weighted targets, with each class as dear as its mistakes."""
        weighted = self.weights[:, None] * self.targets
        if self.spec.is_regression:
            return self.weights, weighted
        weighted = weighted * self.spec.classification.class_weights
        return weighted.sum(axis=1), weighted
