"""From settings to a learner of the right recipe."""

import torch

from cwcf_ray.acquisition.problem import Problem
from cwcf_ray.errors import CwcfError
from cwcf_ray.learning import checkpoint as checkpoints
from cwcf_ray.learning.fast.learner import FastLearner
from cwcf_ray.learning.paper.learner import PaperLearner
from cwcf_ray.learning.roles import Learner
from cwcf_ray.settings.recipes import TrainingSettings


def start_learner(
    problem: Problem, training: TrainingSettings, device: str, checkpoint: bytes | None = None
) -> Learner:
    place = torch.device(device)
    if place.type == "cuda" and not torch.cuda.is_available():
        raise CwcfError("A GPU was asked for, but torch finds none on this machine.")
    saved = None if checkpoint is None else checkpoints.load(checkpoint)
    recipe = FastLearner if training.recipe == "fast" else PaperLearner
    return recipe(problem, training, place, saved)
