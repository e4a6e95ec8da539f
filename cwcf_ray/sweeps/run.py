"""A sweep from start to end: find its folder, plan what is missing, and run that on Tune."""

from pathlib import Path
from typing import Any

import ray
from rich.console import Console

from cwcf_ray.cluster.local_ray import ray_session
from cwcf_ray.cluster.progress import say
from cwcf_ray.cluster.tuning import raise_failures, run_trials
from cwcf_ray.data.cells.table import counted
from cwcf_ray.data.sets.named import is_named
from cwcf_ray.problem.loading import fingerprint
from cwcf_ray.problem.problem import Problem
from cwcf_ray.report.sweep.summary import OUTPUTS, Summary, summarise
from cwcf_ray.results.records import is_saved
from cwcf_ray.settings.problem import PATH_FIELDS, ProblemSettings
from cwcf_ray.settings.sweep import SweepSettings
from cwcf_ray.storage.checkpoints import CHECKPOINTS
from cwcf_ray.storage.folder import RunFolder
from cwcf_ray.storage.manifest import Manifest, default_folder, open_run
from cwcf_ray.sweeps.devices import keep_choices, plan_resources
from cwcf_ray.sweeps.trials import TrialSpec, choose_trials
from cwcf_ray.sweeps.work import Sweep, make_trial

SETTINGS = "settings.json"


def run_sweep(
    settings: SweepSettings, problem: Problem, console: Console
) -> tuple[RunFolder, Summary]:
    """If a trial fails, the others are summarised before the `CwcfError` is raised.

    `problem` is used up: its rows move to Ray's object store.
    """
    if settings.cross_validation.folds:
        # It imports torch, which the driver otherwise does without.
        from cwcf_ray.sweeps.cross_validation import check_cross_validation

        check_cross_validation(problem, settings.cross_validation)
    identity = _identity(settings, problem)
    name = f"{problem.data.name}-{settings.recipe}"
    named = {**identity, "preset": settings.paper.preset}
    folder = RunFolder(settings.out) if settings.out else default_folder(name, named)
    with open_run(folder, "sweep", identity, (SETTINGS, CHECKPOINTS, *OUTPUTS)) as manifest:
        keep_choices(settings, manifest, folder)
        # The paper recipe only picks among its λ for a budget, so no new trial may record one.
        budgets = {*manifest.kept.get("mean_budgets", ()), *settings.mean_budgets}
        manifest.kept["mean_budgets"] = sorted(budgets)
        earlier = {key: TrialSpec.parse(spec) for key, spec in manifest.trials.items()}
        chosen = choose_trials(settings, problem, earlier)
        to_run = {key: spec for key, spec in chosen.items() if not is_saved(folder, key)}
        _introduce(console, folder, problem, len(chosen), len(to_run))
        failures = {}
        if to_run:
            failures = _run(folder, manifest, settings, problem, to_run, console)
        else:
            manifest.save(folder)
        if not any(is_saved(folder, key) for key in manifest.trials):
            raise_failures(failures)
        summary = summarise(folder)
        raise_failures(failures)
    return folder, summary


def _run(
    folder: RunFolder,
    manifest: Manifest,
    settings: SweepSettings,
    problem: Problem,
    specs: dict[str, TrialSpec],
    console: Console,
) -> dict[str, str]:
    with ray_session(settings.cluster.address):
        plan, settings = plan_resources(settings, list(specs.values()), manifest, folder, console)
        manifest.trials |= {key: spec.model_dump(mode="json") for key, spec in specs.items()}
        manifest.save(folder)
        folder.write_json(SETTINGS, _resolved(settings, manifest))
        trials = [make_trial(key, spec, plan) for key, spec in specs.items()]
        shared = ray.put(Sweep(folder, settings, problem, plan))
        # The callers still hold the problem, which would keep a second copy of the table.
        object.__setattr__(problem, "data", None)
        return run_trials(folder, trials, shared, settings.cluster, console)


def _identity(settings: SweepSettings, problem: Problem) -> dict[str, Any]:
    """Files count by their content, so a table may move. Defaults are left out, so that a setting
    added by a later version doesn't make old runs differ."""
    names = {*ProblemSettings.model_fields, "fast", "paper", "baselines"} - set(PATH_FIELDS)
    changed = settings.model_dump(mode="json", include=names, exclude_defaults=True)
    changed.get("baselines", {}).pop("methods", None)
    # It is compared once it is filled in, by `keep_choices`.
    changed.get("paper", {}).pop("preset", None)
    return {
        "recipe": settings.recipe,
        "effort": settings.effort,
        "vary": list(settings.vary),
        **{name: {} for name in ("fast", "paper", "baselines")},
        **changed,
        "the hash of the data and prices": fingerprint(problem)[:16],
    }


def _resolved(settings: SweepSettings, manifest: Manifest) -> dict[str, Any]:
    """In the form that `--config` reads. A bucket's URI may hold keys, so `out` is left out."""
    trials = [TrialSpec.parse(spec) for spec in manifest.trials.values()]
    lambdas = {lam for spec in trials if not spec.is_baseline for lam in spec.lambdas}
    values = settings.model_dump(mode="json", exclude={"out": True, "cluster": {"address"}})
    for name in PATH_FIELDS:
        value = values[name]
        # A folder may share a named set's name, as after `--data wine --out wine`.
        if isinstance(value, str) and Path(value).exists() and not is_named(value):
            values[name] = str(Path(value).absolute())
    return values | {"lambdas": sorted(lambdas, reverse=True)}


def _introduce(console: Console, folder: RunFolder, problem: Problem, all_: int, left: int) -> None:
    data = problem.data
    say(
        console,
        f"{data.name}: {counted(len(problem.spec.prices), 'feature')}, "
        f"{len(data.schema.classes)} classes; {len(data.train):,} training, "
        f"{len(data.validation):,} validation and {len(data.test):,} test rows.",
    )
    for warning in data.warnings:
        say(console, f"warning: {warning}")
    finished = f" ({all_ - left} already finished)" if left < all_ else ""
    say(console, f"{counted(all_, 'trial')}{finished}, in {folder}")
