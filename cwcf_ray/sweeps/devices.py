"""A sweep's device follows from the cluster. It is kept on resuming, with what follows from it."""

from collections.abc import Iterable, Sequence

from cwcf_ray.cluster.autoscaling import Nodes
from cwcf_ray.cluster.nodes import check_fit, cluster_nodes, gpu_fault
from cwcf_ray.cluster.progress import say
from cwcf_ray.cluster.resources import ResourcePlan, make_plan
from cwcf_ray.cluster.run import Run
from cwcf_ray.core.errors import CwcfError
from cwcf_ray.sweeps.settings import SweepSettings
from cwcf_ray.sweeps.trials import TrialSpec
from cwcf_ray.training.registry import MethodSettings


def plan_resources(
    settings: SweepSettings, specs: Iterable[TrialSpec], run: Run, features: int
) -> tuple[ResourcePlan, MethodSettings]:
    """The plan, which is printed, and the recipes' settings for its device."""
    nodes = cluster_nodes()
    use_gpu = _wants_gpu(nodes, run)
    keep_choices(settings, run)
    method = settings.varied(settings.device_choices(use_gpu))
    trainings = [
        method.varied(spec.changes).training(spec.lambdas) for spec in specs if not spec.is_baseline
    ]
    small = not any(training.recipe.fills_gpu(training.settings) for training in trainings)
    shards = max((t.recipe.shards_for_gpu(t.settings, features) for t in trainings), default=1)
    plan = make_plan(
        settings.cluster, nodes, len(trainings), use_gpu=use_gpu, small=small, shards_for_gpu=shards
    )
    if trainings:
        say(run.console, plan.describe())
    choices = {
        f"The {training.recipe.name} recipe uses the {key} {getattr(training.settings, key)}."
        for training in trainings
        for key in training.recipe.device_defaults(use_gpu)
    }
    for line in sorted(choices):
        say(run.console, line)
    return plan, method


def keep_choices(settings: SweepSettings, run: Run) -> None:
    """Settings that a run may begin without, but never loses once it has them."""
    manifest, folder = run.manifest, run.folder
    # A recipe may only pick among its λ for a budget, so no new trial need record one.
    budgets = {*manifest.kept.get("mean_budgets", ()), *settings.mean_budgets}
    manifest.kept["mean_budgets"] = sorted(budgets)
    if settings.cross_validation.folds:
        manifest.keep(folder, "cross_validation.folds", settings.cross_validation.folds)
    if device := manifest.kept.get("device"):
        for name, value in settings.device_choices(device == "cuda").items():
            manifest.keep(folder, name, value)


def _wants_gpu(nodes: Sequence[Nodes], run: Run) -> bool:
    asked, kept = run.cluster.gpus, run.manifest.kept.get("device")
    has_gpus = any(size.gpus for size in nodes)
    if asked is None and kept is None:
        if fault := gpu_fault():
            say(run.console, f"warning: training is on CPUs, as {fault}")
        use_gpu = has_gpus and not fault
    else:
        use_gpu = kept == "cuda" if asked is None else asked > 0
        if use_gpu and kept == "cuda" and not has_gpus:
            raise CwcfError(f"The run in {run.folder} trains on GPUs, and this cluster has none.")
        check_fit([{"GPU": 1 if use_gpu else 0}], nodes)
        if use_gpu and (fault := gpu_fault()):
            raise CwcfError(f"GPUs were asked for, but {fault}")
    run.manifest.keep(run.folder, "device", "cuda" if use_gpu else "cpu")
    return use_gpu
