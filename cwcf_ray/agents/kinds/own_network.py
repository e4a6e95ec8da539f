"""The paper's policy with a network of the user's own. Its file holds the weights, and no code."""

import json
from dataclasses import dataclass, field, replace
from functools import cached_property
from types import SimpleNamespace
from typing import Any, ClassVar, Self

import numpy as np

from cwcf_ray.agents.kinds.q import QAgent
from cwcf_ray.agents.predictors.encoding import Encoding
from cwcf_ray.core.arrays import Arrays, Floats, prefixed, with_prefix
from cwcf_ray.core.errors import CwcfError
from cwcf_ray.core.user_code import call, find_function
from cwcf_ray.problem.problem import ProblemSpec

_WEIGHTS = "network."


class RecipeNeeded(CwcfError):
    """The policy can't be loaded without the user's code."""


@dataclass(frozen=True)
class OwnNetworkAgent(QAgent):
    kind: ClassVar[str] = "own-network"
    # The network's `state_dict`, and the settings that it was built from.
    weights: Arrays = field(default_factory=dict)
    settings: dict[str, Any] = field(default_factory=dict)
    recipe_name: str = ""
    # The class whose `network` builds it.
    recipe: Any = None

    def with_recipe(self, recipe: Any, file: str) -> Self:
        """`recipe` is a class or FILE.py:NAME, and comes from the user, never from the `file`."""
        if recipe is None:
            raise RecipeNeeded(
                f"{file} needs the network of the recipe {self.recipe_name!r}. Name that recipe's "
                "code with --recipe FILE.py:NAME, or with recipe= in Python."
            )
        found = find_function(recipe, "class") if isinstance(recipe, str) else recipe
        if getattr(found, "name", None) != self.recipe_name:
            raise CwcfError(f"{file} was made by the recipe {self.recipe_name!r}, not {recipe}.")
        agent = replace(self, recipe=found)
        call(lambda: agent.network, f"Building the network of {file}")
        return agent

    @cached_property
    def network(self) -> Any:
        import torch

        sizes = self.inputs.width, len(self.spec.prices), self.spec.task.outputs
        network = self.recipe.network(*sizes, SimpleNamespace(**self.settings))
        network.load_state_dict({name: torch.tensor(array) for name, array in self.weights.items()})
        return network.eval().requires_grad_(False)

    def forward(self, inputs: Floats) -> Floats:
        import torch

        values: Floats = self.network(torch.from_numpy(inputs)).numpy().copy()
        return values

    def arrays(self) -> Arrays:
        made_by = json.dumps({"recipe": self.recipe_name, "settings": self.settings})
        return {
            **super().arrays(),
            **prefixed(_WEIGHTS, self.weights),
            "made_by": np.frombuffer(made_by.encode(), np.uint8),
        }

    @classmethod
    def from_arrays(cls, spec: ProblemSpec, encoding: Encoding, arrays: Arrays) -> Self:
        made_by = json.loads(arrays["made_by"].tobytes())
        return replace(
            super().from_arrays(spec, encoding, arrays),
            weights=with_prefix(_WEIGHTS, arrays),
            settings=made_by["settings"],
            recipe_name=made_by["recipe"],
        )
