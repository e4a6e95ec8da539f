"""What a sweep can be told, apart from each recipe's own settings."""

from collections.abc import Iterator, Mapping
from typing import Annotated, Any, Self

from pydantic import (
    BeforeValidator,
    Field,
    NonNegativeFloat,
    NonNegativeInt,
    PlainSerializer,
    field_validator,
    model_validator,
)

from cwcf_ray.settings.base import Frozen, as_list
from cwcf_ray.settings.baselines import BaselineSettings, CrossValidationSettings
from cwcf_ray.settings.cluster import ClusterSettings
from cwcf_ray.settings.problem import SourceSettings, Text, Texts

Amounts = Annotated[tuple[NonNegativeFloat, ...], Field(max_length=1000), BeforeValidator(as_list)]
# What a run's stored settings say of a part of Tune that has no form as text.
FROM_PYTHON = "(given from Python)"
USUAL_QUESTIONS = 12
_NameOrObject = Annotated[
    Any, PlainSerializer(lambda part: part if isinstance(part, str | None) else FROM_PYTHON)
]


class SearchSettings(Frozen):
    """Which of the recipes' settings are varied or searched, and how."""

    # A dotted name -> its values. Every combination is trained.
    vary: dict[str, tuple[Any, ...]] = {}
    # A dotted name -> the distribution that each sample draws its value from.
    search: dict[str, Any] = {}
    # By default 8, if there is a search.
    samples: Annotated[int, Field(ge=1, le=10_000)] | None = None
    # Tune's own.
    search_alg: _NameOrObject = None
    scheduler: _NameOrObject = None
    callbacks: Any = Field((), exclude=True)

    @field_validator("vary", mode="before")
    @classmethod
    def _dotted(cls, value: Any) -> Any:
        if not isinstance(value, Mapping):
            return value
        return {name: as_list(values) for name, values in sorted(leaves(value))}

    @field_validator("search_alg")
    @classmethod
    def _random_is_none(cls, searcher: Any) -> Any:
        return None if searcher == "random" else searcher

    @model_validator(mode="before")
    @classmethod
    def _grids_are_varied(cls, values: Any) -> Any:
        """`tune.grid_search` makes a dict with one key."""
        if not isinstance(values.get("search"), Mapping):
            return values
        search, vary = dict(sorted(leaves(values["search"]))), values.get("vary", {})
        for name in [name for name in search if name.endswith(".grid_search")]:
            vary = {**vary, name.removesuffix(".grid_search"): search.pop(name)}
        return {**values, "search": search, "vary": vary}


class GridSettings(SearchSettings, SourceSettings):
    # By default, a grid made for the problem.
    lambdas: Amounts = ()
    mean_budgets: Amounts = ()
    seeds: Annotated[int, Field(ge=1, le=1000)] = 1
    first_seed: NonNegativeInt = 0
    # An estimator, or FILE.py:FUNCTION. Trials get it apart from the settings.
    model: Any = Field(None, exclude=True)
    may_fail: Texts = ()
    baselines: BaselineSettings = BaselineSettings()
    cross_validation: CrossValidationSettings = CrossValidationSettings()
    # The most that the protocol may ask. Zero leaves it out.
    protocol_questions: Annotated[int, Field(ge=0, le=30)] = USUAL_QUESTIONS
    # Resume though the user's own code has changed.
    accept_code_changes: bool = Field(False, exclude=True)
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
