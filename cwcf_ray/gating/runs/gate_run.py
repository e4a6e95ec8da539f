"""A gating run, and a teacher's training, from start to end."""

from contextlib import ExitStack

from rich.console import Console

from cwcf_ray.cluster.local_ray import ray_session
from cwcf_ray.cluster.progress import say
from cwcf_ray.cluster.tuning import raise_failures
from cwcf_ray.core.errors import CwcfError
from cwcf_ray.gating.policy.teacher import Teacher
from cwcf_ray.gating.report.summary import PLOT, REPORT, TABLE, GateSummary, summarise_gating
from cwcf_ray.gating.rllib.training import TeacherJob, train_policies
from cwcf_ray.gating.runs.sources import find_task
from cwcf_ray.gating.runs.work import check_sendable, run_stages
from cwcf_ray.gating.training.results import result_name, stages_of
from cwcf_ray.gating.training.task import Task
from cwcf_ray.gating.worlds.sources import find_environment, open_world
from cwcf_ray.settings.gate import EXAMPLE, GateSettings, TeacherSettings
from cwcf_ray.storage.folder import RunFolder
from cwcf_ray.storage.manifest import MANIFEST, Manifest, default_folder, open_run

# In the example a reward follows at once, so a short horizon learns it fastest.
_EXAMPLE_TEACHER = {"sizes": ("strong",), "steps": 16_000, "discount": 0.1, "learning_rate": 5e-3}
_EXAMPLE_TRAINING = {"cheap_width": 3, "demonstration_steps": 4000, "updates": 600, "episodes": 100}


def run_gating(settings: GateSettings, console: Console, given: Teacher | None) -> GateSummary:
    """If a trial fails, the others are reported before the `CwcfError` is raised."""
    if settings.cluster.gpus:
        raise CwcfError("Gating trials run on CPUs. GPUs are for `cwcf teacher` and `cwcf sweep`.")
    with ExitStack() as stack:
        if settings.teacher is None and given is None:
            _check_example(settings)
            stack.enter_context(ray_session(settings.cluster.address))
            settings = _with_example(settings, console)
        task = find_task(settings, given)
        check_sendable(task)
        identity = task.identity()
        folder = RunFolder(settings.out or default_folder(f"{task.name}-gate", identity))
        outputs = ("trials", "shared", "policies", TABLE, PLOT, REPORT)
        manifest = stack.enter_context(open_run(folder, "gate", identity, outputs))
        stages = stages_of(settings)
        trials = [trial for stage in stages for trial in stage]
        manifest.kept["name"] = task.name
        manifest.trials |= {trial.key: trial.model_dump() for trial in trials}
        manifest.save(folder)
        finished = sum(folder.exists(result_name(trial)) for trial in trials)
        _introduce(console, task, folder, len(trials), finished)
        failures = {}
        if finished < len(trials):
            with ray_session(settings.cluster.address):
                failures = run_stages(task, stages, folder, settings.cluster, console)
        if not folder.list("trials"):
            raise_failures(failures)
        summary = summarise_gating(folder)
        raise_failures(failures)
    return summary


def run_teacher(settings: TeacherSettings, console: Console) -> RunFolder:
    make = find_environment(settings.env)
    open_world(settings.env, make, settings.max_steps)
    identity = settings.model_dump(exclude={"sizes", "cluster", "out"}, exclude_defaults=True)
    identity["env"] = settings.env
    folder = RunFolder(settings.out or default_folder(f"{settings.env}-teacher", identity))
    outputs = ("strong", "weak", "strong.json", "weak.json", "weak.safetensors", "checkpoints")
    with open_run(folder, "teacher", identity, outputs) as manifest:
        manifest.trials |= {size: {} for size in settings.sizes}
        manifest.save(folder)
        if waiting := [
            size for size in dict.fromkeys(settings.sizes) if not folder.exists(f"{size}.json")
        ]:
            say(console, f"Training {' and '.join(waiting)} on {settings.env}, in {folder}")
            with ray_session(settings.cluster.address):
                raise_failures(train_policies(TeacherJob(settings, make, folder), waiting, console))
    return folder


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
    job = TeacherSettings.parse({**_EXAMPLE_TEACHER, "cluster": settings.cluster, "out": out})
    given = settings.training.model_dump(exclude_unset=True)
    training = settings.training.parse(_EXAMPLE_TRAINING | given)
    teacher = run_teacher(job, console).uri
    return settings.model_copy(update={"teacher": teacher, "training": training})


def _introduce(console: Console, task: Task, folder: RunFolder, trials: int, finished: int) -> None:
    teacher, cheap = task.teacher_multiplications, task.layout.multiplications()
    say(
        console, f"{task.name}: {teacher:,} multiplications a call, {cheap:,} in the cheap network."
    )
    if cheap >= teacher:
        say(console, "warning: the cheap network costs more than the teacher, so nothing is saved.")
    done = f" ({finished} already finished)" if finished else ""
    say(console, f"{trials} trials{done}, in {folder}")
