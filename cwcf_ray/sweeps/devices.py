"""A sweep's device and preset follow from the cluster, and are kept when it is resumed."""

from collections.abc import Sequence
from typing import Any

from rich.console import Console

from cwcf_ray.cluster.autoscaling import Nodes
from cwcf_ray.cluster.nodes import check_fit, cluster_nodes, torch_lacks_gpus
from cwcf_ray.cluster.progress import say
from cwcf_ray.cluster.resources import ResourcePlan, make_plan
from cwcf_ray.core.errors import CwcfError
from cwcf_ray.settings.sweep import SweepSettings
from cwcf_ray.storage.folder import RunFolder
from cwcf_ray.storage.manifest import Manifest
from cwcf_ray.sweeps.trials import TrialSpec
from cwcf_ray.training.plan import choose_preset


def plan_resources(
    settings: SweepSettings,
    specs: Sequence[TrialSpec],
    manifest: Manifest,
    folder: RunFolder,
    console: Console,
) -> tuple[ResourcePlan, SweepSettings]:
    """The plan, which is printed, and the settings with their preset filled in."""
    nodes = cluster_nodes()
    use_gpu = _wants_gpu(settings, nodes, manifest, folder, console)
    keep_choices(settings, manifest, folder)
    paper = choose_preset(settings.paper, use_gpu)
    settings = settings.model_copy(update={"paper": paper})
    methods = [settings.method(spec.variant) for spec in specs if not spec.is_baseline]
    presets = sorted({str(m.paper.preset) for m in methods if m.recipe == "paper"})
    small = set(presets) <= {"cpu"}
    plan = make_plan(settings.cluster, nodes, len(methods), use_gpu=use_gpu, small=small)
    if methods:
        say(console, plan.describe())
    if presets:
        say(console, f"The paper recipe uses the preset {' and '.join(presets)}.")
    return plan, settings


def keep_choices(settings: SweepSettings, manifest: Manifest, folder: RunFolder) -> None:
    """Settings that a run may begin without, but that can't change once it has them."""
    if settings.cross_validation.folds:
        _keep(manifest, folder, "cross_validation.folds", settings.cross_validation.folds)
    if device := manifest.kept.get("device"):
        preset = choose_preset(settings.paper, device == "cuda").preset
        _keep(manifest, folder, "paper.preset", preset)


def _keep(manifest: Manifest, folder: RunFolder, name: str, value: Any) -> None:
    if (kept := manifest.kept.setdefault(name, value)) != value:
        raise CwcfError(
            f"{folder} holds a run that differs: {name} was {kept} and is now {value}. "
            "Undo that to resume it, or choose another --out."
        )


def _wants_gpu(
    settings: SweepSettings,
    nodes: Sequence[Nodes],
    manifest: Manifest,
    folder: RunFolder,
    console: Console,
) -> bool:
    asked, kept = settings.cluster.gpus, manifest.kept.get("device")
    has_gpus = any(size.gpus for size in nodes)
    if asked is None and kept is None:
        use_gpu = has_gpus and not torch_lacks_gpus()
        if has_gpus and not use_gpu:
            say(console, "warning: Ray sees a GPU that torch can't use, so training is on CPUs.")
    else:
        use_gpu = kept == "cuda" if asked is None else asked > 0
        if use_gpu and kept == "cuda" and not has_gpus:
            raise CwcfError(f"The run in {folder} trains on GPUs, and this cluster has none.")
        check_fit([{"GPU": 1 if use_gpu else 0}], nodes)
        if use_gpu and torch_lacks_gpus():
            raise CwcfError(
                "GPUs were asked for, but torch can't use them. Install a CUDA build of torch."
            )
    _keep(manifest, folder, "device", "cuda" if use_gpu else "cpu")
    return use_gpu
