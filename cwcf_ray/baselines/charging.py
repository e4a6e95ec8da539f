"""How a model that is no policy is charged."""

from dataclasses import replace

import numpy as np

from cwcf_ray.agents.operating_point import OperatingPoint
from cwcf_ray.agents.rollout import Outcomes
from cwcf_ray.baselines.job import Job
from cwcf_ray.core.arrays import Bools, Floats, Ints
from cwcf_ray.problem.episodes import Episodes, round_in_order
from cwcf_ray.problem.problem import ProblemSpec
from cwcf_ray.problem.states import States
from cwcf_ray.tasks.models import Predict


def for_sale(spec: ProblemSpec, values: Floats) -> Bools:
    """Rows x features. Such a model reads a feature even where the records hardly ever have it."""
    prices = spec.prices
    never = np.array([feature.unrecorded == 1 for feature in prices.features])
    sold: Bools = ~(spec.unavailable(values) | prices.free | prices.gone | never)
    return prices.prerequisites.reachable(prices.free & ~spec.unavailable(values), sold)


def buy_and_answer(
    spec: ProblemSpec, values: Floats, order: Ints, logits: Floats, wanted: Bools | bool = True
) -> Outcomes:
    """Each row pays for what it read, whatever any hard budget."""
    episodes = Episodes(States.start(spec.prices, spec.unavailable(values)))
    sold, first_rounds = for_sale(spec, values) & wanted, spec.prices.first_rounds
    for number in range(1, first_rounds.max() + 1):
        episodes.running = np.arange(len(values))
        episodes.step(round_in_order(order, sold & (first_rounds == number)))
    beliefs = spec.task.belief(logits)
    ends = Outcomes.of(episodes, spec.task.decide(beliefs), beliefs)
    # What differs from row to row was not bought in one round, and its rounds are not counted.
    return ends if wanted is True else replace(ends, rounds=None, latencies=None)


def on_all_features(job: Job, predict: Predict, detail: str) -> OperatingPoint:
    """For a model that buys everything, in as few rounds as prerequisites allow."""
    spec = job.problem.spec
    latency = spec.limits and spec.limits.max_latency
    limits = {"the hard budget": spec.hard_budget, "the limit on latency": latency}
    if spec.limits and spec.prices.first_rounds.max() > (spec.limits.max_rounds or np.inf):
        limits["the limit on rounds"] = spec.limits.max_rounds
    if named := " or ".join(name for name, limit in limits.items() if limit is not None):
        job.notes.insert(0, f"It buys everything, whatever {named}, so it is only a reference.")
    outputs = spec.task.models.fit_outputs(predict, job.problem.data.validation)

    def play(values: Floats) -> Outcomes:
        prices, read = spec.prices, values
        if prices.prerequisites:
            stranded = prices.prerequisites.direct.any(axis=1) & ~for_sale(spec, values)
            read = np.where(stranded[:, prices.feature_of_column], np.nan, values)
        return buy_and_answer(spec, values, np.arange(len(prices)), outputs(predict(read)))

    return OperatingPoint(None, detail=detail, player=play)
