"""What a sweep can be told, apart from each recipe's own settings."""

from collections.abc import Iterator, Mapping
from typing import Annotated, Any, Self

from pydantic import (
    BeforeValidator,
    Field,
    NonNegativeFloat,
    NonNegativeInt,
    field_validator,
    model_validator,
)

from cwcf_ray.settings.base import as_list
from cwcf_ray.settings.baselines import BaselineSettings, CrossValidationSettings
from cwcf_ray.settings.cluster import ClusterSettings
from cwcf_ray.settings.problem import ProblemSettings, Text, Texts

Amounts = Annotated[tuple[NonNegativeFloat, ...], BeforeValidator(as_list)]


class GridSettings(ProblemSettings):
    # By default, a grid made for the problem.
    lambdas: Amounts = ()
    mean_budgets: Amounts = ()
    seeds: Annotated[int, Field(ge=1, le=1000)] = 1
    first_seed: NonNegativeInt = 0
    # A dotted name -> its values. Every combination is trained.
    vary: dict[str, tuple[Any, ...]] = {}
    # An estimator, or FILE.py:FUNCTION. Trials get it apart from the settings.
    model: Any = Field(None, exclude=True)
    may_fail: Texts = ()
    baselines: BaselineSettings = BaselineSettings()
    cross_validation: CrossValidationSettings = CrossValidationSettings()
    cluster: ClusterSettings = ClusterSettings()
    out: Text | None = None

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
        if not isinstance(value, Mapping):
            return value
        return {name: as_list(values) for name, values in sorted(leaves(value))}

    @model_validator(mode="after")
    def _has_test_rows(self) -> Self:
        if not self.test_share and not (self.test_data or self.split_column):
            raise ValueError("a sweep reports on test rows, so test_share can't be 0")
        return self


def leaves(values: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for name, value in values.items():
        if isinstance(value, Mapping):
            yield from leaves(value, f"{prefix}{name}.")
        else:
            yield f"{prefix}{name}", value
