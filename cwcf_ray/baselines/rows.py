"""What the supervised baselines share: their rows, their weights, and how they are charged."""

import math
from dataclasses import replace

import numpy as np

from cwcf_ray.agents.rollout import Outcomes
from cwcf_ray.core.arrays import Bools, Floats, Ints
from cwcf_ray.data.dataset import Rows, strata
from cwcf_ray.problem.episodes import Episodes, round_in_order
from cwcf_ray.problem.problem import Problem, ProblemSpec
from cwcf_ray.problem.states import States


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


def mean_mistake_costs(problem: Problem) -> Floats:
    """What a mistake on each class costs on average, with a floor so that none is ignored."""
    costs = problem.spec.classification.loss.sum(axis=1)
    weights: Floats = np.maximum(costs / costs.max(), 1e-6)
    return weights


def row_weights(rows: Rows, by_class: Floats) -> Floats:
    """Each row's own weight times its class's, with a mean of 1."""
    weights = rows.weighted(by_class[rows.labels])
    scaled: Floats = weights / weights.mean()
    return scaled


def one_log_variance(problem: Problem, means: Floats) -> float:
    """For a model of the mean alone, given its standard scores for the validation rows."""
    beliefs, labels = np.column_stack([means, np.ones(len(means))]), problem.data.validation.labels
    return 2 * math.log(problem.spec.regression.fit_stretch(beliefs, labels))


def buy_and_answer(
    spec: ProblemSpec, values: Floats, order: Ints, logits: Floats, wanted: Bools | bool = True
) -> Outcomes:
    """For a model that is no policy: each row pays for what it read, whatever any hard budget."""
    episodes = Episodes(States.start(spec.prices, spec.unavailable(values)))
    episodes.step(round_in_order(order, episodes.states.legal() & wanted))
    beliefs = spec.target.belief(logits)
    ends = Outcomes.of(episodes, spec.target.decide(beliefs), beliefs)
    # What differs from row to row was not bought in one round, and its rounds are not counted.
    return ends if wanted is True else replace(ends, rounds=None, latencies=None)
