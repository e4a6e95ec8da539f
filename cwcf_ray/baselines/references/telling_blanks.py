"""Whether blanks would tell much if they were results: one quick model under each reading.

A policy never learns from a blank that was read as not ordered, so its own figures can't show this.
"""

from dataclasses import replace

import numpy as np

from cwcf_ray.agents.predictors.encoding import Encoding
from cwcf_ray.baselines.boosted.boosting import Boosting, Shape
from cwcf_ray.baselines.boosted.forests import Forests
from cwcf_ray.baselines.time_cap import TimeCap
from cwcf_ray.core.arrays import Floats
from cwcf_ray.data.dataset import Rows
from cwcf_ray.data.prepare.thinning import thin
from cwcf_ray.intervals import mean_interval
from cwcf_ray.problem.problem import Problem
from cwcf_ray.results.metrics.past_orders import gappy_features
from cwcf_ray.results.metrics.readings import ERROR_SHARE, TellingBlank

# These bound the time: the rows times their columns and the model's outputs, and the rows.
_CELLS, _ROWS = 400_000, (500, 8000)
_SHAPE = Shape(leaves=8, weighting=0.5, rate=0.3, iterations=30, patience=5)


def telling_blank(problem: Problem) -> TellingBlank | None:
    data, spec = problem.data, problem.spec
    most = int(np.clip(_CELLS // len(spec.schema.columns) // spec.task.outputs, *_ROWS))
    pairs = [_under_each_reading(rows, most) for rows in (data.train, data.validation)]
    (before, filled), (after, recorded) = (_fit(problem, *own) for own in zip(*pairs, strict=True))
    gain = mean_interval(before - after, pairs[1][0].groups)
    if gain.low <= ERROR_SHARE * before.mean():
        return None
    feature = max(gappy_features(problem), key=lambda at: recorded[at] - filled[at])
    return TellingBlank(feature=feature, gain=gain.value / before.mean())


def _under_each_reading(rows: Rows, most: int) -> tuple[Rows, Rows]:
    sample, at = thin(rows, most, 0)
    return sample, replace(sample, values=rows.take(at).as_recorded().values, unrecorded=None)


def _fit(problem: Problem, train: Rows, validation: Rows) -> tuple[Floats, Floats]:
    """Each validation row's loss, and each feature's importance."""
    task, owners = problem.spec.task, problem.spec.prices.feature_of_column
    if task.models.forests:
        forests = Forests(problem, (train, validation), 0, TimeCap(np.inf))
        own = forests.predictor(np.arange(len(owners)), np.inf, Encoding.raw(problem.spec.prices))
        losses = task.losses(validation, task.decide(own.forest.means(validation.values)))
        return losses - task.least_losses(validation), forests.prepare()
    boosting = Boosting(problem, (train, validation), 0, TimeCap(np.inf))
    boosting.shape = _SHAPE
    model = boosting.fit(np.arange(len(owners)), np.inf)
    outputs = task.models.fit_outputs(model.outputs, validation)(model.outputs(validation.values))
    gains = np.bincount(owners[model.inputs.sources], model.booster.feature_importance("gain"))
    return task.losses(validation, task.decide(task.belief(outputs))), gains.astype(np.float64)
