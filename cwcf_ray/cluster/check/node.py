"""What `cwcf check` runs on each node. Heavy libraries are imported late, as they may be broken."""

import hashlib
import importlib
import importlib.metadata
import importlib.util
import platform
import uuid
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from cwcf_ray.cluster.capacity.nodes import unshared
from cwcf_ray.core.errors import CwcfError, described
from cwcf_ray.core.text import counted
from cwcf_ray.storage.folder import RunFolder

REINSTALL = (
    "On every node, run `pip install -c constraints.txt '.[cloud]'` from one checkout, "
    "or build the image again."
)
# The driver writes this file, and every node must find it.
FROM_DRIVER = "driver"
# Their objects pass between nodes, or they decide what a trial computes.
_LIBRARIES = ("lightgbm", "numpy", "pyarrow", "pydantic", "ray", "scikit-learn", "scipy", "torch")
_MODULES = ("cwcf_ray.core.lightgbm", "torch", "sklearn", "ray.tune", "ray.rllib.algorithms.ppo")
# Tune, RLlib and the autoscalers import these where they find them.
_IF_INSTALLED = ("boto3", "googleapiclient.discovery")


@dataclass(frozen=True)
class Finding:
    check: str
    passed: bool
    # What was seen, and after a failure its remedy.
    text: str


def examine(
    drivers_versions: dict[str, str], out: str, scratch: str, cpus: float, gpus: float
) -> list[Finding]:
    """`scratch` is the driver's subfolder of `out`. A node with no CPUs runs no trials."""
    findings = [
        _finding("versions", partial(_same_versions, drivers_versions)),
        imports := _finding("imports", _import_all),
        _finding("--out", partial(_use_folder, RunFolder(out), scratch)),
    ]
    can_learn = imports.passed
    if gpus and can_learn:
        findings.append(_finding("GPU", partial(_use_gpus, int(gpus))))
        can_learn = findings[-1].passed
    if cpus and can_learn:
        findings.append(_finding("learner", partial(_learn, bool(gpus))))
    return findings


def versions() -> dict[str, str]:
    """The package's number stays the same between releases, so its code is hashed."""
    code = hashlib.sha256()
    for file in sorted(Path(__file__).parents[2].rglob("*.py")):
        code.update(file.read_text(encoding="utf-8").encode())
    python = ".".join(platform.python_version_tuple()[:2])
    libraries = {name: _version(name) for name in _LIBRARIES}
    return {"cwcf-ray": code.hexdigest()[:8], "Python": python, **libraries}


def _version(library: str) -> str:
    try:
        # A node without a GPU may have torch's "+cpu" build.
        return importlib.metadata.version(library).partition("+")[0]
    except importlib.metadata.PackageNotFoundError:
        return "missing"


def _finding(name: str, check: Callable[[], str]) -> Finding:
    try:
        return Finding(name, True, check())
    except CwcfError as error:
        return Finding(name, False, str(error))
    except Exception as error:
        return Finding(name, False, f"{described(error)} {REINSTALL}")


def _same_versions(drivers: dict[str, str]) -> str:
    own = versions()
    if differences := [
        f"{name} is {own.get(name)} here and {version} on the driver"
        for name, version in drivers.items()
        if own.get(name) != version
    ]:
        raise CwcfError(f"{'; '.join(differences)}. {REINSTALL}")
    return ", ".join(f"{name} {own[name]}" for name in ("cwcf-ray", "Python", "ray", "torch"))


def _import_all() -> str:
    present = [name for name in _IF_INSTALLED if importlib.util.find_spec(name.partition(".")[0])]
    for name in (*present, *_MODULES):
        try:
            importlib.import_module(name)
        except CwcfError:
            raise
        except Exception as error:
            raise CwcfError(f"`import {name}` raised {described(error)} {REINSTALL}") from None
    return ", ".join(["LightGBM, torch, scikit-learn, Tune, RLlib", *present])


def _use_folder(out: RunFolder, scratch: str) -> str:
    try:
        if is_shared := out.exists(f"{scratch}/{FROM_DRIVER}"):
            out.read(f"{scratch}/{FROM_DRIVER}")
            out.write(own := f"{scratch}/{uuid.uuid4().hex}", "")
            out.remove(own)
    except CwcfError as error:
        raise CwcfError(f"{error} Let this node's account read, write and delete there.") from None
    if not is_shared:
        raise CwcfError(unshared(out))
    return f"reads, writes and deletes in {out}"


def _use_gpus(count: int) -> str:
    import torch

    from cwcf_ray.training.device.gpu import fault_of

    for index in range(count):
        if fault := fault_of(f"cuda:{index}"):
            raise CwcfError(fault)
    return f"{counted(count, 'card')}: {torch.cuda.get_device_name()}"


def _learn(has_gpu: bool) -> str:
    """A few seconds of the paper's recipe, with the preset that this device gets by default."""
    from cwcf_ray.problem.loading import load_problem
    from cwcf_ray.settings.problem import ProblemSettings
    from cwcf_ray.training.loop import train
    from cwcf_ray.training.registry import MethodSettings

    method = MethodSettings.parse({"recipe": "paper", "paper": {"updates": 200}})
    training = method.varied(method.device_choices(has_gpu)).training([0.01])
    device = "cuda" if has_gpu else "cpu"
    problem = load_problem(ProblemSettings.parse({"data": "wine"}))
    rate = train(problem, training, device).history[-1]["samples_per_second"]
    return f"{rate:,.0f} samples a second (device {device}, preset {training.settings.preset})"
