"""A small clinic, with a policy written by hand so that every decision can be worked out.

It asks about fever. With a fever it buys glucose and then iron, and with glucose above 7 the scan.
The chance of illness is 0.1, plus 0.3 with a fever, plus 0.5 if the scan shows a size of 2 or more.
"""

import numpy as np

from cwcf_ray.agents.facts import measure_facts
from cwcf_ray.agents.kinds.q import QAgent
from cwcf_ray.agents.operating_point import OperatingPoint
from cwcf_ray.agents.policy_file import dump_policy
from cwcf_ray.agents.predictors.encoding import ColumnCode, Encoding
from cwcf_ray.data.dataset import Dataset, Rows
from cwcf_ray.data.schema import BOOLEAN, Column, Schema
from cwcf_ray.problem.prices import Feature, PriceList
from cwcf_ray.problem.problem import Problem, ProblemSpec
from cwcf_ray.serving.policy import Policy
from tests.rules import class_rule

SHADES = ("dark", "light")
PRICES = PriceList(
    [
        Feature(name="age", columns=(0,), cost=0),
        Feature(name="fever", columns=(1,), cost=1),
        Feature(name="glucose", columns=(2,), cost=10, group="blood", discounted_cost=3),
        Feature(name="iron", columns=(3,), cost=8, group="blood", discounted_cost=1),
        Feature(name="scan", columns=(4, 5), cost=50),
    ]
)
WELL = {"age": 30, "fever": "no", "glucose": 5, "iron": 20, "scan": {"size": 0, "shade": "light"}}
FEVERISH = {**WELL, "fever": "yes"}
ILL = {**FEVERISH, "glucose": "7,2", "scan": {"size": "3", "shade": "dark"}}


def make_problem(classes=("healthy", "ill"), rows=1200, seed=0, hard_budget=None):
    columns = (
        Column(name="age", low=20, high=80),
        Column(name="fever", kind="categorical", categories=BOOLEAN),
        Column(name="glucose", low=4, high=10, missing_codes=("-999",)),
        Column(name="iron", low=10, high=30, blank_is_result=True),
        Column(name="size", low=0, high=4, missing_is_unavailable=True),
        Column(name="shade", kind="categorical", categories=SHADES, missing_is_unavailable=True),
    )
    schema = Schema(columns=columns, classes=classes, label="diagnosis")
    parts = [make_rows(rows, seed + part) for part in range(3)]
    return Problem(
        Dataset(schema, *parts),
        ProblemSpec(schema, PRICES, class_rule(schema), hard_budget),
    )


def make_rows(count, seed):
    random = np.random.default_rng(seed)
    values = random.uniform([20, 0, 4, 10, 0, 0], [80, 2, 10, 30, 4, 2], (count, 6)).round(1)
    values[:, [1, 5]] = values[:, [1, 5]] >= 1
    labels = (values[:, 1] == 1) & (values[:, 2] > 7) & (values[:, 4] >= 1.5)
    values[random.random(count) < 0.1, 3] = np.nan
    values[random.random(count) < 0.1, 4:] = np.nan
    return Rows(values.astype(np.float32), labels.astype(np.int64))


def make_policy(**problem_options):
    problem = make_problem(**problem_options)
    flat = ColumnCode(form="curve", knots=(0,), levels=(0,))
    codes = [
        flat,
        ColumnCode(form="one-hot", codes=(1,)),
        ColumnCode(form="curve", knots=(7, 7.05), levels=(0, 1)),
        flat,
        ColumnCode(form="curve", knots=(1.95, 2), levels=(0, 1)),
        ColumnCode(form="one-hot", codes=(0,)),
    ]
    # Outputs: the five purchases, then the two predictions.
    bias = np.array([-2, 5, -2, -2, -2, -0.1, -0.9], np.float32)
    weights = np.zeros((17, 7), np.float32)
    weights[1] = [0, 0, 6, 5, 0, -0.3, 0.3]
    weights[2, 4] = 4
    weights[4, 5:] = [-0.5, 0.5]
    agent = QAgent(problem.spec, Encoding(codes, PRICES), ((weights, bias),))
    return as_policy(agent, problem)


def as_policy(agent, problem):
    facts = measure_facts(OperatingPoint(agent, lam=0.01), problem, "paper", seed=0)
    return Policy(dump_policy(agent, facts))


def as_cells(values):
    """One row of converted values, as a person would have written them."""
    age, fever, glucose, iron, size, shade = (None if np.isnan(v) else float(v) for v in values)
    shade = None if shade is None else SHADES[int(shade)]
    fever = ("no", "yes")[int(fever)]
    names = ("age", "fever", "glucose", "iron", "size", "shade")
    return dict(zip(names, (age, fever, glucose, iron, size, shade), strict=True))


def as_answers(values):
    cells = as_cells(values)
    scan = {"size": cells.pop("size"), "shade": cells.pop("shade")}
    return {**cells, "scan": scan}


class Fetch:
    """Answers from a case, and remembers what it was asked."""

    def __init__(self, answers):
        self.answers, self.calls = answers, []

    def __call__(self, feature):
        self.calls.append(feature)
        answer = self.answers[feature]
        if isinstance(answer, Exception):
            raise answer
        return answer


class BatchFetch:
    def __init__(self, cases):
        self.cases, self.calls = cases, []

    def __call__(self, feature, rows):
        self.calls.append((feature, rows.tolist()))
        return [self.cases[row][feature] for row in rows]
