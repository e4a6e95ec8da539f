"""LightGBM's cost-efficient gradient boosting. A row pays for the features on its own paths."""

from collections.abc import Iterator

import numpy as np

from cwcf_ray.agents.operating_point import OperatingPoint
from cwcf_ray.baselines.boosted.boosting import Boosting
from cwcf_ray.baselines.job import Job
from cwcf_ray.baselines.lazy.lazy_trees import LazyTrees
from cwcf_ray.baselines.time_cap import geometric

# The penalty for a typical price, as a share of the label's entropy, from first fit to last.
_STRONGEST, _WEAKEST = 0.8, 0.0008
# A key feature goes from a few rows to all of them within a narrow range of penalties.
_STEP = 1.55


def operating_points(job: Job) -> Iterator[OperatingPoint]:
    spec, prices, cap = job.problem.spec, job.problem.spec.prices, job.cap
    if prices.grouped.any() or len(prices) < len(prices.feature_of_column):
        job.notes.append(
            "It can't learn with bundles or group discounts, but its costs here include them."
        )
    boosting = Boosting(job.problem, job.rows(), job.training.seed, job.cap)
    boosting.prepare()
    paid = prices.costs[~prices.free] / prices.largest
    strongest = _STRONGEST / (np.median(paid) if len(paid) else 1)
    tradeoffs = geometric(strongest, _WEAKEST, _STEP) * boosting.label_entropy()
    # CEGB knows a price for each column only: no bundles and no discounts.
    penalties = (prices.costs / prices.largest)[prices.feature_of_column]
    columns = np.arange(len(penalties))
    penalties = penalties[boosting.inputs.reading(columns).sources]
    for tradeoff, seconds in cap.schedule(tradeoffs.tolist()):
        model = boosting.fit(
            columns,
            seconds,
            cegb_tradeoff=tradeoff,
            cegb_penalty_feature_lazy=penalties.tolist(),
        )
        # Too strong a penalty leaves no split, which is buying nothing over again.
        if model.booster.feature_importance().any() or tradeoff == tradeoffs[-1] or not cap.left:
            outputs = spec.task.models.fit_outputs(model.outputs, job.problem.data.validation)
            player = LazyTrees(spec, model, outputs).play
            yield OperatingPoint(None, detail=f"tradeoff {tradeoff:.2g}", player=player)
