"""Find the threshold at which a gated policy's own episodes meet its budget.

A threshold changes which states are visited, and they change its share. So it is moved to the
budget's quantile of all the urgencies seen so far, batch after batch, until the two agree.
Long episodes differ too much for one threshold to suit them all, so there the gate also steers.
"""

from collections.abc import Callable, Sequence
from typing import TypeAlias

import numpy as np

from cwcf_ray.core.arrays import Floats
from cwcf_ray.gating.policy.distributions import certain, entropy, legal_in, masked, sample
from cwcf_ray.gating.policy.gate import NEVER, Gate
from cwcf_ray.gating.policy.network import Network
from cwcf_ray.gating.training.demonstrations import Demonstrations
from cwcf_ray.gating.training.episodes import Rollouts
from cwcf_ray.intervals import standard_error
from cwcf_ray.settings.gate import Method

# `play(gates, n)` plays each gate's nth batch of calibration episodes.
Play: TypeAlias = Callable[[Sequence[Gate], int], list[Rollouts]]

# Calibration ends once the last batch's share and its standard error are this close.
_MISS, _STANDARD_ERROR = 0.02, 0.009
_MAX_BATCHES = 30
# EPI-2 tries a T1 that passes these multiples of the budget.
_EPI2_MULTIPLES = (1.15, 1.6)
# Episodes of this many steps are steered, so as to make up a surplus over this part of one.
_LONG_EPISODE, _HORIZON = 200, 0.25


def initial_gates(
    method: Method,
    budget: float,
    network: Network,
    states: Demonstrations,
    episode_steps: float = 0,
    repeat: bool = False,
) -> list[Gate]:
    """Gates that meet the budget on these states. Only EPI-2 has more than one."""
    gate = Gate(method=method, budget=budget, repeat=repeat, greedy=repeat)
    if budget in (0, 1):
        return [gate.model_copy(update={"threshold": -NEVER if budget else NEVER})]
    if method == "random":
        return [gate.model_copy(update={"threshold": 1 - budget})]
    logits, f = network.infer(states.views)
    logits = masked(logits, legal_in(states.outputs))
    gates, random = [gate], np.random.default_rng(0)
    if repeat:
        # States are kept without the action before them, so the teacher's own stands in for it.
        f = gate.over_repeating(logits, f, certain(logits.shape[1])[sample(states.outputs, random)])
    if method == "epi2":
        limits = np.unique(np.quantile(f, np.minimum(budget * np.array(_EPI2_MULTIPLES), 1)))
        gates = [gate.model_copy(update={"entropy_limit": float(limit)}) for limit in limits]
    samples = [gate.urgencies(logits, f, random.random(len(f)), entropy) for gate in gates]
    return [_at_quantile(g, [each], episode_steps) for g, each in zip(gates, samples, strict=True)]


def can_be_greedy(gate: Gate, play: Play, batches: int) -> bool:
    """Whether the cheap policy may take its likeliest action: yes, unless sampling scores better.

    An imitator spreads its bets where it is unsure, so sampling adds its doubt to the teacher's.
    But some tasks need chance, if only to get out of a loop.
    """
    pair = [gate.model_copy(update={"greedy": greedy}) for greedy in (True, False)]
    leads = np.zeros(0)
    for index in range(batches):
        greedy, sampled = (each.totals()["score"] for each in play(pair, index))
        leads = np.append(leads, sampled - greedy)
        # Episodes are slow, and sampling seldom wins from behind.
        if leads.mean() < 0:
            return True
    return bool(leads.mean() <= standard_error(leads)[0])


def calibrate(
    guesses: Sequence[Gate], play: Play, max_steps: float, episode_steps: float = 0
) -> Gate:
    """The guess that scores best, adjusted."""
    tried = zip(guesses, play(guesses, 0), strict=True)
    gate, first = max(tried, key=lambda pair: pair[1].totals()["score"].mean())
    batches = [first]
    while gate.method != "random" and 0 < gate.budget < 1:
        gate = _at_quantile(gate, [batch.urgencies for batch in batches], episode_steps)
        spent = sum(len(batch.taught) for batch in batches) >= max_steps
        if spent or len(batches) == _MAX_BATCHES or _settled(gate, batches):
            break
        batches += play([gate], len(batches))
    return gate


def _at_quantile(gate: Gate, samples: Sequence[Floats], episode_steps: float) -> Gate:
    # Later samples count for more, as they were played nearer to the final threshold.
    weights = np.repeat(np.arange(1.0, len(samples) + 1), [len(each) for each in samples])
    pooled = np.concatenate(samples)
    width = min(gate.budget, 1 - gate.budget)
    levels = 1 - gate.budget + width * np.array([-0.5, 0, 0.5])
    low, threshold, high = np.quantile(pooled, levels, weights=weights, method="inverted_cdf")
    # What the threshold must gain to lower the share by one call over the horizon.
    is_long = episode_steps >= _LONG_EPISODE
    steering = (high - low) / width / (_HORIZON * episode_steps) if is_long else 0
    return gate.model_copy(update={"threshold": float(threshold), "steering": float(steering)})


def _settled(gate: Gate, batches: Sequence[Rollouts]) -> bool:
    """Steps of one episode go together, so the standard error is taken over episodes."""
    surpluses = np.concatenate(
        [np.bincount(b.episodes, (b.urgencies > gate.threshold) - gate.budget) for b in batches]
    )
    error = np.linalg.norm(surpluses) / sum(len(batch.taught) for batch in batches)
    miss = abs(batches[-1].taught.mean() - gate.budget)
    return bool(error <= _STANDARD_ERROR and miss <= _MISS)
