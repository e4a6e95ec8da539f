"""The user's own model with every feature bought: the accuracy to match."""

from collections.abc import Iterator

import numpy as np
from threadpoolctl import threadpool_limits

from cwcf_ray.agents.operating_point import OperatingPoint
from cwcf_ray.agents.rollout import Outcomes
from cwcf_ray.baselines.baseline import Job
from cwcf_ray.baselines.rows import buy_and_answer
from cwcf_ray.core.arrays import Floats


def operating_points(job: Job) -> Iterator[OperatingPoint]:
    spec, model = job.problem.spec, job.training.model
    assert model is not None
    job.note_unheeded_limits()

    def scores(values: Floats) -> Floats:
        return model.ensemble.scores(predict(values), least=1e-12)

    def play(values: Floats) -> Outcomes:
        return buy_and_answer(spec, values, np.arange(len(spec.prices)), outputs(scores(values)))

    with threadpool_limits(1):
        predict = model.fit(job.problem.data.train, job.training.seed)
        outputs = spec.task.models.fit_outputs(scores, job.problem.data.validation)
        yield OperatingPoint(None, detail=type(model.estimator).__name__, player=play)
