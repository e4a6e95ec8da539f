"""Problems and trainings that tests of several layers use."""

import numpy as np
import pyarrow as pa

from cwcf_ray.data.dataset import PART_NAMES
from cwcf_ray.data.sets.synthetic import cube
from cwcf_ray.problem.loading import load_problem
from cwcf_ray.problem.prices import PriceList
from cwcf_ray.problem.problem import Problem, ProblemSpec
from cwcf_ray.settings.problem import ProblemSettings
from cwcf_ray.training.experience.shard import Shard
from cwcf_ray.training.registry import MethodSettings
from tests.rules import class_rule


def make_training(lambdas, mean_budgets=(), seed=0, **method):
    return MethodSettings.parse(method).training(lambdas, mean_budgets, seed)


def plain_problem(data):
    """Every column costs 1, and so does every mistake."""
    prices = PriceList.uniform([column.name for column in data.schema.columns])
    return Problem(data, ProblemSpec(data.schema, prices, class_rule(data.schema)))


def cube_problem(sizes, make=cube):
    table = pa.table(make(sizes) | {"split": np.repeat(PART_NAMES, sizes)})
    return load_problem(ProblemSettings(split_column="split"), data=table)


def played_mirror(learner, device="cpu"):
    from cwcf_ray.training.device.mirror import Mirror

    mirror = Mirror(10_000, len(learner.table.spec.prices), device)
    mirror.add(Shard(learner.table, 64, seed=0).collect(learner.explorer(), 5000).records)
    return mirror
