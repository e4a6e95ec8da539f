"""The clinic's policy and two rivals made by hand, and logs of their cases with known truths."""

from dataclasses import replace

import numpy as np
import pandas as pd

from cwcf_ray import DecisionLog
from cwcf_ray.data.dataset import Roles
from cwcf_ray.problem.prices import PriceList
from tests.rules import class_rule
from tests.serving import clinic

# What a mistake costs, in the prices' unit.
MISTAKE = 400


def make_policy(buys="scan", unit=MISTAKE, prices=None, weighted=False, floor=None, **problem):
    """It stops after the `buys`: the fever, the blood tests or the scan.

    Only the scan can make it answer "ill".
    """
    made, agent = clinic.make_problem(rows=300, **problem), clinic.make_policy(rows=20).agent
    features = [
        f.model_copy(update={"cost": prices[f.name]}) if f.name in (prices or ()) else f
        for f in made.spec.prices.features
    ]
    spec = replace(
        made.spec,
        rule=class_rule(made.spec.schema, unit=unit, floor=floor),
        prices=PriceList(features),
    )
    ((weights, bias),) = agent.layers
    weights = weights.copy()
    weights[2, 4] *= buys == "scan"
    weights[1, 2:4] *= buys != "fever"
    roles = Roles(is_weighted=True, weight="stake") if weighted else Roles()
    made = replace(made, spec=spec, data=replace(made.data, roles=roles))
    return clinic.as_policy(replace(agent, spec=spec, layers=((weights, bias),)), made)


def patients(count, seed=0):
    rows = clinic.make_rows(count, seed + 10)
    frame = pd.DataFrame(map(clinic.as_cells, rows.values))
    ids = [f"p{seed}-{at}" for at in range(count)]
    return frame.assign(patient=ids, diagnosis=np.array(["healthy", "ill"])[rows.labels])


def labels_of(frame):
    return frame[["patient", "diagnosis"]]


def write_log(folder, policy, frame, explore=0.1, **limits):
    with DecisionLog(policy, folder, explore=explore) as log:
        log.classify_batch(frame, frame["patient"], **limits)
    return folder


def truth(policy, frame, **limits):
    """Each row's loss and cost, one case at a time on the complete rows."""
    made = [policy.classify(row, **limits) for row in frame.to_dict("records")]
    losses = np.array([decision.label for decision in made]) != frame["diagnosis"].to_numpy()
    return losses * 1.0, np.array([decision.cost for decision in made])
