"""The first thing a practitioner tries: buy the same few features for every row."""

from collections.abc import Iterator

import numpy as np

from cwcf_ray.agents.kinds.subset import SubsetAgent
from cwcf_ray.agents.operating_point import OperatingPoint
from cwcf_ray.baselines.fixed_order.orders import distinct
from cwcf_ray.baselines.fixed_order.subset_models import SubsetModels
from cwcf_ray.baselines.job import Job
from cwcf_ray.core.text import counted


def operating_points(job: Job) -> Iterator[OperatingPoint]:
    spec, models = job.problem.spec, SubsetModels.of(job)
    filling = [order for budget in job.training.mean_budgets for order in models.orders(budget)]
    needed = distinct([order for order in filling if order])
    others = [subset for subsets in models.promising.values() for subset in subsets]
    for subset, predictor in models.fit(needed if job.budgets_only else needed + others, needed):
        order = np.array(subset, np.int64)
        agent = SubsetAgent(spec, models.encoding, predictor, order, job.problem.prior())
        yield OperatingPoint(agent, detail=counted(len(subset), "feature"))
