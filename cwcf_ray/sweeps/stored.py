"""The settings that a run's folder keeps, in the form that `--config` reads."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any

from cwcf_ray.data.sets.named import is_named
from cwcf_ray.settings.problem import PATH_FIELDS
from cwcf_ray.storage.folder import RunFolder
from cwcf_ray.storage.job_copy import lasting_path
from cwcf_ray.sweeps.settings import SweepSettings
from cwcf_ray.sweeps.trials import TrialSpec
from cwcf_ray.training.options import MODEL_IN_MEMORY
from cwcf_ray.training.recipe import Training
from cwcf_ray.training.registry import RECIPES, MethodSettings

SETTINGS, RESOLVED = "settings.json", "resolved"


def store_settings(
    folder: RunFolder, settings: SweepSettings, method: MethodSettings, trials: Iterable[TrialSpec]
) -> None:
    """Those of the whole run. A bucket's URI may hold keys, so `out` is left out."""
    lambdas = {lam for spec in trials if not spec.is_baseline for lam in spec.lambdas}
    values = settings.model_dump(mode="json", exclude={"out": True, "cluster": {"address"}})
    values = with_lasting_paths(values)
    if (model := settings.model) is not None:
        values["model"] = lasting_path(model) if isinstance(model, str) else MODEL_IN_MEMORY
    values["lambdas"] = sorted(lambdas, reverse=True)
    values |= method.model_dump(mode="json")
    if file := settings.recipe_file():
        values["recipe"] = lasting_path(file)
    folder.write_json(SETTINGS, values)


def with_lasting_paths(values: dict[str, Any]) -> dict[str, Any]:
    values = dict(values)
    for name in PATH_FIELDS:
        value = values[name]
        # A folder may share a named set's name, as after `--data wine --out wine`.
        if isinstance(value, str) and Path(value).exists() and not is_named(value):
            values[name] = lasting_path(value)
    return values


def store_resolved(folder: RunFolder, key: str, training: Training, plan: dict[str, Any]) -> None:
    """Those that make one trial again, if all that its recipe chose can be set."""
    recipe = training.recipe
    if plan.keys() <= recipe.Settings.model_fields.keys():
        whole = folder.read_json(SETTINGS)
        is_built_in = recipe in RECIPES
        trial = {
            "recipe": recipe.name if is_built_in else whole["recipe"],
            recipe.name: training.settings.model_dump(mode="json") | plan,
            # The plan already has it.
            "effort": 1.0,
            "lambdas": training.lambdas,
            "mean_budgets": training.mean_budgets,
            "first_seed": training.seed,
            "seeds": 1,
            "vary": {},
            "search": {},
            **dict.fromkeys(("samples", "search_alg", "scheduler")),
        }
        if is_built_in:
            # Without the user's own recipe, its section would be unknown.
            for name in training.sections.keys() - {each.name for each in RECIPES}:
                del whole[name]
        folder.write_json(f"{RESOLVED}/{key}.json", whole | trial)
