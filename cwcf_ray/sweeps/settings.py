"""A sweep's settings: its problem and grid, with the recipes' sections."""

import itertools
from typing import Any

from cwcf_ray.baselines.baseline import BASELINES
from cwcf_ray.core.errors import CwcfError
from cwcf_ray.settings.sweep import GridSettings, leaves
from cwcf_ray.training.recipe import Recipe
from cwcf_ray.training.registry import MethodSettings


class SweepSettings(MethodSettings, GridSettings):
    def variants(self) -> list[dict[str, Any]]:
        """Each combination of the varied settings, checked and in their own types."""
        for name, values in self.vary.items():
            if name.partition(".")[0] not in (*MethodSettings.model_fields, *self.recipes):
                sections = " and ".join(f"{recipe}.*" for recipe in self.recipes)
                raise CwcfError(f"Can't vary {name!r}: only recipe, effort, {sections} can be.")
            if not values:
                raise CwcfError(f"There are no values to vary {name!r} over.")
        variants: list[dict[str, Any]] = []
        for values in itertools.product(*self.vary.values()):
            method = self.varied(dict(zip(self.vary, values, strict=True)))
            flat = dict(leaves(method.model_dump(exclude=set(self.recipes) - {method.recipe})))
            variant = {name: flat[name] for name in self.vary if name in flat}
            if variant not in variants:
                variants.append(variant)
        if idle := [name for name in self.vary if not any(name in v for v in variants)]:
            raise CwcfError(f"Varying {idle[0]!r} changes nothing in the recipe that is chosen.")
        return variants

    def recipes_used(self) -> list[type[Recipe]]:
        return [self.recipes[self.varied(variant).recipe] for variant in self.variants()]

    def one_lambda(self, method: str) -> bool:
        """Whether a recipe or a baseline needs a trial for each λ."""
        if method in self.recipes:
            return not self.recipes[method].serves_all_lambdas
        return method in BASELINES and BASELINES[method].one_lambda

    def without_recipes(self) -> GridSettings:
        """What workers need. Each trial brings its own recipe."""
        return GridSettings.parse(self.model_dump(include=set(GridSettings.model_fields)))
