"""The λ behind a rival that was not made for one. It lets the rival weigh a case's own prices."""

from collections.abc import Sequence

import numpy as np

from cwcf_ray.problem.problem import Problem


def implied_lambda(
    problem: Problem, own: tuple[float, float], others: Sequence[tuple[float, float]]
) -> float:
    """The middle of the λ at which a pair of an error and a cost is nearest to the best of all."""
    lambdas = np.array(problem.default_lambdas(fine=True))
    blind = problem.blind_error() + np.mean(problem.spec.task.least_losses(problem.data.validation))
    errors, costs = np.array([own, *others, (blind, 0)]).T
    objectives = problem.spec.objective(errors[:, None], costs[:, None] * lambdas, 1)
    regrets = objectives[0] - objectives.min(axis=0)
    return float(np.exp(np.log(lambdas[regrets <= regrets.min() + 1e-12]).mean()))
