"""All that a sweep can be told."""

import itertools
from collections.abc import Iterable, Iterator, Mapping
from typing import Annotated, Any, Self

from pydantic import (
    BeforeValidator,
    Field,
    NonNegativeFloat,
    NonNegativeInt,
    PositiveFloat,
    field_validator,
    model_validator,
)

from cwcf_ray.core.errors import CwcfError
from cwcf_ray.settings.base import Frozen
from cwcf_ray.settings.baselines import BaselineSettings, CrossValidationSettings
from cwcf_ray.settings.cluster import ClusterSettings
from cwcf_ray.settings.overrides import assigned
from cwcf_ray.settings.problem import ProblemSettings, Text
from cwcf_ray.settings.recipes import FastSettings, PaperSettings, Recipe


def listed(value: Any) -> Any:
    """Lets "1,2", a lone number or an array stand for a list."""
    if isinstance(value, str):
        return [part.strip() for part in value.split(",")]
    return list(value) if isinstance(value, Iterable) else [value]


Amounts = Annotated[tuple[NonNegativeFloat, ...], BeforeValidator(listed)]


class MethodSettings(Frozen):
    """How policies are trained. Any of these can be varied within one sweep."""

    recipe: Recipe = "fast"
    effort: PositiveFloat = 1.0
    fast: FastSettings = FastSettings()
    paper: PaperSettings = PaperSettings()

    def method(self, variant: Mapping[str, Any] | None = None) -> "MethodSettings":
        """These settings alone, with the dotted names in `variant` changed."""
        values = self.model_dump(include=set(MethodSettings.model_fields))
        for name, value in (variant or {}).items():
            values = assigned(values, name, value)
        return MethodSettings.parse(values)


class SweepSettings(MethodSettings, ProblemSettings):
    # By default, a grid made for the problem.
    lambdas: Amounts = ()
    mean_budgets: Amounts = ()
    seeds: Annotated[int, Field(ge=1, le=1000)] = 1
    first_seed: NonNegativeInt = 0
    # A dotted name -> its values. Every combination is trained.
    vary: dict[str, tuple[Any, ...]] = {}
    baselines: BaselineSettings = BaselineSettings()
    cross_validation: CrossValidationSettings = CrossValidationSettings()
    cluster: ClusterSettings = ClusterSettings()
    out: Text | None = None

    @classmethod
    def parse(cls, values: Mapping[str, Any]) -> Self:
        settings = super().parse(values)
        settings.variants()
        return settings

    @field_validator("lambdas", "mean_budgets")
    @classmethod
    def _largest_first(cls, amounts: tuple[float, ...]) -> tuple[float, ...]:
        return tuple(sorted(set(amounts), reverse=True))

    @field_validator("baselines", mode="before")
    @classmethod
    def _names_alone(cls, value: Any) -> Any:
        return {"methods": value} if isinstance(value, str | list | tuple) else value

    @field_validator("vary", mode="before")
    @classmethod
    def _dotted(cls, value: Any) -> Any:
        return dict(sorted(_flattened(value))) if isinstance(value, Mapping) else value

    @model_validator(mode="after")
    def _has_test_rows(self) -> Self:
        if not self.test_share and not (self.test_data or self.split_column):
            raise ValueError("a sweep reports on test rows, so test_share can't be 0")
        return self

    def variants(self) -> list[dict[str, Any]]:
        """Each combination of the varied settings, checked and in their own types."""
        for name, values in self.vary.items():
            if name.partition(".")[0] not in MethodSettings.model_fields:
                raise CwcfError(
                    f"Can't vary {name!r}: only recipe, effort, fast.* and paper.* can be."
                )
            if not values:
                raise CwcfError(f"There are no values to vary {name!r} over.")
        variants: list[dict[str, Any]] = []
        for values in itertools.product(*self.vary.values()):
            method = self.method(dict(zip(self.vary, values, strict=True)))
            flat = dict(_leaves(method.model_dump()))
            other = "paper." if method.recipe == "fast" else "fast."
            variant = {name: flat[name] for name in self.vary if not name.startswith(other)}
            if variant not in variants:
                variants.append(variant)
        if idle := [name for name in self.vary if not any(name in v for v in variants)]:
            raise CwcfError(f"Varying {idle[0]!r} changes nothing in the recipe that is chosen.")
        return variants


def _leaves(values: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for name, value in values.items():
        if isinstance(value, Mapping):
            yield from _leaves(value, f"{prefix}{name}.")
        else:
            yield f"{prefix}{name}", value


def _flattened(values: Mapping[str, Any]) -> Iterator[tuple[str, Any]]:
    return ((name, listed(value)) for name, value in _leaves(values))
