"""A search's samples, ranked by validation rows among those with the same λ."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from statistics import fmean
from typing import TypeAlias

from cwcf_ray.problem.objective import mean_objective
from cwcf_ray.results.trials.records import TrialResult

Lambdas: TypeAlias = tuple[float, ...]


@dataclass(frozen=True)
class Sample:
    # One for each seed.
    trials: list[TrialResult]

    @property
    def objective(self) -> float:
        return fmean(mean_objective(trial.metrics()) for trial in self.trials)

    @property
    def trained(self) -> float:
        """The share of its training that was done."""
        return fmean(trial.history[-1]["progress"] for trial in self.trials)

    @property
    def was_stopped(self) -> bool:
        return any(trial.stopped_at is not None for trial in self.trials)


def ranked_samples(trials: Iterable[TrialResult]) -> dict[Lambdas, list[Sample]]:
    """From the largest λ, and the best first."""
    seeds: defaultdict[tuple[Lambdas, str], list[TrialResult]] = defaultdict(list)
    for trial in trials:
        lambdas = tuple(p.own_lambda for p in trial.points if p.own_lambda is not None)
        if trial.sample is not None and lambdas:
            seeds[lambdas, repr((trial.method, trial.variant, trial.sample))].append(trial)
    ranked: dict[Lambdas, list[Sample]] = {key: [] for key, _ in sorted(seeds, reverse=True)}
    for (lambdas, _), same in seeds.items():
        ranked[lambdas].append(Sample(same))
    return {key: sorted(samples, key=lambda s: s.objective) for key, samples in ranked.items()}
