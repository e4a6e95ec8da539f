"""The user's own model with every feature bought: the accuracy to match."""

from collections.abc import Iterator

from threadpoolctl import threadpool_limits

from cwcf_ray.agents.operating_point import OperatingPoint
from cwcf_ray.baselines.charging import on_all_features
from cwcf_ray.baselines.job import Job
from cwcf_ray.core.arrays import Floats


def operating_points(job: Job) -> Iterator[OperatingPoint]:
    model = job.training.model
    assert model is not None

    def scores(values: Floats) -> Floats:
        return model.ensemble.scores(predict(values), least=1e-12)

    with threadpool_limits(1):
        predict = model.fit(job.problem.data.train, job.training.seed)
        yield on_all_features(job, scores, type(model.estimator).__name__)
