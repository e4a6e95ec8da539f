"""Find the threshold at which a gated policy's own episodes meet its budget.

A threshold changes which states are visited, and they change its share. So it is moved to the
budget's quantile of all the urgencies seen so far, batch after batch, until the two agree.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
import torch

from cwcf_ray.core.arrays import Floats
from cwcf_ray.gating.policy.distributions import legal_in, masked
from cwcf_ray.gating.policy.gate import NEVER, Gate
from cwcf_ray.gating.policy.network import Network
from cwcf_ray.gating.training.demonstrations import Demonstrations
from cwcf_ray.gating.training.episodes import Rollouts, totals_of
from cwcf_ray.settings.gate import Method

# Calibration ends once the last batch's share and its standard error are this close.
_MISS, _STANDARD_ERROR = 0.02, 0.009
_MOST_BATCHES = 30
# EPI-2 tries a T1 that passes these multiples of the budget.
_EPI2_MULTIPLES = (1.15, 1.6)


@dataclass(frozen=True)
class Calibrated:
    gate: Gate
    # Over the episodes that were played to calibrate it.
    score: float
    episodes: int


def first_guesses(
    method: Method, budget: float, network: Network, states: Demonstrations
) -> list[Gate]:
    """Gates that meet the budget on these states. Only EPI-2 has more than one."""
    gate = Gate(method=method, budget=budget)
    if budget in (0, 1):
        return [gate.model_copy(update={"threshold": -NEVER if budget else NEVER})]
    if method == "random":
        return [gate.model_copy(update={"threshold": 1 - budget})]
    logits, f = network.infer(torch.from_numpy(states.views))
    logits = masked(logits, legal_in(states.outputs))
    gates = [gate]
    if method == "epi2":
        limits = np.unique(np.quantile(f, np.minimum(budget * np.array(_EPI2_MULTIPLES), 1)))
        gates = [gate.model_copy(update={"entropy_limit": float(limit)}) for limit in limits]
    random = np.random.default_rng(0)
    return [_at_quantile(gate, [gate.urgencies(logits, f, random)]) for gate in gates]


def calibrate(
    guesses: Sequence[Gate],
    play: Callable[[Sequence[Gate], int], list[Rollouts]],
    most_steps: float,
) -> Calibrated:
    """Keep the guess that scores best, and adjust it. `play(gates, n)` plays their nth batch."""
    tried = zip(guesses, play(guesses, 0), strict=True)
    gate, first = max(tried, key=lambda pair: pair[1].totals()["score"].mean())
    batches = [first]
    while gate.method != "random" and 0 < gate.budget < 1:
        gate = _at_quantile(gate, [batch.urgencies for batch in batches])
        spent = sum(len(batch.taught) for batch in batches) >= most_steps
        if spent or len(batches) == _MOST_BATCHES or _settled(gate, batches):
            break
        batches += play([gate], len(batches))
    scores = totals_of(batches)["score"]
    return Calibrated(gate, float(scores.mean()), len(scores))


def _at_quantile(gate: Gate, samples: Sequence[Floats]) -> Gate:
    # Later samples count for more, as they were played nearer to the final threshold.
    weights = np.repeat(np.arange(1.0, len(samples) + 1), [len(sample) for sample in samples])
    pooled = np.concatenate(samples)
    threshold = np.quantile(pooled, 1 - gate.budget, weights=weights, method="inverted_cdf")
    return gate.model_copy(update={"threshold": float(threshold)})


def _settled(gate: Gate, batches: Sequence[Rollouts]) -> bool:
    """Steps of one episode go together, so the standard error is taken over episodes."""
    surpluses = np.concatenate(
        [np.bincount(b.episodes, (b.urgencies > gate.threshold) - gate.budget) for b in batches]
    )
    error = np.linalg.norm(surpluses) / sum(len(batch.taught) for batch in batches)
    miss = abs(batches[-1].taught.mean() - gate.budget)
    return bool(error <= _STANDARD_ERROR and miss <= _MISS)
