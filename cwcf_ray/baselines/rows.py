"""What the supervised baselines share: their rows, their weights, and how they are charged."""

from dataclasses import replace

import numpy as np

from cwcf_ray.agents.rollout import Outcomes
from cwcf_ray.core.arrays import Bools, Floats, Ints
from cwcf_ray.data.dataset import Rows, strata
from cwcf_ray.problem.episodes import Episodes, round_in_order
from cwcf_ray.problem.problem import ProblemSpec
from cwcf_ray.problem.states import States
from cwcf_ray.tasks.models import row_weights


def thin(rows: Rows, most: int, seed: int) -> Rows:
    """At most about `most` rows. Only common classes lose any, and their weights make up for it."""
    return thin_positions(rows, most, seed)[1]


def thin_positions(rows: Rows, most: int, seed: int) -> tuple[Ints | slice, Rows]:
    """Where the rows that `thin` keeps were, and those rows."""
    if len(rows) <= most:
        return slice(None), rows
    labels = strata(rows.labels)
    counts = np.bincount(labels)
    ranked = np.sort(counts)
    # The largest quota for a class with which the total fits.
    quota = np.max((most - np.cumsum(ranked) + ranked) / np.arange(len(ranked), 0, -1))
    kept_share = np.minimum(1, quota / np.maximum(counts, 1))
    draws = np.random.default_rng(seed).random(len(rows))
    positions = np.flatnonzero(draws < kept_share[labels])
    kept = rows.take(positions)
    weights = row_weights(replace(kept, labels=labels[positions]), 1 / kept_share)
    return positions, Rows(kept.values, kept.labels, weights, kept.groups)


def buy_and_answer(
    spec: ProblemSpec, values: Floats, order: Ints, logits: Floats, wanted: Bools | bool = True
) -> Outcomes:
    """For a model that is no policy: each row pays for what it read, whatever any hard budget."""
    episodes = Episodes(States.start(spec.prices, spec.unavailable(values)))
    episodes.step(round_in_order(order, episodes.states.legal() & wanted))
    beliefs = spec.task.belief(logits)
    ends = Outcomes.of(episodes, spec.task.decide(beliefs), beliefs)
    # What differs from row to row was not bought in one round, and its rounds are not counted.
    return ends if wanted is True else replace(ends, rounds=None, latencies=None)
