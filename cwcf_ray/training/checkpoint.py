"""A learner with its plan: new, to bytes, and back."""

import io
from dataclasses import replace
from typing import Any

import torch
from pydantic import TypeAdapter

from cwcf_ray.core import formats
from cwcf_ray.migrations.checkpoints import with_first_preset
from cwcf_ray.problem.problem import Problem
from cwcf_ray.training.device.gpu import check_gpu
from cwcf_ray.training.learner import Learner
from cwcf_ray.training.recipe import Training


def start_learner(
    problem: Problem, training: Training, device: str, saved: bytes | None = None
) -> tuple[Learner, dict[str, Any]]:
    """The learner, and its plan as JSON values."""
    if device.startswith("cuda"):
        check_gpu(device)
    recipe, state = training.recipe, {} if saved is None else _load(saved)
    plans, prepared = TypeAdapter(recipe.Plan), recipe.prepare(problem, training)
    if "plan" in state:
        plan = plans.validate_python(state["plan"])
    elif state:
        sections = {**training.sections, recipe.name: with_first_preset(training.settings)}
        plan = recipe.plan(prepared, replace(training, sections=sections), device)
    else:
        plan = recipe.plan(prepared, training, device)
    learner = recipe.learner(prepared, training, plan, device)
    if state:
        learner.restore(state)
    return learner, plans.dump_python(plan, mode="json")


def dump_learner(learner: Learner, plan: dict[str, Any]) -> bytes:
    buffer = io.BytesIO()
    torch.save({"version": formats.LEARNER_STATE.version, "plan": plan, **learner.state()}, buffer)
    return buffer.getvalue()


def _load(saved: bytes) -> dict[str, Any]:
    with formats.LEARNER_STATE.reading("The trial's checkpoint") as checked:
        # `weights_only` admits tensors and plain values alone, so loading can't run code.
        return dict(checked(torch.load(io.BytesIO(saved), "cpu", weights_only=True)))
