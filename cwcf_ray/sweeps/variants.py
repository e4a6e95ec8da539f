"""The recipes' settings, as each variant and each sample of a search changes them."""

import itertools
import math
from collections.abc import Mapping
from typing import Any

from cwcf_ray.core.errors import CwcfError
from cwcf_ray.settings.sweep import SearchSettings, leaves
from cwcf_ray.training.registry import MethodSettings

_SAMPLES = 8
_MOST_COMBINATIONS = 2000


class Variants:
    """Making one checks what is varied, and the names that are searched."""

    def __init__(self, method: MethodSettings, settings: SearchSettings) -> None:
        self.method, self.settings = method, settings
        self._sections = " and ".join(f"{recipe}.*" for recipe in method.recipes)
        # Each combination of the varied settings, in their own types, and the recipe of each.
        self.combinations = self._combine()
        self.recipes = [method.recipes[v.get("recipe", method.recipe)] for v in self.combinations]
        self._check_search()

    def searched(self, recipe: str) -> list[str]:
        """The names in the search that bear on a recipe."""
        return [n for n in self.settings.search if n.partition(".")[0] in ("effort", recipe)]

    def sample_numbers(self, recipe: str) -> list[int | None]:
        """A lone None if the recipe is not searched."""
        has_own_space = self.settings.search_alg is not None and not self.settings.search
        if has_own_space or self.searched(recipe):
            return [*range(self.settings.samples or _SAMPLES)]
        return [None]

    def checked_values(self, drawn: Mapping[str, Any]) -> dict[str, Any]:
        """A sample's values, in their settings' own types, as JSON holds them."""
        for name in drawn:
            self._check_searchable(name)
        try:
            flat = dict(leaves(self.method.varied(drawn).model_dump(mode="json")))
        except CwcfError as error:
            raise CwcfError(f"The search can't be used. {error}") from None
        return {name: flat[name] for name in drawn}

    def _combine(self) -> list[dict[str, Any]]:
        vary, recipes = self.settings.vary, self.method.recipes
        for name, values in vary.items():
            if name.partition(".")[0] not in (*MethodSettings.model_fields, *recipes):
                raise CwcfError(
                    f"Can't vary {name!r}: only recipe, effort, {self._sections} can be."
                )
            if not values:
                raise CwcfError(f"There are no values to vary {name!r} over.")
        if (count := math.prod(map(len, vary.values()))) > _MOST_COMBINATIONS:
            raise CwcfError(
                f"The varied settings make {count:,} combinations, and the limit is "
                f"{_MOST_COMBINATIONS:,}. Vary fewer, or draw samples with --search."
            )
        variants: list[dict[str, Any]] = []
        for values in itertools.product(*vary.values()):
            method = self.method.varied(dict(zip(vary, values, strict=True)))
            flat = dict(leaves(method.model_dump(exclude=set(recipes) - {method.recipe})))
            variant = {name: flat[name] for name in vary if name in flat}
            if variant not in variants:
                variants.append(variant)
        if idle := [name for name in vary if not any(name in v for v in variants)]:
            raise CwcfError(f"Varying {idle[0]!r} changes nothing in the recipe that is chosen.")
        return variants

    def _check_search(self) -> None:
        settings = self.settings
        if settings.samples and not (settings.search or settings.search_alg):
            raise CwcfError("Samples need a search, such as --search fast.learning_rate=1e-4:3e-2.")
        used = [name for recipe in self.recipes for name in self.searched(recipe.name)]
        for name in settings.search:
            self._check_searchable(name)
            if name not in used:
                raise CwcfError(f"Searching {name!r} changes nothing in the recipe that is chosen.")

    def _check_searchable(self, name: str) -> None:
        recipes = self.method.recipes
        if name in self.settings.vary:
            raise CwcfError(f"{name} is both varied and searched. Leave out one.")
        if name == "recipe" or name in self.method.device_choices(None):
            raise CwcfError(f"Can't search {name!r}, as it decides a trial's resources. Vary it.")
        if name != "effort" and (name in recipes or name.partition(".")[0] not in recipes):
            raise CwcfError(f"Can't search {name!r}: only effort, {self._sections} can be.")
