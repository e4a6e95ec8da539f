"""A protocol whose every decision can be worked by hand."""

import numpy as np

from cwcf_ray.agents.kinds.protocol import ProtocolAgent, Question, tree_of_questions
from cwcf_ray.agents.predictors.encoding import Encoding
from cwcf_ray.data.schema import Column, Schema
from cwcf_ray.problem.prices import Feature, PriceList
from cwcf_ray.problem.problem import ProblemSpec
from tests.rules import class_rule

COLUMNS = (
    Column(name="fever", unit="°C"),
    Column(name="pain", kind="categorical", categories=("dull", "none", "sharp")),
    Column(name="scan", blank_is_result=True),
)


def protocol(together=False, columns=COLUMNS, fever=38.1, **spec):
    """No fever above 38.1: well. Else no pain: well. Else the scan decides, and a blank is sick.

    Without fever or pain, a case ends there. With `together`, the scan is ordered with the pain.
    """
    costs = zip(columns, (1, 2, 10), strict=True)
    prices = PriceList(
        [Feature(name=c.name, columns=(at,), cost=cost) for at, (c, cost) in enumerate(costs)]
    )
    schema = Schema(columns=columns, classes=("well", "sick"))
    rounds = np.zeros((7, 3), bool)
    rounds[[0, 2, 4], [0, 1, 2]], rounds[2, 2] = True, together
    sick = np.array([0.3, 0.05, 0.6, 0.1, 0.7, 0.2, 0.9], np.float32)
    questions, branches = [None] * 7, np.zeros((7, 2), int)
    pain, scan = Question(1, categories=(0, 2)), Question(2, 0.006, missing_is_yes=True)
    questions[:5:2], branches[:5:2] = [Question(0, fever), pain, scan], [[1, 2], [3, 4], [5, 6]]
    tree, at = tree_of_questions(questions, branches)
    by_node = rounds[at], (sick[at] > 0.5).astype(np.int64), np.column_stack([1 - sick, sick])[at]
    whole = ProblemSpec(schema, prices, class_rule(schema), **spec)
    return ProtocolAgent(whole, Encoding.raw(prices), tree, *by_node, np.isin(at, (0, 2)))
