"""A finished sweep's frontier for new prices, from its networks. It needs no Ray."""

import os
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from cwcf_ray.agents.agent import Agent
from cwcf_ray.agents.operating_point import OperatingPoint
from cwcf_ray.agents.policy_file import parse_policy
from cwcf_ray.baselines.job import Job, run_baseline
from cwcf_ray.baselines.registry import BASELINES
from cwcf_ray.core.errors import CwcfError
from cwcf_ray.core.text import listed
from cwcf_ray.core.threads import one_blas_thread
from cwcf_ray.migrations.sweep_runs import (
    as_a_release_posed_it,
    explain_other_reading,
    remember_split,
)
from cwcf_ray.problem.loading import fingerprint
from cwcf_ray.problem.prices import PriceList
from cwcf_ray.problem.problem import Problem
from cwcf_ray.protocol.in_run import add_protocol
from cwcf_ray.report.sweep.summary import OUTPUTS, summarise
from cwcf_ray.results.analysis.run import Analysis, analyse_run
from cwcf_ray.results.analysis.subgroups import Members, write_members
from cwcf_ray.results.trials.records import TrialResult, record_name
from cwcf_ray.results.trials.writer import TrialWriter, held_out_name
from cwcf_ray.settings.baselines import BASELINE_NAMES, BaselineSettings
from cwcf_ray.settings.overrides import combine
from cwcf_ray.settings.problem import SourceSettings
from cwcf_ray.settings.sweep import USUAL_QUESTIONS, GridSettings
from cwcf_ray.storage.folder import RunFolder
from cwcf_ray.storage.manifest import SETTINGS, Manifest, open_run
from cwcf_ray.sweeps.blanks import add_blank_findings
from cwcf_ray.sweeps.identity import DATA_HASH
from cwcf_ray.sweeps.logs.running import add_running
from cwcf_ray.sweeps.logs.source import find_source
from cwcf_ray.sweeps.settings import TABLE_IN_MEMORY, with_lasting_paths
from cwcf_ray.training.options import features_that_may_fail
from cwcf_ray.training.recipe import Finished, Training
from cwcf_ray.training.registry import RECIPES, MethodSettings

# In the manifest's identity. It keeps `cwcf sweep` from adding to the folder.
_SOURCE = "repriced from"
_RECIPES = {recipe.name: recipe for recipe in RECIPES if "reprice" in recipe.options}
# Trials go side by side. Each thread holds a trial's rows in memory, so they are few.
_THREADS = 2


def reprice(
    source: RunFolder, out: RunFolder, costs: Any, data: Any, labels: Any, **goals: Any
) -> Analysis:
    """`goals` are `lambdas`, `mean_budgets` and `baselines`. What is None is the run's own."""
    if costs is None:
        raise CwcfError("Give the new prices, as a file, a table or a mapping.")
    path, data = (data, None) if isinstance(data, str | os.PathLike) else (None, data)
    given = combine(None, {"costs": costs, "data": path, **goals})
    changes = GridSettings.parse(given).model_dump(include=set(given), exclude_unset=True)
    if source.uri == out.uri:
        raise CwcfError("Give another --out: the run at its old prices is kept as it is.")
    old, manifest = analyse_run(source), Manifest.load(source)
    if not any(trial.method in _RECIPES for trial in old.trials):
        raise CwcfError(f"Only the fast recipe can be repriced, and {source} has no trial of it.")
    stored = source.read_json(SETTINGS)
    methods = {trial.method for trial in old.trials}
    had = {"methods": [name for name in BASELINE_NAMES if name in methods]}
    baselines = BaselineSettings.parse(stored["baselines"] | had | changes.get("baselines", {}))
    stored |= changes | {"baselines": baselines.model_dump(mode="json")}
    if stored["data"] == TABLE_IN_MEMORY and data is None:
        raise CwcfError("That run's table was given from Python. Give it again, with data=.")
    settings = SourceSettings.parse(
        {k: stored[k] for k in SourceSettings.model_fields if k in stored}
    )
    before, rows = PriceList(old.problem.features), find_source(settings, data, labels)

    _refuse_charges(before)

    def at_old_prices(problem: Problem) -> Problem:
        # Which blanks are filled is part of the hash, and must be as it is now.
        now = {feature.name: feature.unrecorded for feature in problem.spec.prices.features}
        features = [f.model_copy(update={"unrecorded": now[f.name]}) for f in before.features]
        return replace(problem, spec=replace(problem.spec, prices=PriceList(features)))

    def is_stored(problem: Problem) -> bool:
        _check_features(before, problem.spec.prices)
        return bool(fingerprint(at_old_prices(problem)) == manifest.identity[DATA_HASH])

    problem, table = rows.load(earlier=before), rows.given | {"earlier": before}
    _refuse_charges(problem.spec.prices)
    problem = as_a_release_posed_it(problem, rows.posed, is_stored, **table) or problem
    if not is_stored(problem):
        explain_other_reading(source, problem.data)
        raise CwcfError(
            f"The table or the costs of mistakes have changed since {source} was trained. "
            "Give the same table with --data, or run a new sweep."
        )
    lambdas = tuple(stored["lambdas"])
    if "lambdas" not in changes and lambdas == at_old_prices(problem).default_lambdas(fine=True):
        lambdas = problem.default_lambdas(fine=True)
    budgets = tuple(changes.get("mean_budgets", manifest.kept.get("mean_budgets", ())))
    identity = {
        _SOURCE: manifest.identity[DATA_HASH],
        DATA_HASH: fingerprint(problem),
        "trials": [trial.key for trial in old.trials],
        "lambdas": lambdas,
        "mean_budgets": budgets,
    }
    with open_run(out, "sweep", manifest.identity | identity, (SETTINGS, *OUTPUTS)) as new:
        new.kept = manifest.kept | {"mean_budgets": sorted(budgets)}
        remember_split(new, problem)
        new.save(out)
        own = settings.model_dump(mode="json") | {"lambdas": lambdas, "mean_budgets": budgets}
        out.write_json(SETTINGS, with_lasting_paths(stored | own))
        may_fail = features_that_may_fail(problem.spec, tuple(stored.get("may_fail", ())))
        repricing = _Repricing(source, out, problem, lambdas, budgets, may_fail)
        with one_blas_thread(), ThreadPoolExecutor(_THREADS) as pool:
            list(pool.map(repricing.run, _one_for_each_training(old.trials)))
        method = MethodSettings.parse({name: stored[name] for name in ("effort", "paper")})
        training = method.training(lambdas, budgets, stored["first_seed"])
        device = manifest.kept.get("device", "cpu")
        _refit_baselines(out, old.trials, Job(problem, baselines, training, device))
        add_protocol(out, problem, stored.get("protocol_questions", USUAL_QUESTIONS), budgets)
        add_blank_findings(out, problem, budgets)
        add_running(out, problem, rows.running)
        write_members(out, Members(problem.data.test.labels, problem.data.subgroups))
        return summarise(out)


def _refuse_charges(prices: PriceList) -> None:
    if prices.cost_columns:
        raise CwcfError(
            "Prices with a cost_column can't be repriced, or be a run's new prices, as its "
            "networks learn from the real charges. Run a new sweep."
        )


def _check_features(before: PriceList, now: PriceList) -> None:
    old, new = ({(f.name, f.columns) for f in prices.features} for prices in (before, now))
    if changed := sorted({name for name, _ in old ^ new}):
        raise CwcfError(
            f"Repricing can't change bundles, as of {listed(changed)}. Run a new sweep."
        )
    if names := [before.names[at] for at in np.flatnonzero(before.free & (~now.free | now.gone))]:
        raise CwcfError(
            f"{listed(names)} was free, so the networks never learned to do without it. "
            "Keep its price of 0, or run a new sweep."
        )


def _one_for_each_training(trials: list[TrialResult]) -> list[TrialResult]:
    """A trial that only added λ or budgets to a run would now repeat another."""
    kept: dict[str, TrialResult] = {}
    for trial in trials:
        if trial.method in _RECIPES and trial.points:
            kept.setdefault(
                repr((trial.seed, trial.variant, trial.sample, trial.recipe_version)), trial
            )
    return list(kept.values())


def _refit_baselines(out: RunFolder, old: list[TrialResult], job: Job) -> None:
    """They choose their features by the prices, so the old ones would be too easy to beat."""
    for trial in (trial for trial in old if trial.method in BASELINES):
        # An earlier repricing into this folder may have left it.
        out.remove(record_name(trial.key))
        out.remove(f"policies/{trial.key}")
    coarse = job.problem.default_lambdas(fine=False)
    is_fine = job.training.lambdas == job.problem.default_lambdas(fine=True)
    for name in job.settings.methods:
        if BASELINES[name].one_lambda and is_fine:
            job_of = replace(job, training=replace(job.training, lambdas=coarse))
            run_baseline(out, name, name, job_of)
        # One without a column buys every feature.
        elif BASELINES[name].column or not job.problem.spec.prices.gone.any():
            run_baseline(out, name, name, job)


@dataclass(frozen=True)
class _Repricing:
    source: RunFolder
    out: RunFolder
    problem: Problem
    lambdas: tuple[float, ...]
    budgets: tuple[float, ...]
    may_fail: tuple[str, ...]

    def run(self, trial: TrialResult) -> None:
        started, notes = time.perf_counter(), list[str]()
        writer = TrialWriter(self.out, trial.key, self.problem, trial.method, trial.seed)
        writer.add(self._policies(trial, notes))
        same = "recipe_version", "variant", "sample", "drawn", "stopped_at", "resolved", "device"
        writer.finish(
            **{name: getattr(trial, name) for name in same},
            mean_budgets=self.budgets,
            seconds=time.perf_counter() - started,
            notes=notes,
        )

    def _policies(self, trial: TrialResult, notes: list[str]) -> list[OperatingPoint]:
        name, recipe = held_out_name(trial.key), _RECIPES[trial.method]
        held_out = self._agent(name) if self.source.exists(name) else None
        finished = Finished(self._agent(trial.points[0].policy or ""), held_out, trial.resolved)
        training = Training(
            recipe, {}, self.lambdas, self.budgets, trial.seed, may_fail=self.may_fail
        )
        repriced = recipe.reprice(self.problem, finished, training)
        notes += repriced.notes
        return repriced.points

    def _agent(self, name: str) -> Agent:
        return parse_policy(self.source.read(name), self.source.location(name))[0]
