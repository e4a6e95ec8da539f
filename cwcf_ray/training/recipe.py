"""A recipe is one way of training policies. To add one, subclass `Recipe`."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, ClassVar

from cwcf_ray.problem.problem import Problem
from cwcf_ray.settings.base import Frozen
from cwcf_ray.training.parts import Learner


class Recipe(ABC):
    """The driver imports recipes, so each imports torch only within `plan` and `learner`."""

    # What `--recipe` calls it, and the section of the settings that `Settings` describes.
    name: ClassVar[str]
    Settings: ClassVar[type[Frozen]]
    # A dataclass or a pydantic model, with every choice settled. It is stored with the run.
    Plan: ClassVar[type[Any]]
    # Whether one training gives a policy for every λ and mean budget, or only for one λ.
    serves_all_lambdas: ClassVar[bool] = False

    @classmethod
    @abstractmethod
    def plan(cls, problem: Problem, training: "Training", device: str) -> Any:
        """Settle what `training.settings` leave open. A resumed trial keeps its first plan."""

    @classmethod
    @abstractmethod
    def learner(cls, problem: Problem, training: "Training", plan: Any, device: str) -> Learner: ...

    @classmethod
    def device_defaults(cls, has_gpu: bool) -> dict[str, Any]:
        """Settings that follow from the device if they are None. A run keeps them once chosen."""
        return {}

    @classmethod
    def fills_gpu(cls, settings: Any) -> bool:
        """Whether a trial is too large to share a card."""
        return False


@dataclass(frozen=True)
class Training:
    """All that one trial needs besides the problem."""

    recipe: type[Recipe]
    # Each recipe's settings, by its name.
    sections: Mapping[str, Any]
    lambdas: tuple[float, ...]
    mean_budgets: tuple[float, ...] = ()
    seed: int = 0
    # Multiplies the length of training.
    effort: float = 1.0

    @property
    def settings(self) -> Any:
        return self.sections[self.recipe.name]

    def split(self) -> list["Training"]:
        """As many trainings as the recipe needs for these λ."""
        if self.recipe.serves_all_lambdas:
            return [self]
        return [replace(self, lambdas=(lam,), mean_budgets=()) for lam in self.lambdas]
