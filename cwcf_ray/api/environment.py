"""From a table and its prices to a Gymnasium environment."""

import os
from typing import Any, Literal

from cwcf_ray.core.errors import CwcfError
from cwcf_ray.problem.gym_env import AcquisitionEnv
from cwcf_ray.problem.loading import load_problem
from cwcf_ray.settings.base import check_amount
from cwcf_ray.settings.problem import ProblemSettings
from cwcf_ray.training.scaling import fit_encoding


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
    problem = load_problem(ProblemSettings.parse(settings), data=data)
    spec = problem.spec
    if spec.limits or not spec.rule.is_plain:
        raise CwcfError(
            "An environment can't use max_rounds, max_latency, min_recall or refer_cost."
        )
    rows = getattr(problem.data, split)
    if not len(rows):
        raise CwcfError(f"The {split} split has no rows.")
    encoding = fit_encoding(problem, "standard")
    return AcquisitionEnv(problem, rows, encoding.encode, encoding.feature_of_channel, lam)
