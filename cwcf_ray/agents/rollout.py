"""Play an agent on rows whose values are all at hand."""

from dataclasses import dataclass

import numpy as np

from cwcf_ray.agents.agent import STOP, Agent
from cwcf_ray.core.arrays import Bools, Floats, Ints
from cwcf_ray.problem.problem import ProblemSpec
from cwcf_ray.problem.states import States

# Rows for one pass of a network, so that it stays in cache.
CHUNK = 2048


@dataclass(frozen=True)
class Outcomes:
    predictions: Ints
    probabilities: Floats
    costs: Floats
    # Each row's purchases in order, padded with STOP.
    purchases: Ints


def start_states(
    spec: ProblemSpec,
    values: Floats,
    withheld: Bools | None = None,
    hard_budget: float | None = None,
) -> States:
    unavailable = spec.unavailable(values) | (False if withheld is None else withheld)
    budget = spec.hard_budget if hard_budget is None else hard_budget
    return States.start(spec.prices, unavailable, budget)


def play(
    agent: Agent, values: Floats, withheld: Bools | None = None, hard_budget: float | None = None
) -> Outcomes:
    """Classify each row of raw `values`, never buying the `withheld` features.

    A `hard_budget` replaces the one that the agent was trained with.
    """
    spec = agent.spec
    count = len(values)
    predictions = np.zeros(count, np.int64)
    probabilities = np.zeros((count, len(spec.loss)), np.float32)
    costs = np.zeros(count)
    steps: list[Ints] = []
    for start in range(0, count, CHUNK):
        chunk = values[start : start + CHUNK]
        rows = np.arange(start, start + len(chunk))
        encoded = agent.encoding.encode(chunk)
        states = start_states(spec, chunk, withheld, hard_budget)
        for step in range(len(spec.prices) + 1):
            choices = agent.choose(encoded, states)
            predictions[rows], probabilities[rows] = choices.predictions, choices.probabilities
            costs[rows] = states.spent
            going = choices.purchases != STOP
            if not going.any():
                break
            rows, encoded, states = rows[going], encoded[going], states.take(going)
            states.buy(np.arange(len(rows)), choices.purchases[going])
            if step == len(steps):
                steps.append(np.full(count, STOP, np.int16))
            steps[step][rows] = choices.purchases[going]
    purchases = np.stack(steps, axis=1) if steps else np.zeros((count, 0), np.int16)
    return Outcomes(predictions, probabilities, costs, purchases)
