from dataclasses import replace

import numpy as np
import pytest

from cwcf_ray import UNAVAILABLE, Policy
from cwcf_ray.agents.facts import Facts
from cwcf_ray.agents.kinds.protocol_words import question
from cwcf_ray.agents.policy_file import dump_policy
from cwcf_ray.core import formats
from cwcf_ray.core.errors import CwcfError
from cwcf_ray.data.schema import Column
from tests.protocol.by_hand import COLUMNS, protocol


def saved(agent):
    return Policy(dump_policy(agent, Facts(method="protocol")))


@pytest.mark.parametrize(
    ("values", "label", "cost"),
    [
        ((38.1, "sharp", 1), "well", 1),
        ((None, "sharp", 1), "well", 1),
        ((38.2, "none", 1), "well", 3),
        ((38.2, "never seen", 1), "well", 3),
        ((38.2, "dull", 0.006), "well", 13),
        ((38.2, "sharp", 0.0061), "sick", 13),
        ((38.2, "sharp", None), "sick", 13),
        ((38.2, "sharp", UNAVAILABLE), "sick", 3),
    ],
)
def test_a_saved_protocol_buys_and_answers_as_its_questions_say(values, label, cost):
    policy, row = saved(protocol()), dict(zip(("fever", "pain", "scan"), values, strict=True))
    decision = policy.classify(row.get)
    assert (decision.label, decision.cost) == (label, cost)
    assert policy.classify_batch(lambda name, _: [row[name]], 1)[0] == decision


def test_a_round_is_bought_together_and_keeps_a_hard_budget():
    policy, row = saved(protocol(together=True)), {"fever": 39, "pain": "dull", "scan": 0}
    decision = policy.classify((row | {"pain": "none"}).get)
    assert (decision.bought, decision.rounds) == (["fever", "pain", "scan"], 2)
    decision = policy.classify(row.get, hard_budget=12)
    assert (decision.bought, decision.label) == (["fever", "pain"], "sick")


def test_questions_name_real_thresholds_and_categories():
    assert [question(protocol(), node) for node in (0, 2, 3)] == [
        "Is fever above 38.1 °C?",
        "Is pain “dull” or “sharp”?",
        "Is scan above 0.006?",
    ]


@pytest.mark.parametrize(
    ("reading", "threshold", "words"),
    [
        ({"offset": 1.7e9}, 0.25, "above 1700000000.25"),
        ({"quantity": "fraction", "unit": "%"}, 0.07, "above 7%"),
        ({"quantity": "duration"}, 90, "above 90 seconds"),
        ({"date_format": "iso"}, 365, "after 1971-01-01"),
        ({}, np.nan, "missing"),
    ],
)
def test_a_threshold_is_in_the_tables_own_unit(reading, threshold, words):
    agent = protocol(columns=(Column(name="x", **reading), *COLUMNS[1:]), fever=threshold)
    assert question(agent, 0) == f"Is x {words}?"


def of_format_3(children):
    """A protocol as format 3 stored it, which asks only whether the pain is dull or sharp."""
    with formats.POLICY.opened(dump_policy(protocol(), Facts(method="")), "") as (body, _):
        arrays = {
            "columns": np.array([1, 0, 0]),
            "thresholds": np.full(3, np.nan, np.float32),
            "categories": np.float32([[0, 2, np.nan], *np.full((2, 3), np.nan)]),
            "missing_is_yes": np.array([True, False, False]),
            "children": np.array([children, [1, 1], [2, 2]]),
            "rounds": np.arange(9).reshape(3, 3) == 1,
            "answers": np.array([0, 0, 1]),
            "beliefs": np.float32([[0.5, 0.5], [1, 0], [0, 1]]),
        }
        return replace(formats.POLICY, version=3).seal(body, arrays)


def test_a_protocol_of_format_3_keeps_its_replies_and_one_that_loops_is_refused():
    policy, pains = Policy(of_format_3([1, 2])), ("dull", "none", "sharp", None)
    labels = [policy.classify({"pain": pain}.get).label for pain in pains]
    assert labels == ["sick", "well", "sick", "sick"]
    with pytest.raises(CwcfError, match="damaged"):
        Policy(of_format_3([1, 0]))
