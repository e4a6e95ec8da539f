from cwcf_ray.baselines.job import Job, run_baseline
from cwcf_ray.settings.baselines import BaselineSettings
from tests.results.support import TRAINING


def run(folder, problem, name, training=TRAINING, **settings):
    settings = BaselineSettings(network_width=32, **settings)
    return run_baseline(folder, name, name, Job(problem, settings, training))


def figures(result):
    return [(point.test.accuracy.value, point.test.cost.value) for point in result.points]
