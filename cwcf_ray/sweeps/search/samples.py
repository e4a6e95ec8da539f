"""A search's samples: draw their settings once, keep them in the manifest, and say how they did."""

import json
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from functools import partial
from statistics import fmean
from typing import Any

from cwcf_ray.cluster.run import Run
from cwcf_ray.cluster.search.scheduler import GroupScheduler
from cwcf_ray.cluster.search.searcher import SearcherCopy, check_copies
from cwcf_ray.cluster.tuning.trial import Report, Trial
from cwcf_ray.cluster.tuning.tuner import Tuning
from cwcf_ray.problem.objective import OBJECTIVE, metric_name
from cwcf_ray.results.trials.records import read_result
from cwcf_ray.sweeps.search.plan import SearchPlan
from cwcf_ray.sweeps.trials.reports import last_report, past_reports
from cwcf_ray.sweeps.trials.spec import TrialSpec, specs_of


@dataclass
class _Study:
    """The samples that one searcher compares: one recipe, one variant and the same λ."""

    method: str
    # The keys of each sample's trials, by its number. It has one for each seed, at least.
    keys: defaultdict[int, list[str]] = field(default_factory=lambda: defaultdict(list))
    values: dict[int, dict[str, Any]] = field(default_factory=dict)
    searcher: SearcherCopy | None = None


class Search:
    """`specs` are the chosen trials. Without a searcher, every sample is drawn at once."""

    def __init__(self, plan: SearchPlan, run: Run, specs: dict[str, TrialSpec]) -> None:
        self._plan, self._variants, self._run = plan, plan.variants, run
        self.specs = dict(specs)
        self._make_trial: Callable[[str, TrialSpec], Trial]
        studies: dict[str, _Study] = {}
        self._study_of: dict[str, _Study] = {}
        for key, spec in _samples(specs.items()):
            study = studies.setdefault(self._name(spec), _Study(spec.method))
            study.keys[spec.sample or 0].append(key)
            self._study_of[key] = study
        self._ended = set(filter(run.is_finished, self._study_of))
        for _, spec in _samples(specs_of(run.manifest).items()):
            if spec.drawn and self._name(spec) in studies:
                self._keep(studies[self._name(spec)], spec.sample or 0, spec.drawn)
        if plan.searcher:
            check_copies(plan.searcher, len(studies))
        for study in studies.values():
            if study.keys.keys() - study.values.keys():
                (self._start_searcher if plan.searcher else self._draw_all)(study)

    def tuning(self, make_trial: Callable[[str, TrialSpec], Trial]) -> Tuning:
        """The user's parts of Tune. Its queue asks this object to draw a searcher's trials."""
        self._make_trial = make_trial
        plan, every = self._plan, specs_of(self._run.manifest)
        groups = {key: spec.group for key, spec in every.items()}
        past = partial(past_reports, self._run.folder, every)
        scheduler = plan.scheduler and GroupScheduler(plan.scheduler, groups, past)
        return Tuning(scheduler, self if plan.searcher else None, plan.callbacks)

    def draw(self, key: str, has_room: bool) -> Trial | None:
        """Ask the searcher, if it is this sample's turn."""
        study, sample = self._study_of[key], self.specs[key].sample or 0
        if (searcher := study.searcher) and sample == len(study.values):
            may_ask = has_room or searcher.is_limited
            if may_ask and (values := searcher.suggest(sample)) is not None:
                self._keep(study, sample, self._variants.checked_values(values))
                for each in study.keys[sample]:
                    self._run.manifest.trials[each] = self.specs[each].model_dump(mode="json")
                self._run.manifest.save(self._run.folder)
        return self._make_trial(key, self.specs[key]) if self.specs[key].drawn else None

    def is_dropped(self, key: str) -> bool:
        searcher = self._study_of[key].searcher
        if dropped := bool(searcher and searcher.is_exhausted and not self.specs[key].drawn):
            del self._run.manifest.trials[key]
            self._run.say(f"note: the searcher has no more to suggest, so no {key}.")
        return dropped

    def on_report(self, key: str, report: Report) -> None:
        study, sample = self._study_of.get(key), self.specs[key].sample or 0
        if study and study.searcher and key == study.keys[sample][0]:
            study.searcher.report(sample, report)

    def on_end(self, key: str) -> None:
        if key in self._study_of and key not in self._ended:
            self._ended.add(key)
            self._tell_if_ended(self._study_of[key], self.specs[key].sample or 0)

    def _name(self, spec: TrialSpec) -> str:
        recipe = self._variants.method.recipes[spec.method]
        lambdas = not recipe.serves_all_lambdas and spec.lambdas
        return json.dumps([spec.method, spec.variant, lambdas], sort_keys=True)

    def _keep(self, study: _Study, sample: int, values: dict[str, Any]) -> None:
        study.values[sample] = values
        for key in study.keys.get(sample, ()):
            self.specs[key] = self.specs[key].model_copy(update={"drawn": values})

    def _draw_all(self, study: _Study) -> None:
        names = self._variants.searched(study.method)
        for sample in sorted(study.keys.keys() - study.values.keys()):
            values = self._plan.drawn(sample)
            self._keep(study, sample, {name: values[name] for name in names})

    def _start_searcher(self, study: _Study) -> None:
        space = {name: self._plan.space[name] for name in self._variants.searched(study.method)}
        study.searcher = SearcherCopy(self._plan.searcher, space)
        for sample, values in sorted(study.values.items()):
            study.searcher.recall(sample, values)
            self._tell_if_ended(study, sample)

    def _tell_if_ended(self, study: _Study, sample: int) -> None:
        keys, run = study.keys[sample], self._run
        if study.searcher and self._ended.issuperset(keys):
            reports = [last_report(read_result(run.folder, k)) for k in keys if run.is_finished(k)]
            last = _mean(reports) if len(reports) == len(keys) else None
            if last:
                # A run that was extended has a sample's λ in several trials.
                lambdas = {lam for key in keys for lam in self.specs[key].lambdas}
                last[OBJECTIVE] = fmean(last[metric_name(lam, "objective")] for lam in lambdas)
            study.searcher.complete(sample, study.values[sample], last)


def _samples(specs: Iterable[tuple[str, TrialSpec]]) -> list[tuple[str, TrialSpec]]:
    return [(key, spec) for key, spec in specs if spec.sample is not None]


def _mean(reports: Sequence[Report]) -> dict[str, float]:
    names = {name for report in reports for name in report}
    return {name: fmean(report[name] for report in reports if name in report) for name in names}
