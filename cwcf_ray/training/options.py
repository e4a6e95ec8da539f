"""The user's own model, and the features that may fail, checked against the table and recipe."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

from cwcf_ray.core.errors import CwcfError
from cwcf_ray.core.user_code import call, find_function
from cwcf_ray.problem.loading import named_columns
from cwcf_ray.problem.problem import Problem, ProblemSpec
from cwcf_ray.problem.states import RoundLimits
from cwcf_ray.training.recipe import Recipe, Training

if TYPE_CHECKING:
    from cwcf_ray.training.user_model import UserModel

# What a run's stored settings say of a model that was given from Python.
MODEL_IN_MEMORY = "(a model in memory)"


@dataclass(frozen=True)
class Options:
    model: "UserModel | None" = None
    may_fail: tuple[str, ...] = ()

    def added_to(self, training: Training) -> Training:
        return replace(training, model=self.model, may_fail=self.may_fail)

    def identity(self) -> dict[str, Any]:
        """Those that are set, in a form that is the same in every process."""
        model = self.model and _description(self.model.estimator)
        return {k: v for k, v in {"model": model, "may_fail": self.may_fail}.items() if v}


def checked_options(
    problem: Problem, recipes: Iterable[type[Recipe]], model: Any, may_fail: tuple[str, ...]
) -> Options:
    """`model` is an estimator or FILE.py:FUNCTION. One of `recipes` must heed each option."""
    recipes = list(recipes)
    for name, is_set in {"model": model is not None, "may_fail": bool(may_fail)}.items():
        if is_set and not any(name in recipe.options for recipe in recipes):
            flag = name.replace("_", "-")
            raise CwcfError(f"The {recipes[0].name} recipe can't use --{flag}. The fast one can.")
    # These are part of the problem, so every recipe must heed them.
    limits = problem.spec.limits or RoundLimits()
    posed = limits._asdict() | {"refer_cost": problem.spec.rule.referral}
    for recipe in recipes:
        unheeded = [
            n for n, value in posed.items() if value is not None and n not in recipe.options
        ]
        named = [f"--{name.replace('_', '-')}" for name in unheeded]
        if problem.spec.task.name not in recipe.tasks:
            named.insert(0, problem.spec.task.flag)
        if flags := " or ".join(named):
            raise CwcfError(f"The {recipe.name} recipe can't use {flags}. The fast one can.")
    features = features_that_may_fail(problem.spec, may_fail)
    if model is None:
        return Options(None, features)
    # scikit-learn and pandas take a second to import.
    from cwcf_ray.training.user_model import rehearsed

    if isinstance(model, str) and model == MODEL_IN_MEMORY:
        raise CwcfError("That run's model was given from Python. Give it again, with model=.")
    estimator = call(find_function(model), model) if isinstance(model, str) else model
    return Options(rehearsed(estimator, problem.spec, problem.data.train), features)


def features_that_may_fail(spec: ProblemSpec, wanted: tuple[str, ...]) -> tuple[str, ...]:
    """In the price list's order. A column stands for the feature that it is bought with."""
    named = named_columns(spec.schema, spec.prices, wanted, "--may-fail")
    return tuple(f.name for f in spec.prices.features if named.intersection(f.columns))


def _description(estimator: Any) -> str:
    from sklearn.base import BaseEstimator

    # scikit-learn cuts a long one short.
    whole = {"N_CHAR_MAX": 100_000} if type(estimator).__repr__ is BaseEstimator.__repr__ else {}
    return " ".join(re.sub(r" at 0x[0-9a-fA-F]+", "", estimator.__repr__(**whole)).split())
