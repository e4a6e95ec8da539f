"""Policies as rows of logits, in which an illegal action has the logit ILLEGAL."""

import math
from operator import add

import numpy as np
from torch import Tensor

from cwcf_ray.core.arrays import Bools, Floats, Ints

# Finite, so that a probability of zero times its logarithm is zero rather than NaN.
ILLEGAL = -1e30


def masked(logits: Floats, legal: Bools | None) -> Floats:
    return logits if legal is None else np.where(legal, logits, np.float32(ILLEGAL))


def certain(actions: int) -> Floats:
    """Row a holds the logits of always taking action a or, where that is illegal, another."""
    return (np.eye(actions, dtype=np.float32) - 1) * 1e4


def legal_in(logits: Floats) -> Bools:
    return logits > ILLEGAL / 2


def log_softmax(logits: Floats) -> Floats:
    shifted = logits - logits.max(axis=1, keepdims=True)
    logarithms: Floats = shifted - np.log(np.exp(shifted).sum(axis=1, keepdims=True))
    return logarithms


def entropy(logits: Floats) -> Floats:
    logarithms = log_softmax(logits)
    entropies: Floats = -(np.exp(logarithms) * logarithms).sum(axis=1)
    return entropies


def chance_of_change(logits: Floats, repeating: Floats) -> Floats:
    """How likely `logits` make another action than the one that `repeating` is certain of."""
    chances: Floats = (np.exp(log_softmax(logits)) * (repeating < 0)).sum(axis=1)
    return chances


def torch_entropy(logits: Tensor) -> Tensor:
    logarithms = logits.log_softmax(dim=1)
    return -(logarithms.exp() * logarithms).sum(dim=1)


def entropy_of_one(logits: Floats) -> float:
    """For a batch of one, on which numpy would take several times as long."""
    row, total, weighted = logits[0].tolist(), 0.0, 0.0
    largest = max(row)
    for logit in row:
        weight = math.exp(logit - largest)
        total += weight
        weighted += weight * (logit - largest)
    return math.log(total) - weighted / total


def sample(logits: Floats, random: np.random.Generator) -> Ints:
    if len(logits) == 1:
        # The same draw with fewer calls of numpy, each of which shows in a cheap step's time.
        sums = list(map(add, logits.tolist()[0], random.gumbel(size=logits.size).tolist()))
        return np.array([sums.index(max(sums))])
    actions: Ints = (logits + random.gumbel(size=logits.shape)).argmax(axis=1)
    return actions


def typical_gap(values: Floats) -> float:
    """The median lead of the best legal value over the second best; 1 if none ever leads."""
    if values.shape[1] < 2:
        return 1.0
    top_two = np.partition(values, -2, axis=1)[:, -2:]
    gaps = np.diff(top_two[legal_in(top_two)[:, 0]], axis=1)
    return float(np.median(gaps[gaps > 0])) if (gaps > 0).any() else 1.0
