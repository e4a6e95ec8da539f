"""A recipe from the user's own code, found and checked."""

import re
from collections.abc import Collection
from typing import Any

from cwcf_ray.core.errors import CwcfError
from cwcf_ray.core.user_code import find_function
from cwcf_ray.results.selection.frontier import is_recipe
from cwcf_ray.settings.base import Frozen
from cwcf_ray.training.recipe import Recipe


def names_a_file(given: Any) -> bool:
    return isinstance(given, str) and re.search(r"\.py(:|$)", given) is not None


def own_recipe(given: Any, taken: Collection[str]) -> type[Recipe]:
    """`given` is a class or FILE.py:NAME. Its name must not be `taken`, or be a baseline's."""
    found = find_function(given, "class") if isinstance(given, str) else given
    if not (isinstance(found, type) and issubclass(found, Recipe)):
        raise CwcfError(f"{given} is not a recipe. Subclass cwcf_ray.PaperRecipe.")
    name = getattr(found, "name", "")
    if not re.fullmatch(r"[a-z][a-z0-9_]*", name) or name in taken or not is_recipe(name):
        raise CwcfError(
            f"{found.__name__} needs a name of its own, in lower-case letters, digits and _, "
            f'such as name = "my_recipe". It has {name!r}.'
        )
    if not issubclass(found.Settings, Frozen):
        raise CwcfError(f"{found.__name__}.Settings must subclass PaperRecipe.Settings.")
    for key, field in found.Settings.model_fields.items():
        if field.is_required():
            raise CwcfError(f"Give {key} a default in {found.__name__}.Settings.")
    return found
