"""What a protocol learns from: training rows, and what the policy believed and bought for each."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from cwcf_ray.agents.agent import Agent
from cwcf_ray.agents.rollout import play
from cwcf_ray.core.arrays import Bools, Floats, Ints
from cwcf_ray.data.dataset import Rows
from cwcf_ray.data.prepare.thinning import thin
from cwcf_ray.problem.problem import Problem, ProblemSpec

_MOST_ROWS = 10_000
# The policy's belief smooths a label's noise, and the label corrects the policy's mistakes.
_POLICY_SHARE = 0.5


@dataclass(frozen=True)
class Examples:
    spec: ProblemSpec
    rows: Rows
    # The share of all training rows that each stands for, and that times its weight.
    shares: Floats
    weights: Floats
    # What a leaf averages.
    targets: Floats
    # Rows x features, and the policy's mean cost.
    bought: Bools
    cost: float

    @classmethod
    def of(cls, problem: Problem, policy: Agent) -> Self:
        spec, train = problem.spec, problem.data.train
        thinned, positions = thin(Rows(train.values, train.labels), _MOST_ROWS, seed=0)
        rows, shares = train.take(positions), thinned.weighted(np.ones(len(thinned))) / len(thinned)
        # Its beliefs as it learned them, of weighted rows.
        ends = play(policy.with_rule(spec.rule), rows.values)
        bought = ends.with_purchases(np.zeros((len(rows), len(spec.prices)), bool))
        targets = spec.task.models.targets(rows.labels, ends.probabilities, _POLICY_SHARE)
        cost = float(shares @ ends.costs)
        return cls(spec, rows, shares, rows.weighted(shares), targets, bought, cost)

    def error(self, at: Ints) -> float:
        """What these rows add to the error if they all get one answer."""
        return self.spec.task.models.leaf_error(self.weights[at], self.targets[at])

    def stakes(self) -> tuple[Floats, Floats]:
        """Each row's weight and its weighted targets, with each class as dear as its mistakes."""
        return self.spec.task.models.stakes(self.weights, self.targets)
