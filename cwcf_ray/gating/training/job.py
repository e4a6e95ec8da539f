"""All that a run's trials share, checked before any of them starts."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from cwcf_ray.core.errors import CwcfError, described
from cwcf_ray.gating.environments.environment import Environment, Sizes
from cwcf_ray.gating.policy.distributions import masked
from cwcf_ray.gating.policy.layouts import Layout
from cwcf_ray.gating.policy.network import Network
from cwcf_ray.gating.policy.onnx_teacher import OnnxTeacher
from cwcf_ray.gating.policy.teacher import Observations, Teacher, TorchTeacher
from cwcf_ray.gating.training.layout_choice import candidates, choose_layout
from cwcf_ray.settings.gate import GateTraining

# Of two episodes, on which a traced teacher must agree with its original.
_CHECKED_STEPS = 8


@dataclass(frozen=True)
class GateJob:
    name: str
    env: Environment
    teacher: Teacher
    training: GateTraining
    sizes: Sizes
    layout: Layout
    teacher_multiplications: int
    # The baselines' cheap network, if it is not to be the distilled one.
    weak: Network | None = None
    # Why a torch teacher could not be traced into onnxruntime.
    tracing_error: str | None = None

    def identity(self) -> dict[str, Any]:
        """What must stay the same for a folder's results to belong together."""
        return {
            "teacher": self.teacher.fingerprint()[:16],
            # The environment, under the name that stored manifests give it.
            "world": self.env.identity(),
            "weak": self.weak.fingerprint()[:16] if self.weak else None,
            **self.training.model_dump(mode="json", exclude_defaults=True),
        }


def make_job(
    name: str, env: Environment, teacher: Teacher, wanted: GateTraining, weak: Network | None = None
) -> GateJob:
    observations, _ = env.start("train", 0, range(2)).observe()
    _check_fit(teacher, env, observations)
    shapes = (env.observation, env.actions)
    if weak is not None and (found := (weak.layout.observation, weak.layout.actions)) != shapes:
        raise CwcfError(f"The weak policy's observation and actions are {found}, not {shapes}.")
    cost = teacher.multiplications(observations[0])
    teacher, tracing_error = _in_onnx(teacher, env)
    dtype = "uint8" if observations.dtype == np.uint8 else "float32"
    layout = choose_layout(candidates(env, wanted, cost), teacher, observations[0])
    layout = layout.model_copy(update={"dtype": dtype})
    given = wanted.model_dump(include=set(Sizes._fields), exclude_none=True)
    sizes = env.sizes._replace(**given)
    sizes = sizes._replace(episodes=int(min(sizes.episodes, env.test_episodes)))
    return GateJob(name, env, teacher, wanted, sizes, layout, cost, weak, tracing_error)


def _in_onnx(teacher: Teacher, env: Environment) -> tuple[Teacher, str | None]:
    """The teacher in onnxruntime if it can be. Otherwise, as it is and with the reason."""
    if not (isinstance(teacher, TorchTeacher) and teacher.onnx):
        return teacher, None
    episodes, seen = env.start("train", 0, range(2)), []
    for _ in range(_CHECKED_STEPS):
        observations, legal = episodes.observe()
        seen.append(observations)
        outputs, _ = teacher.evaluate(observations.copy(), teacher.fresh_memory(len(observations)))
        if not episodes.step(masked(outputs, legal).argmax(axis=1))[1].any():
            break
    traced, observations = OnnxTeacher(teacher), np.concatenate(seen)
    try:
        traced.evaluate(observations, traced.fresh_memory(len(observations)))
    except CwcfError as error:
        return teacher, str(error)
    return traced, None


def _check_fit(teacher: Teacher, env: Environment, observations: Observations) -> None:
    misfit = "The teacher doesn't fit the environment:"
    memory = teacher.fresh_memory(len(observations))
    try:
        outputs, remembered = teacher.evaluate(observations, memory)
    except Exception as error:
        raise CwcfError(
            f"{misfit} on observations of shape {env.observation} it raised {described(error)}"
        ) from error
    if outputs.ndim != 2 or len(outputs) != len(observations):
        raise CwcfError(f"{misfit} for 2 observations its output has the shape {outputs.shape}.")
    if outputs.shape[1] != env.actions:
        raise CwcfError(f"{misfit} it scores {outputs.shape[1]} actions of {env.actions}.")
    if remembered.shape != memory.shape:
        raise CwcfError(f"{misfit} it turns a memory of {memory.shape} into {remembered.shape}.")
    if not np.isfinite(outputs.max(axis=1)).all():
        raise CwcfError(f"{misfit} its outputs are not finite.")
