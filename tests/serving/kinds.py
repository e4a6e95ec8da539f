"""A policy for the clinic of each kind that a service or an explanation must cover."""

import functools
from dataclasses import replace

import numpy as np

from cwcf_ray.decision.floor import RecallFloor
from cwcf_ray.problem.prices import PriceList
from cwcf_ray.problem.states import RoundLimits
from tests.rules import class_rule
from tests.serving import clinic
from tests.serving.test_rounds import PROBLEM, TIMED, any_policy, posed, trained

KINDS = ("paper", "fast", "unequal fees", "referral", "floor", "rounds", "subset", "waterfall")


def with_spec(agent, **changes):
    spec = replace(agent.spec, **changes)
    return replace(agent, spec=spec), replace(PROBLEM, spec=spec)


@functools.cache
def policy_of(kind, seed=0):
    paper, random = clinic.make_policy(rows=100), np.random.default_rng(seed)
    schema = PROBLEM.spec.schema
    if kind == "fast":
        # Its planner is random, and always sees a gain in going on.
        single = trained().single
        *hidden, (weights, bias) = single.planner
        last = np.float32(random.normal(0, 1, weights.shape)), bias.copy()
        at = single.outputs.at["continuations"]
        last[0][:, at], last[1][at] = 0, 1
        eager = replace(single, planner=(*hidden, last), stop_lambda=0.3)
        return clinic.as_policy(*with_spec(eager, limits=None))
    if kind == "unequal fees":
        fees = [f.model_copy(update={"cost": 5}) if f.name == "iron" else f for f in TIMED]
        return clinic.as_policy(*with_spec(paper.agent, prices=PriceList(fees)))
    if kind == "referral":
        return clinic.as_policy(*with_spec(paper.agent, rule=class_rule(schema, refer=0.2)))
    if kind == "floor":
        floor = RecallFloor(label=1, recall=0.9, confidence=0.9, rows=100, misses=5)
        rule = replace(class_rule(schema, floor=floor), threshold=0.3)
        return clinic.as_policy(*with_spec(paper.agent, rule=rule))
    if kind == "paper":
        return paper
    policy = any_policy(kind, posed(RoundLimits(2 + seed % 2, 1.3)), random)
    if kind != "rounds":
        return policy
    *hidden, (weights, bias) = policy.agent.planner.layers
    planner = policy.agent.planner._replace(layers=(*hidden, (weights, bias + 1000)))
    return clinic.as_policy(*with_spec(replace(policy.agent, planner=planner)))
