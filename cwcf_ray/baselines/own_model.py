"""The user's own model with every feature bought: the accuracy to match."""

from collections.abc import Iterator

import numpy as np
from threadpoolctl import threadpool_limits

from cwcf_ray.agents.rollout import OperatingPoint, Outcomes
from cwcf_ray.baselines.baseline import Job
from cwcf_ray.baselines.rows import buy_and_answer
from cwcf_ray.core.arrays import Floats


def operating_points(job: Job) -> Iterator[OperatingPoint]:
    spec, model = job.problem.spec, job.training.model
    assert model is not None
    if spec.hard_budget is not None:
        job.notes.append("It buys everything, whatever the hard budget, so it is only a reference.")

    def play(values: Floats) -> Outcomes:
        logits = np.log(predict(values) + 1e-12)
        return buy_and_answer(spec, values, np.arange(len(spec.prices)), logits)

    with threadpool_limits(1):
        predict = model.fit(job.problem.data.train, job.training.seed)
        yield OperatingPoint(None, detail=type(model.estimator).__name__, player=play)
