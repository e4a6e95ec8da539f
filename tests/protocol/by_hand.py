"""A protocol whose every decision can be worked by hand."""

import numpy as np

from cwcf_ray.agents.encoding import ColumnCode, Encoding
from cwcf_ray.agents.protocol_agent import Nodes, ProtocolAgent
from cwcf_ray.data.schema import Column, Schema
from cwcf_ray.problem.prices import Feature, PriceList
from cwcf_ray.problem.problem import ProblemSpec
from tests.rules import class_rule

NAN = np.nan
COLUMNS = (
    Column(name="fever", unit="°C"),
    Column(name="pain", kind="categorical", categories=("dull", "none", "sharp")),
    Column(name="scan"),
)


def protocol(together=False, columns=COLUMNS, **spec):
    """No fever above 38.1: well. Else no pain: well. Else the scan decides, and a blank is sick.

    With `together`, the scan is ordered with the pain.
    """
    costs = zip(columns, (1, 2, 10), strict=True)
    prices = PriceList(
        [Feature(name=c.name, columns=(at,), cost=cost) for at, (c, cost) in enumerate(costs)]
    )
    schema = Schema(columns=columns, classes=("well", "sick"))
    rounds = np.zeros((7, 3), bool)
    rounds[[0, 2, 4], [0, 1, 2]], rounds[2, 2] = True, together
    categories = np.full((7, 2), NAN, np.float32)
    categories[2] = 0, 2
    sick = np.array([0.3, 0.05, 0.6, 0.1, 0.7, 0.2, 0.9], np.float32)
    nodes = Nodes(
        columns=np.array([0, 0, 1, 0, 2, 0, 0]),
        thresholds=np.array([38.1, NAN, NAN, NAN, 0.006, NAN, NAN], np.float32),
        categories=categories,
        missing_is_yes=np.arange(7) == 4,
        children=np.array([[1, 2], [1, 1], [3, 4], [3, 3], [5, 6], [5, 5], [6, 6]]),
        rounds=rounds,
        answers=(sick > 0.5).astype(np.int64),
        beliefs=np.column_stack([1 - sick, sick]),
    )
    whole = ProblemSpec(schema, prices, class_rule(schema), **spec)
    return ProtocolAgent(whole, Encoding([ColumnCode()] * 3, prices), nodes)
