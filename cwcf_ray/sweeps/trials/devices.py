"""A sweep's device follows from the cluster. It is kept on resuming, with what follows from it."""

from collections.abc import Mapping, Sequence

from cwcf_ray.cluster.capacity.autoscaling import Nodes
from cwcf_ray.cluster.capacity.nodes import check_gpus, cluster_nodes, gpu_fault
from cwcf_ray.cluster.capacity.resources import ResourcePlan, make_plan
from cwcf_ray.cluster.run import Run
from cwcf_ray.core.errors import CwcfError
from cwcf_ray.settings.cluster import ClusterSettings
from cwcf_ray.sweeps.trials.spec import TrialSpec
from cwcf_ray.training.registry import MethodSettings


def plan_resources(
    given: MethodSettings, specs: Mapping[str, TrialSpec], run: Run, features: int
) -> tuple[ResourcePlan, MethodSettings]:
    """The plan, which is printed, and the recipes' settings for its device."""
    nodes = cluster_nodes()
    use_gpu = _wants_gpu(nodes, run)
    keep_device_choices(given, run)
    method = given.varied(given.device_choices(use_gpu))
    trainings = [
        method.varied(spec.changes).training(spec.lambdas)
        for spec in specs.values()
        if not spec.is_baseline
    ]
    small = not any(training.recipe.fills_gpu(training.settings) for training in trainings)
    shards = max((t.recipe.shards_for_gpu(t.settings, features) for t in trainings), default=1)
    plan = make_plan(
        run.cluster, nodes, len(trainings), use_gpu=use_gpu, small=small, shards_for_gpu=shards
    )
    # One core for each trial, on one machine, is no news.
    if trainings and (use_gpu or max(plan.cpus, plan.shards, sum(n.count for n in nodes)) > 1):
        run.say(plan.describe())
    choices = {
        f"The {training.recipe.name} recipe uses the {key} {getattr(training.settings, key)}."
        for training in trainings
        for key in training.recipe.device_defaults(use_gpu)
    }
    for line in sorted(choices):
        run.say(line)
    return plan, method


def keep_device_choices(method: MethodSettings, run: Run) -> None:
    """Once a run has a device, the settings that follow from it can't change."""
    if device := run.manifest.kept.get("device"):
        for name, value in method.device_choices(device == "cuda").items():
            run.keep(name, value)


def _wants_gpu(nodes: Sequence[Nodes], run: Run) -> bool:
    asked, kept = run.cluster.gpus, run.manifest.kept.get("device")
    has_gpus = any(size.gpus for size in nodes)
    if asked is None and kept is None:
        if fault := gpu_fault():
            run.say(f"warning: training is on CPUs, as {fault}")
        use_gpu = has_gpus and not fault
    else:
        use_gpu = kept == "cuda" if asked is None else asked > 0
        if use_gpu and kept == "cuda" and not has_gpus:
            raise CwcfError(f"The run in {run.folder} trains on GPUs, and this cluster has none.")
        check_gpus(ClusterSettings(gpus=int(use_gpu)))
    run.keep("device", "cuda" if use_gpu else "cpu")
    return use_gpu
