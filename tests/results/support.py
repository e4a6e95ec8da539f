"""Small problems, and trials whose every figure can be worked by hand."""

import numpy as np

from cwcf_ray.agents.kinds.subset import SubsetAgent
from cwcf_ray.agents.operating_point import OperatingPoint
from cwcf_ray.agents.predictors.encoding import ColumnCode, Encoding
from cwcf_ray.agents.predictors.trees import TreePredictor
from cwcf_ray.agents.rollout import Outcomes
from cwcf_ray.data.dataset import Dataset, Rows
from cwcf_ray.data.schema import Column, Schema
from cwcf_ray.problem.prices import Feature, PriceList
from cwcf_ray.problem.problem import Problem, ProblemSpec
from cwcf_ray.results.trials.writer import TrialWriter
from cwcf_ray.trees.trees import LEAF, Trees
from tests.rules import class_rule
from tests.support import make_training

TRAINING = make_training(lambdas=(0.03,))


def make_problem(
    values, labels, *, columns=None, classes=None, features=None, weights=None, **spec
):
    """Half the rows train, a quarter validate and a quarter test."""
    values, labels = np.asarray(values, np.float32), np.asarray(labels, np.int64)
    columns = columns or [Column(name=f"x{index}") for index in range(values.shape[1])]
    classes = classes or range(labels.max() + 1)
    schema = Schema(columns=tuple(columns), classes=tuple(classes))
    rows, quarter = Rows(values, labels, weights), len(labels) // 4
    cuts = (slice(2 * quarter), slice(2 * quarter, 3 * quarter), slice(3 * quarter, None))
    data = Dataset(schema, *(rows.take(cut) for cut in cuts), name=spec.pop("name", "table"))
    prices = PriceList(features) if features else PriceList.uniform([c.name for c in columns])
    rule = class_rule(schema, *(spec.pop(name, None) for name in ("loss", "loss_unit", "floor")))
    return Problem(data, ProblemSpec(schema, prices, rule, **spec))


def priced(*costs):
    return [Feature(name=f"x{i}", columns=(i,), cost=cost) for i, cost in enumerate(costs)]


def switch_table(rows=1200, seed=0):
    """x0 says whether x1 or x2 gives the label. x3 is noise."""
    values = np.random.default_rng(seed).normal(size=(rows, 4))
    return values, np.where(values[:, 0] > 0, values[:, 1], values[:, 2]) > 0


def counting_problem(**options):
    """400 rows a split. x0 is the label, x1 counts 0 to 99, and x2 is 1 on test rows."""
    index = np.arange(1600)
    labels = (index // 100 % 4 == 0).astype(int)
    values = np.column_stack([labels, index % 100, index >= 1200, np.zeros((1600, 7))])
    return make_problem(values, labels, **options)


def scripted(problem, wrong, buys, *, test_wrong=None, saved=True, **naming):
    """A point on `counting_problem` that buys `buys` features and errs on `wrong` % of rows."""

    def play(values):
        limit = np.where(values[:, 2] == 1, wrong if test_wrong is None else test_wrong, wrong)
        predictions = (values[:, 0].astype(int) + (values[:, 1] < limit)) % 2
        purchases = np.tile(np.arange(buys), (len(values), 1))
        costs = np.full(len(values), problem.spec.prices.total(range(buys)))
        return Outcomes(predictions, np.eye(2)[predictions], costs, purchases)

    return OperatingPoint(_stump(problem.spec) if saved else None, player=play, **naming)


def save(folder, problem, method, points, *, key=None, seed=0, **details):
    writer = TrialWriter(folder, key or f"{method}-{seed}", problem, method, seed)
    return writer.add(points).finish(**details)


def _stump(spec):
    zero = np.zeros(1, np.int64)
    trees = Trees(zero, np.array([LEAF]), np.zeros(1), zero, zero, zero, zero[:0])
    encoding = Encoding([ColumnCode()] * len(spec.schema.columns), spec.prices)
    gaps = np.zeros(len(spec.schema.columns)), np.zeros((12, len(spec.schema.columns)))
    predictor = TreePredictor(encoding, trees, *gaps, np.zeros(2), {})
    return SubsetAgent(spec, encoding, predictor, zero, np.full(2, 0.5))
