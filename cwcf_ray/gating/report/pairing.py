"""Compare trials with the teacher, or with the random gate, on the episodes that both played."""

import math
from collections.abc import Callable, Mapping, Sequence
from typing import TypeAlias

import numpy as np

from cwcf_ray.core.arrays import Floats
from cwcf_ray.gating.training.results import GateResult
from cwcf_ray.intervals import Estimate, mean_interval, standard_error

# A run's finished trials, by key.
Finished: TypeAlias = Mapping[str, GateResult]
_Pairs: TypeAlias = Sequence[tuple[GateResult, GateResult]]


def pooled(seeds: Sequence[Sequence[float] | Floats], first: GateResult) -> Floats:
    """Seeds replay one table's test rows, which must not count as fresh draws."""
    together: Floats = np.array(seeds).mean(axis=0) if first.is_on_rows else np.concatenate(seeds)
    return together


def over_random(seeds: Sequence[GateResult], run: Finished) -> Estimate | None:
    """The lead in score over the random gate of the same size, budget and regularisation."""
    pairs = _pairs(seeds, run, lambda own: own.trial.model_copy(update={"method": "random"}).key)
    return _lead(pairs) if pairs else None


def score_kept(seeds: Sequence[GateResult], run: Finished) -> Estimate | None:
    """The part of the teacher's score, on the reported episodes."""
    pairs = _pairs(seeds, run, lambda own: own.trial.teacher().key)
    if not pairs or not (span := _span(pairs, lambda result: result.episodes["score"])):
        return None
    return Estimate(**{name: (span + lead) / span for name, lead in _lead(pairs)})


def score_kept_in_calibration(seeds: Sequence[GateResult], run: Finished) -> Estimate | None:
    """Its ends are a standard error away. A teacher no better than chance is matched or not."""
    pairs = _pairs(seeds, run, lambda own: own.trial.teacher().key)
    if not pairs or not all(result.validation_scores for pair in pairs for result in pair):
        return None
    both = [zip(a.validation_scores, b.validation_scores, strict=False) for a, b in pairs]
    leads = np.array([own - theirs for seed in both for own, theirs in seed])
    lead, span = float(leads.mean()), _span(pairs, lambda result: result.validation_scores)
    # Each seed replays a table's validation rows, in an order of its own.
    error = standard_error(leads)[0] * (math.sqrt(len(pairs)) if seeds[0].is_on_rows else 1)
    ends = {"value": lead, "low": lead - error, "high": lead + error}
    return Estimate(**{k: (span + v) / span if span else float(v >= 0) for k, v in ends.items()})


def _pairs(seeds: Sequence[GateResult], run: Finished, key: Callable[[GateResult], str]) -> _Pairs:
    return [(own, run[key(own)]) for own in seeds if key(own) in run]


def _lead(pairs: _Pairs) -> Estimate:
    leads = [np.subtract(own.episodes["score"], other.episodes["score"]) for own, other in pairs]
    return mean_interval(pooled(leads, pairs[0][0]))


def _span(pairs: _Pairs, scores: Callable[[GateResult], Sequence[float]]) -> float:
    """The teacher's mean score, counted from its environment's floor."""
    teachers = [teacher for _, teacher in pairs]
    floor = float(np.mean([teacher.floor_score for teacher in teachers]))
    return max(0.0, float(np.concatenate([*map(scores, teachers)]).mean()) - floor)
