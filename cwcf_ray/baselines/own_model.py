"""The user's own model with every feature bought: the accuracy to match."""

from collections.abc import Iterator

import numpy as np
from threadpoolctl import threadpool_limits

from cwcf_ray.agents.rollout import OperatingPoint, Outcomes
from cwcf_ray.baselines.baseline import Job
from cwcf_ray.baselines.rows import buy_and_answer, one_log_variance
from cwcf_ray.core.arrays import Floats
from cwcf_ray.problem.regression import MEAN


def operating_points(job: Job) -> Iterator[OperatingPoint]:
    spec, model = job.problem.spec, job.training.model
    assert model is not None
    job.note_unheeded_limits()

    def outputs(values: Floats) -> Floats:
        if not spec.is_regression:
            return np.asarray(np.log(predict(values) + 1e-12))
        means = spec.regression.scale.standard(predict(values))
        return np.column_stack([means, np.full(len(values), log_variance)])

    def play(values: Floats) -> Outcomes:
        return buy_and_answer(spec, values, np.arange(len(spec.prices)), outputs(values))

    with threadpool_limits(1):
        predict, log_variance = model.fit(job.problem.data.train, job.training.seed), 0.0
        if spec.is_regression:
            means = outputs(job.problem.data.validation.values)[:, MEAN]
            log_variance = one_log_variance(job.problem, means)
        yield OperatingPoint(None, detail=type(model.estimator).__name__, player=play)
