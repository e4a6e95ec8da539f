"""A sweep's settings: its problem and grid, with the recipes' sections."""

import itertools
import math
from collections.abc import Mapping
from typing import Any

from cwcf_ray.baselines.baseline import BASELINES
from cwcf_ray.core.errors import CwcfError
from cwcf_ray.settings.baselines import BASELINE_NAMES
from cwcf_ray.settings.sweep import GridSettings, leaves
from cwcf_ray.tasks.registry import task_type
from cwcf_ray.training.recipe import Recipe
from cwcf_ray.training.registry import MethodSettings

_SAMPLES = 8
_MOST_COMBINATIONS, _MOST_TRIALS = 2000, 20_000


class SweepSettings(MethodSettings, GridSettings):
    def variants(self) -> list[dict[str, Any]]:
        """Each combination of the varied settings, checked and in their own types."""
        for name, values in self.vary.items():
            if name.partition(".")[0] not in (*MethodSettings.model_fields, *self.recipes):
                sections = " and ".join(f"{recipe}.*" for recipe in self.recipes)
                raise CwcfError(f"Can't vary {name!r}: only recipe, effort, {sections} can be.")
            if not values:
                raise CwcfError(f"There are no values to vary {name!r} over.")
        if (count := math.prod(map(len, self.vary.values()))) > _MOST_COMBINATIONS:
            raise CwcfError(
                f"The varied settings make {count:,} combinations, and the limit is "
                f"{_MOST_COMBINATIONS:,}. Vary fewer, or draw samples with --search."
            )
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

    def check_size(self, lambdas: int) -> None:
        """Refuse more trials than could be listed, for a grid of so many λ."""
        count = self.cross_validation.count + self.seeds * sum(
            len(self.sample_numbers(recipe.name)) * (1 if recipe.serves_all_lambdas else lambdas)
            for recipe in self.recipes_used()
        )
        if count > _MOST_TRIALS:
            raise CwcfError(
                f"These settings need {count:,} trials or more, and the limit is {_MOST_TRIALS:,}. "
                "Ask for fewer seeds, varied values, samples, λ or folds."
            )

    def check_baselines(self) -> None:
        """Asking for all of them asks for those that can."""
        names, task = self.baselines.methods, task_type(self).name
        unable = [name for name in names if task not in BASELINES[name].tasks]
        if unable and names != BASELINE_NAMES:
            raise CwcfError(
                f"--task {task} can't be combined with the baseline {' or '.join(unable)}."
            )

    def check_search(self) -> None:
        if self.samples and not (self.search or self.search_alg):
            raise CwcfError("Samples need a search, such as --search fast.learning_rate=1e-4:3e-2.")
        used = [name for recipe in self.recipes_used() for name in self.searched(recipe.name)]
        for name in self.search:
            self._check_searchable(name)
            if name not in used:
                raise CwcfError(f"Searching {name!r} changes nothing in the recipe that is chosen.")

    def searched(self, recipe: str) -> list[str]:
        """The names in the search that bear on a recipe."""
        return [name for name in self.search if name.partition(".")[0] in ("effort", recipe)]

    def sample_numbers(self, recipe: str) -> list[int | None]:
        """A lone None if the recipe is not searched."""
        own_space = self.search_alg is not None and not self.search
        return [*range(self.samples or _SAMPLES)] if own_space or self.searched(recipe) else [None]

    def checked_values(self, drawn: Mapping[str, Any]) -> dict[str, Any]:
        """A sample's values, in their settings' own types, as JSON holds them."""
        for name in drawn:
            self._check_searchable(name)
        try:
            flat = dict(leaves(self.varied(drawn).model_dump(mode="json")))
        except CwcfError as error:
            raise CwcfError(f"The search can't be used. {error}") from None
        return {name: flat[name] for name in drawn}

    def _check_searchable(self, name: str) -> None:
        if name in self.vary:
            raise CwcfError(f"{name} is both varied and searched. Leave out one.")
        if name == "recipe" or name in self.device_choices(None):
            raise CwcfError(f"Can't search {name!r}, as it decides a trial's resources. Vary it.")
        if name != "effort" and (name in self.recipes or name.split(".")[0] not in self.recipes):
            sections = " and ".join(f"{recipe}.*" for recipe in self.recipes)
            raise CwcfError(f"Can't search {name!r}: only effort, {sections} can be.")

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
