"""What each kind of trial in a sweep does. Each imports only the libraries that it needs."""

from dataclasses import dataclass
from functools import partial
from typing import Any, cast

from cwcf_ray.cluster.resources import ResourcePlan
from cwcf_ray.cluster.trial import Report, Reports, Trial
from cwcf_ray.problem.problem import Problem
from cwcf_ray.results.records import is_saved
from cwcf_ray.settings.baselines import Baseline
from cwcf_ray.settings.sweep import SweepSettings
from cwcf_ray.storage.checkpoints import CheckpointFile
from cwcf_ray.storage.folder import RunFolder
from cwcf_ray.sweeps.trials import FOLD, TrialSpec


@dataclass(frozen=True)
class Sweep:
    """What all of a sweep's trials share."""

    folder: RunFolder
    settings: SweepSettings
    problem: Problem
    plan: ResourcePlan


def make_trial(key: str, spec: TrialSpec, plan: ResourcePlan) -> Trial:
    config: dict[str, Any] = {"method": spec.method, "seed": spec.seed, **spec.variant}
    if spec.method in ("paper", "linear") or (spec.method == "fast" and len(spec.lambdas) == 1):
        config["lambda"] = spec.lambdas[0]
    if spec.is_baseline:
        return Trial(key, partial(_run_baseline, key, spec), config, kind=spec.method)
    work = _run_fold if spec.method == FOLD else _run_recipe
    return Trial(key, partial(work, key, spec), config, (plan.bundle,), spec.method)


def _run_recipe(key: str, spec: TrialSpec, sweep: Sweep) -> Reports:
    from cwcf_ray.cluster.training import train_with_actors
    from cwcf_ray.results.writer import save_trial

    # A retried trial may have been lost only after it saved.
    if is_saved(sweep.folder, key):
        return None
    checkpoint = CheckpointFile(sweep.folder, key)
    trained = yield from train_with_actors(
        sweep.problem,
        spec.training(sweep.settings),
        sweep.plan,
        checkpoint,
        sweep.settings.cluster.checkpoint_seconds,
    )
    result = save_trial(
        sweep.folder,
        key,
        sweep.problem,
        [p for p in trained.points if p.mean_budget is not None or not spec.budgets_only],
        method=spec.method,
        seed=spec.seed,
        mean_budgets=sweep.settings.mean_budgets,
        variant={name: value for name, value in spec.variant.items() if name != "recipe"},
        history=trained.history,
        resolved={**trained.resolved, "device": sweep.plan.device},
        seconds=trained.history[-1]["seconds"],
    )
    checkpoint.remove()
    return {**trained.history[-1], **result.metrics()}


def _run_baseline(key: str, spec: TrialSpec, sweep: Sweep) -> Report:
    from cwcf_ray.baselines.baseline import run_baseline

    return run_baseline(
        sweep.folder,
        key,
        sweep.problem,
        cast(Baseline, spec.method),
        sweep.settings.baselines,
        spec.training(sweep.settings),
        device=sweep.plan.device,
        budgets_only=spec.budgets_only,
    ).metrics()


def _run_fold(key: str, spec: TrialSpec, sweep: Sweep) -> None:
    from cwcf_ray.sweeps.cross_validation import run_fold

    settings = sweep.settings
    run_fold(
        sweep.folder,
        key,
        sweep.problem,
        spec.fold or 0,
        settings.cross_validation,
        spec.training(settings),
        settings.baselines,
        sweep.plan.device,
    )
