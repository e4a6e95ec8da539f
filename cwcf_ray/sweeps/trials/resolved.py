"""The settings that make one trial again, in the form that `--config` reads."""

from typing import Any

from cwcf_ray.storage.folder import RunFolder
from cwcf_ray.storage.manifest import SETTINGS
from cwcf_ray.training.recipe import Training
from cwcf_ray.training.registry import RECIPES

RESOLVED = "resolved"


def store_resolved(folder: RunFolder, key: str, training: Training, plan: dict[str, Any]) -> None:
    """Only if all that its recipe chose, which is `plan`, can be set."""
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
