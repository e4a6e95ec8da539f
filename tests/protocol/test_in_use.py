"""A protocol is explained, served and exported as the library follows it, whatever its problem."""

import numpy as np
import pytest

from cwcf_ray import UNAVAILABLE, make_app
from cwcf_ray.agents.operating_point import OperatingPoint
from cwcf_ray.problem.states import RoundLimits
from cwcf_ray.protocol.distil import Aim, distil
from tests.export import agents, support
from tests.serving.served import serving

PROBLEMS = {
    "rounds": {"limits": RoundLimits(2)},
    "referral": {"weight_column": "weight", "refer_cost": 1.5, "hard_budget": 1.6},
    "floor": {"classes": 2, "min_recall": "mid=0.7"},
    "floor with referral": {"min_recall": "mid=0.7", "refer_cost": 0.3},
    "regression": {"classes": 0, "limits": RoundLimits(3, 0.5)},
}
TABLE = support.new_rows(20)


@pytest.mark.parametrize("posed", PROBLEMS)
def test_every_route_gives_the_librarys_decision(posed):
    problem = support.make_problem(**PROBLEMS[posed])
    agent = distil(problem, agents.subset(problem), Aim(0.001, np.inf, most_questions=6))
    check(support.saved(OperatingPoint(agent).with_fitted_rule(problem).agent))


def check(policy):
    names = list(policy.prices)
    fails = np.random.default_rng(0).random((len(TABLE), len(names))) < 0.15
    support.check(policy, TABLE, support.exported(policy), 0 * fails, fails)
    rows = TABLE.astype(object).where(TABLE.notna(), None).to_dict("records")
    with serving(make_app(policy)) as client:
        for cells, failing in zip(rows, fails, strict=True):
            answers = {
                name: UNAVAILABLE if fails else {c: cells[c] for c in policy.columns[name]}
                for name, fails in zip(names, failing, strict=True)
            }
            decision, why = policy.classify(answers.get), policy.explain(answers.get)
            assert why.decision == decision and len(why.steps) == decision.rounds
            assert sum(step.cost for step in why.steps) == pytest.approx(decision.cost)
            case = {"values": {}, "failed": []}
            while wanted := client.ask(**case)["next"]:
                case["failed"] += [name for name in wanted if answers[name] is UNAVAILABLE]
                case["values"] |= {n: answers[n] for n in wanted if n not in case["failed"]}
            reply = client.ask("/explain", **case)
            assert reply["text"] == str(why) and "didn't ask" not in reply["text"]
            for name in ("label", "probabilities", "interval", "referred", "cost", "latency"):
                assert reply[name] == pytest.approx(getattr(decision, name))
