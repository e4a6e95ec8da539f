"""A gating run: its job, its three stages of trials, and its summary."""

from dataclasses import replace
from functools import partial
from typing import Any

from rich.console import Console

from cwcf_ray.cluster.capacity.nodes import check_gpus, cluster_nodes
from cwcf_ray.cluster.local_ray import ray_session
from cwcf_ray.cluster.run import Run
from cwcf_ray.cluster.tuning.trial import Trial
from cwcf_ray.core.console import say
from cwcf_ray.core.errors import CwcfError
from cwcf_ray.gating.environments.gym_env import is_code
from cwcf_ray.gating.environments.table import TableEnvironment
from cwcf_ray.gating.policy.layouts import Layout, shrunk
from cwcf_ray.gating.policy.network import Network
from cwcf_ray.gating.policy.teacher import Teacher
from cwcf_ray.gating.report.summary import PLOT, REPORT, TABLE, GateSummary, summarise_gating
from cwcf_ray.gating.rllib.training import run_teacher
from cwcf_ray.gating.runs.actors import check_sendable, work
from cwcf_ray.gating.runs.placement import plan_trials
from cwcf_ray.gating.runs.sources import find_job
from cwcf_ray.gating.training.job import GateJob
from cwcf_ray.gating.training.results import (
    GateTrial,
    check_trial,
    has_result,
    result_name,
    stages_of,
)
from cwcf_ray.gating.training.trials import saved_layout
from cwcf_ray.migrations.gating_runs import explain_other_rows, may_be_greedy
from cwcf_ray.settings.gate import EXAMPLE, REPEAT_GATES, GateSettings, TeacherSettings
from cwcf_ray.storage.folder import RunFolder
from cwcf_ray.storage.home import restore_home
from cwcf_ray.storage.manifest import MANIFEST, Manifest, default_folder, open_run

# In the example a reward follows at once, so a short horizon learns it fastest.
_EXAMPLE_TEACHER = {"sizes": ("strong",), "steps": 16_000, "discount": 0.1, "learning_rate": 5e-3}
_EXAMPLE_TRAINING = {"cheap_width": 3, "demonstration_steps": 4000, "updates": 600, "episodes": 100}


def run_gating(settings: GateSettings, console: Console, given: Teacher | None) -> GateSummary:
    restore_home()
    if settings.teacher is None and given is None:
        _check_example(settings)
        with ray_session(settings.cluster.address):
            check_gpus(settings.cluster)
            return run_gating(_with_example(settings, console), console, None)
    job = find_job(settings, given)
    stages = stages_of(_usable_sizes(settings, job, console))
    check_sendable(job)
    identity = job.identity()
    folder = RunFolder(settings.out or default_folder(f"{job.name}-gate", identity))
    if folder.exists(MANIFEST):
        stored = Manifest.load(folder)
        _allow_a_moved_file(identity["world"], stored)
        if stored.is_of_earlier_release:
            explain_other_rows(folder, stored.identity, identity)
    outputs = ("trials", "shared", "policies", TABLE, PLOT, REPORT)
    with open_run(folder, "gate", identity, outputs) as manifest:
        manifest.kept |= {"name": job.name, "keep_score": settings.keep_score}
        # The shape was chosen by the clock, and must not change within a run.
        if "layout" not in manifest.kept:
            manifest.kept["layout"] = (saved_layout(folder) or job.layout).model_dump(mode="json")
        job = replace(job, layout=Layout.parse(manifest.kept["layout"]))
        if not may_be_greedy(manifest.kept, manifest.trials):
            job = replace(job, training=job.training.model_copy(update={"prefer_greedy": False}))
        run = Run(folder, manifest, partial(has_result, folder), settings.cluster, console)
        code = job.env.own_code() | job.teacher.own_code()
        run.keep_code(code, manifest.trials, settings.accept_code_changes)
        _introduce(console, job, stages[1])
        run.forget_damaged(check_trial, result_name)
        if run.ask_for({trial.key: trial.model_dump() for stage in stages for trial in stage}):
            with ray_session(settings.cluster.address):
                check_gpus(settings.cluster)
                for stage in stages:
                    run.train(_ready(stage, job, run), job)
        return run.finish(summarise_gating)


def _usable_sizes(settings: GateSettings, job: GateJob, console: Console) -> GateSettings:
    if "repeat" not in settings.sizes:
        return settings
    if isinstance(job.env, TableEnvironment):
        reason = "a purchase can't be repeated"
    elif not set(settings.methods) & set(REPEAT_GATES):
        reason = f"its only gates are {', '.join(REPEAT_GATES)}"
    else:
        return settings
    if not (sizes := tuple(size for size in settings.sizes if size != "repeat")):
        raise CwcfError(f"The size repeat can't be used here, as {reason}.")
    say(console, f"note: the size repeat is left out, as {reason}.")
    return settings.model_copy(update={"sizes": sizes})


def _allow_a_moved_file(world: dict[str, Any], stored: Manifest) -> None:
    """A run that has recorded its environment's code knows it by that."""
    was = stored.identity.get("world", {}).get("env", "")
    if "code" in stored.kept and is_code(was) and is_code(world.get("env", "")):
        world["env"] = was


def _introduce(console: Console, job: GateJob, fits: list[GateTrial]) -> None:
    teacher = job.teacher_multiplications
    costs = {fit.size: Network(shrunk(job.layout, fit.size)).multiplications() for fit in fits}
    counts = [f"{cost:,} in the {size} cheap network" for size, cost in costs.items()]
    say(console, f"{job.name}: {teacher:,} multiplications a call, {', '.join(counts)}.")
    if job.tracing_error:
        say(console, f"{job.tracing_error.rstrip('.')}. It stays in torch.")
    if min(costs.values()) >= teacher:
        say(console, "warning: the cheap network costs more than the teacher, so nothing is saved.")


def _ready(stage: list[GateTrial], job: GateJob, run: Run) -> list[Trial]:
    """The stage's unfinished trials, but for those that build on one that failed."""
    waiting = [
        trial
        for trial in stage
        if not run.is_finished(trial.key)
        and not {trial.teacher().key, trial.cheap().key} & run.failures.keys()
    ]
    plan = plan_trials(run.cluster, cluster_nodes(), len(waiting) or 1, job.sizes)
    return [
        Trial(t.key, partial(work, t, run.folder, plan), t.model_dump(), [plan.bundle], t.method)
        for t in waiting
    ]


def _check_example(settings: GateSettings) -> None:
    chosen = settings.model_dump(
        include={"teacher_args", "table", "lam", "mean_budget"}, exclude_defaults=True
    )
    if chosen or settings.env not in (None, EXAMPLE):
        raise CwcfError("Name a teacher with --teacher. `cwcf teacher` or `cwcf sweep` trains one.")
    if settings.out and (folder := RunFolder(settings.out)).exists(MANIFEST):
        manifest = Manifest.load(folder)
        if not folder.exists("teacher") or manifest.kind != "gate":
            raise CwcfError(f"{folder} holds another run. Choose another --out.")


def _with_example(settings: GateSettings, console: Console) -> GateSettings:
    out = RunFolder(settings.out).subfolder("teacher").uri if settings.out else None
    teaching = TeacherSettings.parse({**_EXAMPLE_TEACHER, "cluster": settings.cluster, "out": out})
    given = settings.training.model_dump(exclude_unset=True)
    training = settings.training.parse(_EXAMPLE_TRAINING | given)
    teacher = run_teacher(teaching, console).uri
    return settings.model_copy(update={"teacher": teacher, "training": training})
