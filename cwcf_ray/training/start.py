"""From settings to a learner of the right recipe."""

import torch

from cwcf_ray.core.errors import CwcfError
from cwcf_ray.problem.problem import Problem
from cwcf_ray.settings.recipes import TrainingSettings
from cwcf_ray.training import checkpoint as checkpoints
from cwcf_ray.training.fast.learner import FastLearner
from cwcf_ray.training.paper.learner import PaperLearner
from cwcf_ray.training.parts import Learner


def start_learner(
    problem: Problem, training: TrainingSettings, device: str, checkpoint: bytes | None = None
) -> Learner:
    place = torch.device(device)
    if place.type == "cuda" and not torch.cuda.is_available():
        raise CwcfError("A GPU was asked for, but torch finds none on this machine.")
    saved = None if checkpoint is None else checkpoints.load(checkpoint)
    recipe = FastLearner if training.recipe == "fast" else PaperLearner
    return recipe(problem, training, place, saved)
