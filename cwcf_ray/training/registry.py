"""The built-in recipes, and the settings that choose and configure a recipe."""

import functools
from collections import ChainMap
from collections.abc import Iterable, Mapping
from typing import Any, ClassVar, Literal, Self

from pydantic import PositiveFloat, create_model

from cwcf_ray.core.errors import CwcfError
from cwcf_ray.settings.base import Frozen
from cwcf_ray.settings.overrides import assigned
from cwcf_ray.training.fast.recipe import FastRecipe
from cwcf_ray.training.own_recipe import names_a_file, own_recipe
from cwcf_ray.training.paper.recipe import PaperRecipe as PaperRecipe
from cwcf_ray.training.recipe import Recipe, Training

# The first is the default.
RECIPES: tuple[type[Recipe], ...] = (FastRecipe, PaperRecipe)


class MethodSettings(Frozen):
    """How policies are trained. `parse` adds a section for each recipe, such as `fast`."""

    recipes: ClassVar[Mapping[str, type[Recipe]]]

    recipe: str
    effort: PositiveFloat = 1.0
    # FILE.py:NAME, if that is how the recipe was given.
    _source: str | None = None

    @classmethod
    def parse(cls, values: Mapping[str, Any], recipes: Iterable[type[Recipe]] = RECIPES) -> Self:
        """`values["recipe"]` is the name of one of `recipes`, a `Recipe` class or FILE.py:NAME."""
        given, recipes = values.get("recipe"), tuple(recipes)
        if given in recipes:
            values = {**values, "recipe": given.name}
        elif isinstance(given, type) or names_a_file(given):
            own = own_recipe(given, {*dir(cls), *cls.model_fields, *(r.name for r in recipes)})
            # It starts from the settings of the recipe that it extends, so that the two compare.
            inherited = [values.get(r.name, {}) for r in recipes if issubclass(own, r)]
            section = values.get(own.name, {})
            if all(isinstance(part, Mapping) for part in (*inherited, section)):
                own_values = {k: value for k, value in section.items() if value is not None}
                section = dict(ChainMap(own_values, *map(dict, inherited), dict(section)))
            recipes, values = (*recipes, own), {**values, "recipe": own.name, own.name: section}
        elif isinstance(given, str) and given in values and given not in {r.name for r in recipes}:
            raise CwcfError(f"Name the code of the recipe {given!r} with --recipe FILE.py:NAME.")
        model: type[Self] = _with_sections(cls, *recipes)
        settings = super(MethodSettings, model).parse(values)
        settings._source = given if names_a_file(given) else None
        return settings

    def recipe_file(self) -> str | None:
        return self._source

    def varied(self, changes: Mapping[str, Any]) -> "MethodSettings":
        """These settings alone, with the dotted names in `changes` changed."""
        if names_a_file(changes.get("recipe")):
            raise CwcfError("Give your file to --recipe, and then vary the recipe by its name.")
        values = self.model_dump(include={*MethodSettings.model_fields, *self.recipes})
        for name, value in changes.items():
            values = assigned(values, name, value)
        return MethodSettings.parse(values, self.recipes.values())

    def device_choices(self, has_gpu: bool | None) -> dict[str, Any]:
        """The settings that follow from the device, by dotted name. None leaves them as given."""
        return {
            f"{name}.{key}": getattr(getattr(self, name), key)
            or (None if has_gpu is None else usual)
            for name, recipe in self.recipes.items()
            for key, usual in recipe.device_defaults(bool(has_gpu)).items()
        }

    def training(
        self, lambdas: Iterable[float], mean_budgets: Iterable[float] = (), seed: int = 0
    ) -> Training:
        recipe, sections = self.recipes[self.recipe], {n: getattr(self, n) for n in self.recipes}
        return Training(recipe, sections, tuple(lambdas), tuple(mean_budgets), seed, self.effort)


@functools.cache
def _with_sections(base: type[MethodSettings], *recipes: type[Recipe]) -> Any:
    by_name = {recipe.name: recipe for recipe in recipes}
    fields: dict[str, Any] = {name: (r.Settings, r.Settings()) for name, r in by_name.items()}
    fields["recipe"] = (Literal[tuple(by_name)], RECIPES[0].name)
    model = create_model(base.__name__, __base__=base, **fields)
    model.recipes = by_name
    return model
