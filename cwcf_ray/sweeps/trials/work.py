"""What each kind of trial in a sweep does. Each imports only the libraries that it needs."""

import gc
import math
from collections.abc import Generator
from contextlib import closing
from dataclasses import dataclass
from functools import partial
from typing import Any, TypeVar

from cwcf_ray.baselines.job import Job, run_baseline
from cwcf_ray.baselines.registry import BASELINES
from cwcf_ray.cluster.capacity.resources import ResourcePlan
from cwcf_ray.cluster.tuning.trial import Report, Reports, Trial
from cwcf_ray.problem.problem import Problem
from cwcf_ray.results.selection.export import export_policies
from cwcf_ray.results.trials.records import is_saved, read_result
from cwcf_ray.results.trials.writer import TrialWriter
from cwcf_ray.settings.baselines import BaselineSettings, CrossValidationSettings
from cwcf_ray.storage.checkpoints import CheckpointFile
from cwcf_ray.storage.folder import RunFolder
from cwcf_ray.sweeps.trials.cross_validation import run_fold
from cwcf_ray.sweeps.trials.reports import last_report, tune_report
from cwcf_ray.sweeps.trials.resolved import store_resolved
from cwcf_ray.sweeps.trials.spec import TrialSpec
from cwcf_ray.training.options import Options
from cwcf_ray.training.recipe import Training
from cwcf_ray.training.registry import MethodSettings

Outcome = TypeVar("Outcome")


@dataclass(frozen=True)
class Shared:
    """What all of a sweep's trials have in common."""

    folder: RunFolder
    problem: Problem
    resources: ResourcePlan
    mean_budgets: tuple[float, ...]
    baselines: BaselineSettings
    cross_validation: CrossValidationSettings
    protocol_questions: int
    checkpoint_seconds: float


def make_trial(
    key: str, spec: TrialSpec, method: MethodSettings, options: Options, resources: ResourcePlan
) -> Trial:
    training = method.varied(spec.changes).training(spec.lambdas, spec.mean_budgets, spec.seed)
    training = options.added_to(training)
    config: dict[str, Any] = {"method": spec.method, "seed": spec.seed, **spec.changes}
    if spec.sample is not None:
        config["sample"] = spec.sample
    is_for_lambdas = BASELINES[spec.method].one_lambda if spec.is_baseline else spec.is_recipe
    if is_for_lambdas and len(spec.lambdas) == 1:
        config["lambda"] = spec.lambdas[0]
    work = _run_recipe if spec.is_recipe else _run_in_process
    bundle = {"CPU": 1.0} if spec.is_baseline else resources.bundle
    return Trial(
        key,
        partial(work, key, spec, training),
        config,
        (bundle,),
        spec.method,
        export=partial(export_policies, key) if spec.is_recipe else None,
        undrawn=spec.sample is not None and not spec.drawn,
        carried=len(spec.carries),
    )


def _run_recipe(key: str, spec: TrialSpec, training: Training, sweep: Shared) -> Reports:
    """The trial's own actor is the learner."""
    from cwcf_ray.cluster.actors import ActorFeed
    from cwcf_ray.training.loop import limited_threads, training_loop

    # A retried trial may have been lost only after it saved.
    if is_saved(sweep.folder, key):
        return last_report(read_result(sweep.folder, key))
    checkpoint, resources = CheckpointFile(sweep.folder, key), sweep.resources
    seconds = sweep.checkpoint_seconds
    feed = partial(ActorFeed, shards=resources.shards)
    with limited_threads(resources.learner_threads):
        loop = training_loop(sweep.problem, training, resources.device, feed, checkpoint, seconds)
        trained = yield from _for_tune(loop)
        # The learner refers to itself, and holds copies of the table.
        gc.collect()
        writer = TrialWriter(sweep.folder, key, sweep.problem, spec.method, spec.seed)
        writer.add(p for p in trained.points if p.mean_budget is not None or not spec.budgets_only)
    store_resolved(sweep.folder, key, training, trained.plan)
    last = trained.history[-1]
    result = writer.finish(
        recipe_version=training.recipe.version,
        mean_budgets=sweep.mean_budgets,
        variant={name: value for name, value in spec.variant.items() if name != "recipe"},
        sample=spec.sample,
        drawn=spec.drawn,
        stopped_at=last["update"] if last["progress"] < 1 else None,
        history=[{k: v for k, v in entry.items() if math.isfinite(v)} for entry in trained.history],
        resolved=trained.plan,
        device=resources.device,
        seconds=last["seconds"],
    )
    checkpoint.remove()
    return last_report(result)


def _for_tune(
    loop: Generator[dict[str, float], bool | None, Outcome],
) -> Generator[Report, bool | None, Outcome]:
    with closing(loop):
        ending = None
        try:
            while True:
                ending = yield tune_report(loop.send(ending))
        except StopIteration as end:
            outcome: Outcome = end.value
            return outcome


def _run_in_process(key: str, spec: TrialSpec, training: Training, sweep: Shared) -> Report | None:
    job = Job(sweep.problem, sweep.baselines, training, sweep.resources.device, spec.budgets_only)
    if spec.fold is None:
        for carried, name in spec.carries.items():
            run_baseline(sweep.folder, carried, name, job)
        return run_baseline(sweep.folder, key, spec.method, job).metrics()
    run_fold(sweep.folder, key, spec.fold, sweep.cross_validation, job, sweep.protocol_questions)
    return None
