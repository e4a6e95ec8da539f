"""From a table and its prices to a Gymnasium environment."""

import os
from typing import Any, Literal

from cwcf_ray.core.errors import CwcfError
from cwcf_ray.problem.gym_env import UNPOSED, AcquisitionEnv
from cwcf_ray.problem.loading import load_problem
from cwcf_ray.settings.base import check_amount
from cwcf_ray.settings.problem import ProblemSettings
from cwcf_ray.training.encoding.scaling import fit_encoding


def make_environment(
    data: Any = "digits",
    *,
    lam: float = 0.01,
    split: Literal["train", "validation", "test"] = "train",
    **settings: Any,
) -> AcquisitionEnv:
    """An environment over one split of `data`: a file, a named set or a table in memory.

    `settings` describe the problem as for a sweep: `label`, `costs`, `hard_budget` and so on.
    """
    check_amount("λ", lam)
    if split not in ("train", "validation", "test"):
        raise CwcfError(f"The split must be train, validation or test, not {split!r}.")
    if isinstance(data, str | os.PathLike):
        settings["data"], data = data, None
    posed = ProblemSettings.parse(settings)
    if given := posed.model_dump(include={*UNPOSED}, exclude_defaults=True):
        raise CwcfError(f"An environment can't use {' or '.join(given)}.")
    problem = load_problem(posed, data=data)
    rows = getattr(problem.data, split)
    if not len(rows):
        raise CwcfError(f"The {split} split has no rows.")
    encoding = fit_encoding(problem, "standard")
    return AcquisitionEnv(problem, rows, encoding.encode, encoding.feature_of_channel, lam)
